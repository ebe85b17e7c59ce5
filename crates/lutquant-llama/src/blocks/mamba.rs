use futures_util::future::try_join3;
use lutquant::wgpu::Buffer;
use lutquant::{NormShape, RmsNorm, ScanInputs, ScanShape, Sequences, SsmScan};

use super::projection::Projections;
use super::recurrence::Recurrence;
use super::{Block, Loaded, Memory, loaded};
use crate::blueprint::{Reader, Vector};
use crate::error::Result;
use crate::load::{Loader, Sizes};
use crate::tasks::BoxFuture;

const MAX_STATE_SIZE: usize = 1024;

/// Mamba-2. A token is projected to its gates, then x, B and C, which are convolved, and then dt.
pub struct Mamba {
    recurrence: Recurrence,
    projections: Projections,
    skip: Vector,
    gains: Vector,
}

impl Mamba {
    pub fn read(layer: &Reader<'_>) -> Result<Self> {
        let recurrence = Recurrence::read(layer, MAX_STATE_SIZE)?;
        let Recurrence { inner, heads, groups, .. } = recurrence;
        let projections = Projections {
            norm: layer.norm("attn_norm")?,
            inputs: vec![layer.matrix("ssm_in", &[inner + recurrence.channels() + heads, layer.width])?],
            output: layer.matrix("ssm_out", &[layer.width, inner])?,
        };
        let gains = layer.vector("ssm_norm.weight", &[groups, inner / groups])?;
        Ok(Self { recurrence, projections, skip: layer.vector("ssm_d", &[heads])?, gains })
    }

    /// The scan, its A, and the norm after it.
    async fn prepare(&self, loader: &Loader<'_>) -> Result<(SsmScan, Buffer, RmsNorm)> {
        let (gpu, &Recurrence { inner, heads, groups, state_size, .. }) = (&loader.resources.gpu, &self.recurrence);
        let scan = gpu
            .ssm_scan(ScanShape::mamba2(heads, inner / heads, state_size).groups(groups))
            .precision(loader.sizes.precision)
            .dt_bias(&loader.vector(&self.recurrence.dt_bias).await?)
            .skip(&loader.vector(&self.skip).await?)
            .gate(true);
        let shape = NormShape::new(inner, self.projections.norm.epsilon).groups(groups);
        let norm = gpu.rms_norm(shape, &loader.vector(&self.gains).await?);
        let a = loader.resources.filled(&loader.vector(&self.recurrence.a).await?).await?;
        Ok((scan.prepare().await?, a, norm.prepare().await?))
    }
}

impl Block for Mamba {
    fn memory(&self, _: Sizes) -> Memory {
        self.recurrence.memory()
    }

    fn load<'a>(&'a self, loader: &'a Loader<'_>, memory: Vec<Buffer>) -> BoxFuture<'a, Result<Loaded>> {
        Box::pin(async move {
            let convolution = self.recurrence.convolution(loader, &memory[0]);
            let (projector, convolution, (scan, a, norm)) =
                try_join3(self.projections.load(loader), convolution, self.prepare(loader)).await?;
            let (inner, shared, channels) =
                (self.recurrence.inner, self.recurrence.shared_length(), self.recurrence.channels());
            loaded(move |pass| {
                let [x, b, c] = [0, inner, inner + shared].map(|first| convolution.view(first));
                let inputs = ScanInputs { x, dt: projector.view(inner + channels), a: (&a).into(), b, c };
                let (state, y, count) = (Sequences::new(1, &memory[1]), &projector.mixed, pass.count);
                pass.push("ssm_input", projector.bind_inputs(pass)?);
                pass.push("convolution", convolution.bind(projector.view(inner), count)?);
                pass.push("scan", scan.with_gates(projector.view(0)).bind(inputs, state, y, count)?);
                pass.push("norm", norm.bind(y, y, count)?);
                pass.push("ssm_output", projector.bind_output(pass)?);
                Ok(())
            })
        })
    }
}
