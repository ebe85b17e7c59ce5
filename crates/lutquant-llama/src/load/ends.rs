use futures_util::future::{try_join, try_join3};
use lutquant::wgpu::Buffer;
use lutquant::{GetRows, Matmul};

use super::{Joint, Loader};
use crate::blueprint::{Blueprint, Scales};
use crate::error::Result;
use crate::sampler::Sampler;
use crate::tasks::only_with;

/// What comes before a model's blocks, and after them.
pub struct Ends {
    pub embedding: GetRows,
    pub width: usize,
    pub residual: Buffer,
    pub output: Matmul,
    pub vocabulary: usize,
    /// For more than one token. The sampler has a buffer for one.
    pub all_logits: Buffer,
    pub sampler: Sampler,
}

impl Ends {
    pub(super) async fn load(loader: &Loader<'_>, blueprint: &Blueprint) -> Result<Self> {
        let &Blueprint { width, vocabulary, .. } = blueprint;
        let sampler = Sampler::prepare(loader.resources, vocabulary, loader.ports.clone());
        let ((embedding, output), sampler) = try_join(tables(loader, blueprint), sampler).await?;
        let outputs = if loader.sizes.outputs > 1 { loader.sizes.outputs } else { 0 };
        let all_logits = loader.resources.zeros(4 * outputs as u64 * vocabulary as u64).await?;
        let residual = loader.scratch("residual", width).await?;
        Ok(Self { embedding, width, residual, output, vocabulary, all_logits, sampler })
    }
}

async fn tables(loader: &Loader<'_>, blueprint: &Blueprint) -> Result<(GetRows, Matmul)> {
    let Scales { embedding: embedding_scale, logits: logit_scale, .. } = blueprint.scales;
    let joint = blueprint.output.as_ref().map(Joint::of);
    let (embedding, own, gains) = try_join3(
        loader.upload(Joint::of(&blueprint.embedding), embedding_scale),
        only_with(joint.map(|joint| loader.upload(joint, 1.0))),
        loader.vector(&blueprint.output_norm.gains),
    )
    .await?;
    let output = match &own {
        Some(own) => loader.builder::<Matmul>(own, 1).output_scale(logit_scale),
        None => loader.builder(&embedding, 1).output_scale(logit_scale / embedding_scale),
    };
    let mut output = output.rms_norm(gains, blueprint.output_norm.epsilon).tuned_for(&[1, loader.sizes.outputs]);
    if let Some(bias) = only_with(joint.map(|joint| loader.bias(joint))).await?.flatten() {
        output = output.bias(bias);
    }
    Ok(try_join(loader.resources.gpu.get_rows(&embedding).prepare(), output.prepare()).await?)
}
