use futures_util::future::try_join3;
use lutquant::wgpu::Buffer;
use lutquant::{DeltaNetInputs, DeltaNetShape, NormGate, NormShape, RmsNorm, Sequences};

use super::projection::Projections;
use super::recurrence::Recurrence;
use super::{Block, Loaded, Memory, loaded};
use crate::blueprint::{Reader, Vector};
use crate::error::{Result, malformed};
use crate::load::{Loader, Sizes};
use crate::tasks::BoxFuture;

const MAX_HEAD_SIZE: usize = 512;

/// Gated DeltaNet. A token is projected to q, k and v, which are convolved, and then to its gates, alpha and beta.
pub struct DeltaNet {
    /// Its groups are the heads of q and k, and its state size is that of every head.
    recurrence: Recurrence,
    projections: Projections,
    gains: Vector,
}

impl DeltaNet {
    pub fn read(layer: &Reader<'_>) -> Result<Self> {
        let recurrence = Recurrence::read(layer, MAX_HEAD_SIZE)?;
        let Recurrence { inner, heads, state_size, .. } = recurrence;
        if inner != heads * state_size {
            let key = layer.key("ssm.inner_size");
            return Err(malformed(format!("{key} is {inner}, but must be that of {heads} heads of {state_size}")));
        }
        let inputs =
            [("attn_qkv", recurrence.channels()), ("attn_gate", inner), ("ssm_alpha", heads), ("ssm_beta", heads)];
        let projections = Projections {
            norm: layer.norm("attn_norm")?,
            inputs: inputs
                .map(|(name, rows)| layer.matrix(name, &[rows, layer.width]))
                .into_iter()
                .collect::<Result<_>>()?,
            output: layer.matrix("ssm_out", &[layer.width, inner])?,
        };
        Ok(Self { recurrence, projections, gains: layer.vector("ssm_norm.weight", &[state_size])? })
    }

    async fn prepare(&self, loader: &Loader<'_>) -> Result<(lutquant::DeltaNet, RmsNorm)> {
        let (gpu, epsilon) = (&loader.resources.gpu, self.projections.norm.epsilon);
        let &Recurrence { inner, heads, groups, state_size, ref a, ref dt_bias, .. } = &self.recurrence;
        let shape = DeltaNetShape::new(groups, heads, state_size, epsilon);
        let net = gpu.delta_net(shape, &loader.vector(a).await?, &loader.vector(dt_bias).await?);
        let shape = NormShape::new(inner, epsilon).groups(heads).gate(NormGate::After);
        let norm = gpu.rms_norm(shape, &loader.vector(&self.gains).await?);
        Ok((net.prepare().await?, norm.prepare().await?))
    }
}

impl Block for DeltaNet {
    fn memory(&self, _: Sizes) -> Memory {
        self.recurrence.memory()
    }

    fn load<'a>(&'a self, loader: &'a Loader<'_>, memory: Vec<Buffer>) -> BoxFuture<'a, Result<Loaded>> {
        Box::pin(async move {
            let convolution = self.recurrence.convolution(loader, &memory[0]);
            let (projector, convolution, (net, norm)) =
                try_join3(self.projections.load(loader), convolution, self.prepare(loader)).await?;
            let Recurrence { inner, heads, .. } = self.recurrence;
            let (shared, channels) = (self.recurrence.shared_length(), self.recurrence.channels());
            loaded(move |pass| {
                let [q, k, v] = [0, shared, 2 * shared].map(|first| convolution.view(first));
                let [gates, alpha, beta] = [0, inner, inner + heads].map(|first| projector.view(channels + first));
                let (state, y, count) = (Sequences::new(1, &memory[1]), &projector.mixed, pass.count);
                pass.push("ssm_input", projector.bind_inputs(pass)?);
                pass.push("convolution", convolution.bind(projector.view(0), count)?);
                pass.push("delta_net", net.bind(DeltaNetInputs::new(q, k, v, alpha, beta), state, y, count)?);
                pass.push("norm", norm.with_gates(gates).bind(y, y, count)?);
                pass.push("ssm_output", projector.bind_output(pass)?);
                Ok(())
            })
        })
    }
}
