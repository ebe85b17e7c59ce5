//! A Gated DeltaNet, as the frame sees it.

use lutquant_shaders::uniform;

use super::reference::delta_net;
use super::{DeltaNetInputs, DeltaNetKernel, DeltaNetShape};
use crate::device::DeviceTraits;
use crate::error::Result;
use crate::ops::sequences::Window;
use crate::ops::{KernelKind, Problem};
use crate::reference::nmse;
use crate::synthetic::Random;
use crate::{Context, Format, Sequences};

uniform! {
    pub(super) struct DeltaNetArgs {
        window: Window,
        v: [u32; 2],
        q: [u32; 2],
        k: [u32; 2],
        alpha: [u32; 2],
        beta: [u32; 2],
        epsilon: f32,
        padding: u32,
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct DeltaNetProblem {
    /// It has been checked.
    pub(super) shape: DeltaNetShape,
    pub(super) tokens: usize,
}

impl DeltaNetProblem {
    /// Each bucket's most tokens, and its problem: one token, and a prompt.
    pub fn buckets(shape: DeltaNetShape) -> Vec<(usize, Self)> {
        [1, usize::MAX].map(|tokens| (tokens, Self { shape, tokens })).into()
    }

    /// At least 1, because shaders divide by it.
    pub(super) fn head_size(&self) -> u32 {
        self.shape.head_size.max(1) as u32
    }

    fn of_each_bucket(shapes: &[DeltaNetShape]) -> Vec<Self> {
        shapes.iter().flat_map(|&shape| Self::buckets(shape)).map(|(_, problem)| problem).collect()
    }
}

impl Problem for DeltaNetProblem {
    type Kernel = DeltaNetKernel;

    fn kind(kernel: &DeltaNetKernel) -> &dyn KernelKind<Self> {
        kernel
    }

    fn kernels(&self, device: &DeviceTraits) -> Vec<DeltaNetKernel> {
        let baseline = DeltaNetKernel::choose(self, &device.without_options());
        [baseline].into_iter().chain(device.subgroups.then(|| self.best(device))).collect()
    }

    fn best(&self, device: &DeviceTraits) -> DeltaNetKernel {
        DeltaNetKernel::choose(self, device)
    }

    fn label(&self) -> String {
        "DeltaNet".into()
    }

    fn samples(_: &[Format]) -> Vec<Self> {
        Self::of_each_bucket(&[DeltaNetShape::new(2, 4, 72, 1e-6)])
    }

    async fn is_right(self, context: &Context, kernel: DeltaNetKernel) -> Result<bool> {
        // A prompt is more than any step, and a whole number of none.
        let (shape, tokens, mut random) = (self.shape, self.tokens.min(37), Random(8));
        let lengths = [shape.key_length(), shape.key_length(), shape.rows(), shape.value_heads, shape.value_heads];
        let [q, k, v, alpha, beta] = lengths.map(|length| random.values(tokens * length));
        let a: Vec<f32> = [-0.02, -1.0].into_iter().cycle().take(shape.value_heads).collect();
        let [dt_bias, state] = [shape.value_heads, shape.rows() * shape.head_size].map(|length| random.values(length));

        let op = context.delta_net(shape, &a, &dt_bias).kernel(kernel).prepare().await?;
        let inputs = DeltaNetInputs {
            q: &context.create_buffer(&q).await?,
            k: &context.create_buffer(&k).await?,
            v: &context.create_buffer(&v).await?,
            alpha: &context.create_buffer(&alpha).await?,
            beta: &context.create_buffer(&beta).await?,
        };
        let (slot, y) = (context.create_buffer(&state).await?, context.create_buffer(&v).await?);
        context.submit(&op.bind(inputs, Sequences::new(1, &slot), &y, tokens)?).await?;

        let (y, slot): (Vec<f32>, Vec<f32>) = (context.read(&y).await?, context.read(&slot).await?);
        let compare = move || {
            let inputs = DeltaNetInputs { q: &q[..], k: &k, v: &v, alpha: &alpha, beta: &beta };
            let expected = delta_net(shape, &a, &dt_bias, inputs, &state, &[0], tokens)?;
            Ok(nmse(&y, &expected.y).max(nmse(&slot, &expected.state)) <= 1e-9)
        };
        context.in_background(move |_| std::future::ready(compare())).await
    }

    #[cfg(feature = "test-hooks")]
    fn catalogue(_: usize) -> Vec<Self> {
        let sizes = [[16, 32, 128], [1, 3, 50], [1, 1, 512], [1, 1, 0]];
        Self::of_each_bucket(&sizes.map(|[keys, values, size]| DeltaNetShape::new(keys, values, size, 1e-6)))
    }

    #[cfg(feature = "test-hooks")]
    fn is_common(&self) -> bool {
        self.head_size() <= 256
    }
}
