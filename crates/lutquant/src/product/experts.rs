use std::sync::Arc;

use super::bind::{Batches, Inputs, Target, bind};
use super::prepared::Prepared;
use super::{Kernel, ProductBuilder};
use crate::error::{Result, checked_count};
use crate::{Call, Context, Error, View, Weights};

/// A mixture of experts, where ids on the GPU pick a matrix for each slot of each token: ggml's `MUL_MAT_ID`.
/// Routing weights and the sum over slots are the caller's. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Experts {
    op: Arc<Prepared>,
    slots: usize,
    input_per_slot: bool,
}

impl Context {
    /// Sets up a product with the experts in `weights`, of which each token uses `slots`.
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
    #[cfg_attr(target_family = "wasm", allow(clippy::arc_with_non_send_sync, reason = "shared natively"))]
    pub async fn prepare(self) -> Result<Experts> {
        let options = &self.options;
        if options.weights.descriptor().matrices() == 0 {
            return Err(Error::Unsupported { reason: "a mixture of no experts".into() });
        }
        let op = Arc::new(Prepared::new(options).await?);
        Ok(Experts { op, slots: options.slots.unwrap_or(1), input_per_slot: options.input_per_slot })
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
        let op = &*self.op;
        op.ensure_within_max("the number of tokens (see `max_columns`)", tokens)?;
        let count = checked_count("the number of slots of all tokens", &[tokens, self.slots])?;
        let (tokens, slots) = (checked_count("the number of tokens", &[tokens])?, self.slots as u32);
        let (x_count, slots_per_input) = if self.input_per_slot { (count, 1) } else { (tokens, slots) };
        let inputs = Inputs {
            x: x.into().input("x", x_count, op.weights.descriptor().row_length() as u32, op.input.size())?,
            ids: Some(ids.into().input("ids", tokens, slots, 4)?),
            slots,
            slots_per_input,
        };
        let y = y.into().output("y", count, op.output_length(), op.output.size())?;
        let batches = Batches { columns: count, inner_matrices: 1, outer_repeat: 1 };
        bind(op.weights.context(), &inputs, &[Target { op, rung: op.rung(tokens as usize), y, batches }])
    }

    /// The experts' weights.
    pub fn weights(&self) -> &Weights {
        &self.op.weights
    }

    /// The kernel that runs for this many tokens.
    pub fn kernel(&self, tokens: usize) -> Kernel {
        self.op.rung(tokens).kernel
    }
}
