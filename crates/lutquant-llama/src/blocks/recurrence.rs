//! What Mamba-2 and Gated DeltaNet have in common: their sizes, and the convolution before them.

use lutquant::wgpu::Buffer;
use lutquant::{Call, ConvInputs, ConvShape, Sequences, SsmConv, View};

use super::Memory;
use crate::blueprint::{Reader, Vector};
use crate::error::Result;
use crate::load::Loader;

/// What the core's ops take at WebGPU's default limits.
const MAX_HEADS: usize = 8192;
const MAX_TAPS: usize = 32;

pub struct Recurrence {
    /// The numbers of a token's result.
    pub inner: usize,
    pub heads: usize,
    pub groups: usize,
    pub state_size: usize,
    taps: usize,
    conv_weights: Vector,
    conv_bias: Option<Vector>,
    pub a: Vector,
    pub dt_bias: Vector,
}

/// The convolution on the GPU.
pub struct Convolution {
    op: SsmConv,
    weights: Buffer,
    bias: Option<Buffer>,
    history: Buffer,
    convolved: Buffer,
    channels: usize,
}

impl Recurrence {
    pub fn read(layer: &Reader<'_>, max_state_size: usize) -> Result<Self> {
        let (inner, state_size) = (layer.size("ssm.inner_size")?, layer.size_up_to("ssm.state_size", max_state_size)?);
        layer.size_up_to("ssm.time_step_rank", MAX_HEADS)?;
        let heads = layer.divisor("ssm.time_step_rank", inner, "inner numbers")?;
        let (groups, taps) =
            (layer.divisor("ssm.group_count", heads, "heads")?, layer.size_up_to("ssm.conv_kernel", MAX_TAPS)?);
        let channels = inner + 2 * groups * state_size;
        Ok(Self {
            inner,
            heads,
            groups,
            state_size,
            taps,
            conv_weights: layer.vector("ssm_conv1d.weight", &[channels, taps])?,
            conv_bias: layer
                .has("ssm_conv1d.bias")
                .then(|| layer.vector("ssm_conv1d.bias", &[channels]))
                .transpose()?,
            a: layer.vector("ssm_a", &[heads])?,
            dt_bias: layer.vector("ssm_dt.bias", &[heads])?,
        })
    }

    /// The numbers of each of the two inputs that a group's heads share.
    pub fn shared_length(&self) -> usize {
        self.groups * self.state_size
    }

    /// The numbers of a token that are convolved.
    pub fn channels(&self) -> usize {
        self.inner + 2 * self.shared_length()
    }

    /// The convolution's history, and the state.
    pub fn memory(&self) -> Memory {
        let shapes = [[self.channels(), self.taps - 1], [self.inner, self.state_size]];
        Memory { bytes: shapes.map(|[rows, length]| 4 * rows as u64 * length as u64).into(), is_overwritten: true }
    }

    pub async fn convolution(&self, loader: &Loader<'_>, history: &Buffer) -> Result<Convolution> {
        let (channels, resources) = (self.channels(), loader.resources);
        let bias = match &self.conv_bias {
            Some(bias) => Some(resources.filled(&loader.vector(bias).await?).await?),
            None => None,
        };
        Ok(Convolution {
            op: resources
                .gpu
                .ssm_conv(ConvShape::new(channels, self.taps).bias(bias.is_some()).silu(true))
                .prepare()
                .await?,
            weights: resources.filled(&loader.vector(&self.conv_weights).await?).await?,
            bias,
            history: history.clone(),
            convolved: loader.scratch("convolved", channels).await?,
            channels,
        })
    }
}

impl Convolution {
    pub fn bind(&self, x: View<'_>, count: usize) -> Result<Call> {
        let inputs = ConvInputs { x, weights: (&self.weights).into(), bias: self.bias.as_ref().map(Into::into) };
        Ok(self.op.bind(inputs, Sequences::new(1, &self.history), &self.convolved, count)?)
    }

    /// Each token's convolved numbers, from the `first` on.
    pub fn view(&self, first: usize) -> View<'_> {
        View::strided(self.convolved.slice(4 * first as u64..), self.channels)
    }
}
