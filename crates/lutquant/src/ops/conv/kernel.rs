//! The kernel of conv/conv.wgsl.

use lutquant_shaders::{Shader, uniform};

use super::reference::ssm_conv;
use super::{ConvInputs, ConvShape};
use crate::call::copy_shader;
use crate::device::DeviceTraits;
use crate::error::Result;
use crate::ops::sequences::Window;
use crate::ops::{KernelKind, Problem};
use crate::reference::nmse;
use crate::synthetic::Random;
use crate::{Context, Format, Precision, Sequences};

uniform! {
    pub(super) struct ConvArgs {
        window: Window,
        x: [u32; 2],
        weights: [u32; 2],
        bias: [u32; 2],
    }
}

/// A shape that has been checked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ConvProblem(pub ConvShape);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ConvKernel {
    pub(super) threads: u32,
}

impl ConvProblem {
    pub(super) fn thread_tokens(&self) -> u32 {
        (self.0.width as u32 - 1).max(8)
    }
}

impl Problem for ConvProblem {
    type Kernel = ConvKernel;

    fn kind(kernel: &ConvKernel) -> &dyn KernelKind<Self> {
        kernel
    }

    fn kernels(&self, device: &DeviceTraits) -> Vec<ConvKernel> {
        // A workgroup's weights take at most half a binding.
        let most = device.bindable_bytes() / (8 * self.0.width as u64);
        vec![ConvKernel { threads: most.min(device.max_threads.min(128).into()).max(1) as u32 }]
    }

    fn label(&self) -> String {
        "convolution".into()
    }

    fn samples(_: &[Format]) -> Vec<Self> {
        vec![Self(ConvShape::new(150, 4).bias(true).silu(true))]
    }

    /// Gathering the history by ids into a final state tests the copy kernel as well.
    async fn is_right(self, context: &Context, _: ConvKernel) -> Result<bool> {
        let (Self(shape), tokens, ids, mut random) = (self, 11, [1, 0], Random(3));
        let lengths = [ids.len() * tokens, shape.width, 1, ids.len() * (shape.width - 1)];
        let [x, weights, bias, history] = lengths.map(|length| random.values(length * shape.channels));
        let inputs = ConvInputs { x: &x[..], weights: &weights, bias: Some(&bias) };
        let expected = ssm_conv(shape, inputs, &history, &ids, tokens)?;

        let bias = context.create_buffer(&bias).await?;
        let inputs = ConvInputs {
            x: &context.create_buffer(&x).await?,
            weights: &context.create_buffer(&weights).await?,
            bias: Some(&bias),
        };
        let (y, final_state) = (context.create_buffer(&x).await?, context.create_buffer(&history).await?);
        let (history, ids) = (context.create_buffer(&history).await?, context.create_buffer(&ids).await?);
        let sequences = Sequences::new(2, &history).ids(&ids, 2).final_state(&final_state);
        context.submit(&context.ssm_conv(shape).prepare().await?.bind(inputs, sequences, &y, tokens)?).await?;
        Ok(nmse(&context.read(&y).await?, &expected.y) <= Precision::Exact.error_bound()
            && context.read::<f32>(&final_state).await? == expected.state)
    }

    #[cfg(feature = "test-hooks")]
    fn catalogue(_: usize) -> Vec<Self> {
        [ConvShape::new(3328, 4).bias(true).silu(true), ConvShape::new(1, 1), ConvShape::new(100, 32)].map(Self).into()
    }

    #[cfg(feature = "test-hooks")]
    fn is_common(&self) -> bool {
        self.0.width <= 8
    }
}

impl KernelKind<ConvProblem> for ConvKernel {
    fn name(&self) -> &'static str {
        "direct"
    }

    fn threads(&self) -> u32 {
        self.threads
    }

    fn workgroup_bytes(&self, _: &ConvProblem) -> u32 {
        0
    }

    fn shaders(&self, problem: &ConvProblem) -> Vec<Shader> {
        let ConvShape { channels, width, has_bias, silu } = problem.0;
        let shader = Shader::new::<ConvArgs>("conv/conv")
            .param("THREADS", self.threads)
            .param("THREAD_TOKENS", problem.thread_tokens())
            .param("CHANNELS", channels as u32)
            .param("WIDTH", width as u32)
            .param("HAS_BIAS", has_bias)
            .param("HAS_SILU", silu);
        vec![shader, copy_shader()]
    }
}
