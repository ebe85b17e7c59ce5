//! The router of a mixture of experts.

mod kernel;
pub(crate) mod reference;

use std::sync::Arc;

pub(crate) use kernel::RouterProblem;

use self::kernel::RouterArgs;
use crate::call::{Plan, StagingRoom, windows};
use crate::error::{Result, checked_count};
use crate::ops::Compiled;
use crate::{Call, Context, View};

/// Picks each token's experts from their logits, which a [`Matmul`](crate::Matmul) computes: the largest first, and of
/// equal ones the lower id. Their weights are the softmax of the chosen logits, which equals a softmax over all that is
/// then renormalised. One op serves every layer of its sizes, for any number of tokens. It is cheap to clone.
///
/// A token's ids are always distinct and in range. A NaN counts as the largest logit, and spoils that token's weights.
///
/// ```
/// use lutquant::Context;
///
/// # pollster::block_on(async {
/// let gpu = Context::request().await?;
/// let router = gpu.router(4, 2).prepare().await?;
/// let logits = gpu.create_buffer(&[0.5f32, 3.0, -1.0, 3.0]).await?;
/// let (ids, weights) = (gpu.create_zeroed_buffer(8).await?, gpu.create_zeroed_buffer(8).await?);
/// gpu.submit(&router.bind(&logits, &ids, &weights, 1)?).await?;
/// assert_eq!(gpu.read::<i32>(&ids).await?, [1, 3]);
/// assert!(gpu.read::<f32>(&weights).await?.iter().all(|weight| (weight - 0.5).abs() < 1e-6));
/// # Ok::<(), lutquant::Error>(()) }).unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct Router(Arc<Prepared>);

#[derive(Debug)]
struct Prepared {
    context: Context,
    compiled: Compiled<RouterProblem>,
    room: StagingRoom,
}

/// The options of a [`Router`]. It has one kernel, which needs no optional feature.
#[derive(Clone, Debug)]
#[must_use]
pub struct RouterBuilder {
    context: Context,
    experts: usize,
    slots: usize,
}

impl Context {
    /// Sets up a router that gives each token `slots` of `experts` experts, which are at most 512.
    pub fn router(&self, experts: usize, slots: usize) -> RouterBuilder {
        RouterBuilder { context: self.clone(), experts, slots }
    }
}

impl RouterBuilder {
    /// Compiles the op's kernel.
    pub async fn prepare(self) -> Result<Router> {
        let Self { context, experts, slots } = self;
        let compiled = Compiled::new(&context, RouterProblem::new(experts, slots)?, None).await?;
        let room = StagingRoom::reserve(&context, 2, 4 * slots as u64).await?;
        Ok(Router(Arc::new(Prepared { context, compiled, room })))
    }
}

impl Router {
    /// Binds `logits`, f32 of shape `[tokens, experts]`, and the two outputs of `[tokens, slots]`: `ids`, which are
    /// i32, and `weights`, which are f32. It is one dispatch, and one more for each output that shares a buffer.
    pub fn bind<'a>(
        &self,
        logits: impl Into<View<'a>>,
        ids: impl Into<View<'a>>,
        weights: impl Into<View<'a>>,
        tokens: usize,
    ) -> Result<Call> {
        let Prepared { context, compiled: Compiled { problem, program, .. }, room } = &*self.0;
        let (count, mut plan) = (checked_count("the number of tokens", &[tokens])?, Plan::new(context, Vec::new()));
        let logits = logits.into().input("logits", count, problem.experts, 4)?;
        let ids = ids.into().output("ids", count, problem.slots, 4)?;
        let weights = weights.into().output("routing_weights", count, problem.slots, 4)?;
        [ids, weights].iter().try_for_each(|output| output.ensure_apart_from(&logits))?;
        weights.ensure_apart_from_output(&ids)?;

        let device = plan.device;
        let outputs =
            [(ids, ids.shares_buffer_with([&logits])), (weights, weights.shares_buffer_with([&logits, &ids]))];
        let mut most = logits.columns_per_binding(&device)?.min(device.max_workgroups);
        for (output, is_staged) in outputs {
            most = most.min(output.columns_per_binding(&device)?).min(if is_staged { room.columns()? } else { most });
        }
        for tokens in windows(0..count, most) {
            plan.start_part();
            let count = tokens.len() as u32;
            let outputs = outputs.map(|(output, is_staged)| {
                (output.columns(&tokens), is_staged.then(|| plan.scratch(count, output.column_bytes)))
            });
            let [ids, weights] = outputs.map(|(output, staged)| staged.unwrap_or(output));
            let bound = [logits.columns(&tokens), ids, weights].map(|operand| operand.bind_all(&device));
            let [logits, ids, weights] = bound.each_ref().map(|bound| bound.start_and_stride(4));
            plan.dispatch(program, RouterArgs { logits, ids, weights }, bound.map(|bound| bound.range), [count, 1, 1]);
            for (output, staged) in outputs {
                staged.inspect(|staged| plan.copy(program, staged, &output));
            }
        }
        plan.finish()
    }
}
