use std::sync::Arc;

use super::bind::{Batches, Target, bind};
use super::prepared::Prepared;
use super::{Kernel, ProductBuilder};
use crate::error::{Result, checked_count, ensure_at_most};
use crate::{Call, Context, Error, View, Weights};

/// A mixture of experts, where ids on the GPU pick a matrix for each slot of each token: ggml's `MUL_MAT_ID`.
/// Routing weights and the sum over slots are the caller's. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Experts(Arc<Prepared>);

impl Context {
    /// Sets up a matmul with the experts in `weights`, of which each token uses `slots`.
    pub fn experts<'a>(&self, weights: &Weights, slots: usize) -> ProductBuilder<'a, Experts> {
        ProductBuilder::new(self, weights, Some(slots))
    }
}

impl ProductBuilder<'_, Experts> {
    /// Gives each slot its own column of `x`, as a down projection needs. By default a token's slots share one.
    pub fn input_per_slot(mut self, input_per_slot: bool) -> Self {
        self.options.input_per_slot = input_per_slot;
        self
    }

    /// Compiles the op's kernels. Where a fast one fails to compile, the baseline takes its place.
    pub async fn prepare(self) -> Result<Experts> {
        let options = &self.options;
        if options.weights.descriptor().matrices() == 0 {
            return Err(Error::Unsupported { reason: "a mixture of no experts".into() });
        }
        Ok(Experts(Arc::new(Prepared::new(options).await?)))
    }
}

impl Experts {
    /// Binds `ids`, i32 of shape `[tokens, slots]`, `y` of `[tokens, slots, m]`, and `x` of `[tokens, k]`, or of
    /// `[tokens, slots, k]` with [`input_per_slot`](ProductBuilder::input_per_slot).
    ///
    /// Ids may repeat, and any number of slots may pick one expert. An id out of range, such as a padding −1,
    /// gives zeros, without the bias.
    pub fn bind<'a>(
        &self,
        x: impl Into<View<'a>>,
        ids: impl Into<View<'a>>,
        y: impl Into<View<'a>>,
        tokens: usize,
    ) -> Result<Call> {
        let op = &*self.0;
        ensure_at_most("the number of tokens (see `max_columns`)", tokens, op.max_columns)?;
        let count = checked_count("the number of slots of all tokens", &[tokens, op.slots as usize])?;
        let (bucket, tokens) = (op.buckets.serving(tokens), checked_count("the number of tokens", &[tokens])?);
        let x_count = if op.slots_per_input == op.slots { tokens } else { count };
        let x = x.into().input("x", x_count, op.weights.descriptor().row_length() as u32, op.input.size())?;
        let ids = ids.into().input("ids", tokens, op.slots, 4)?;
        let y = y.into().output("y", count, op.output_length(), op.epilogue.output.size())?;
        let batches = Batches { columns: count, inner_matrices: 1, outer_repeat: 1 };
        bind(op.weights.context(), x, Some(ids), &[Target { op, bucket, y, batches }])
    }

    /// The experts' weights.
    pub fn weights(&self) -> &Weights {
        &self.0.weights
    }

    /// The kernel that runs for this many tokens.
    pub fn kernel(&self, tokens: usize) -> Kernel {
        self.0.buckets.serving(tokens).kernel
    }
}
