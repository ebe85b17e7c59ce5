//! The kernel of router/top_k.wgsl.

use lutquant_shaders::{Shader, uniform};

use super::reference::router;
use crate::call::copy_shader;
use crate::device::DeviceTraits;
use crate::error::{Result, ensure_at_most};
use crate::ops::{KernelKind, Problem};
use crate::reference::nmse;
use crate::synthetic::Random;
use crate::{Context, Error, Format, Precision};

/// A token's logits are sorted in workgroup memory.
const MAX_EXPERTS: usize = 512;

uniform! {
    pub(super) struct RouterArgs {
        logits: [u32; 2],
        ids: [u32; 2],
        weights: [u32; 2],
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct RouterProblem {
    pub(super) experts: u32,
    pub(super) slots: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RouterKernel {
    threads: u32,
}

impl RouterProblem {
    pub fn new(experts: usize, slots: usize) -> Result<Self> {
        ensure_at_most("the number of a router's experts", experts, MAX_EXPERTS)?;
        ensure_at_most("the number of slots, for the router's experts,", slots, experts)?;
        if slots == 0 {
            return Err(Error::Unsupported { reason: "a router that picks no expert".into() });
        }
        Ok(Self { experts: experts as u32, slots: slots as u32 })
    }
}

impl Problem for RouterProblem {
    type Kernel = RouterKernel;

    fn kind(kernel: &RouterKernel) -> &dyn KernelKind<Self> {
        kernel
    }

    fn kernels(&self, device: &DeviceTraits) -> Vec<RouterKernel> {
        vec![RouterKernel { threads: self.experts.next_multiple_of(32).min(device.max_threads).min(256) }]
    }

    fn label(&self) -> String {
        "router".into()
    }

    fn samples(_: &[Format]) -> Vec<Self> {
        vec![Self { experts: 70, slots: 5 }]
    }

    async fn is_right(self, context: &Context, _: RouterKernel) -> Result<bool> {
        let (experts, slots, tokens) = (self.experts as usize, self.slots as usize, 9);
        // So coarse that many are equal.
        let logits: Vec<f32> =
            Random(7).values(tokens * experts).iter().map(|draw| (16.0 * draw).round() / 4.0).collect();
        let expected = router(experts, slots, &logits)?;

        let unwritten = vec![f32::NAN; tokens * slots];
        let (ids, weights) = (context.create_buffer(&unwritten).await?, context.create_buffer(&unwritten).await?);
        let op = context.router(experts, slots).prepare().await?;
        context.submit(&op.bind(&context.create_buffer(&logits).await?, &ids, &weights, tokens)?).await?;
        Ok(context.read::<i32>(&ids).await? == expected.ids
            && nmse(&context.read(&weights).await?, &expected.weights) <= Precision::Exact.error_bound())
    }

    #[cfg(feature = "test-hooks")]
    fn catalogue(_: usize) -> Vec<Self> {
        [(128, 8), (1, 1), (33, 33), (512, 512)].map(|(experts, slots)| Self { experts, slots }).into()
    }
}

impl KernelKind<RouterProblem> for RouterKernel {
    fn name(&self) -> &'static str {
        "ranks"
    }

    fn threads(&self) -> u32 {
        self.threads
    }

    /// At most, every logit is a finalist and is chosen.
    fn workgroup_bytes(&self, problem: &RouterProblem) -> u32 {
        4 * 4 * problem.experts.next_multiple_of(32)
    }

    fn shaders(&self, problem: &RouterProblem) -> Vec<Shader> {
        let shader = Shader::new::<RouterArgs>("router/top_k")
            .param("EXPERTS", problem.experts)
            .param("SLOTS", problem.slots)
            .param("THREADS", self.threads);
        vec![shader, copy_shader()]
    }
}
