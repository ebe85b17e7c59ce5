use std::sync::Arc;

use super::bind::{Batches, Target, bind};
use super::prepared::Prepared;
use super::sum::bind_summed;
use super::{Kernel, ProductBuilder};
use crate::call::{KeptView, Operand};
use crate::error::{Result, checked_count, ensure_at_most};
use crate::{Call, Context, Error, View, Weights};

/// A mixture of experts, where ids on the GPU pick a matrix for each slot of each token: ggml's `MUL_MAT_ID`.
/// It can also [weight the slots and sum them](ProductBuilder::sum_slots). It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Experts {
    op: Arc<Prepared>,
    gates: Option<KeptView>,
}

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

    /// Gives each token one column, the sum of its slots' results times their routing weights, as a down projection
    /// needs: see [`Experts::bind_summed`]. The weights apply after the bias and the gate. The output's scale, type and
    /// accumulation apply to the sum. It takes one more dispatch, except with few tokens on a large GPU.
    pub fn sum_slots(mut self, sum_slots: bool) -> Self {
        self.options.sums_slots = sum_slots;
        self
    }

    /// Compiles the op's kernels. Where a fast one fails to compile, the baseline takes its place.
    pub async fn prepare(self) -> Result<Experts> {
        let options = &self.options;
        if options.weights.descriptor().matrices() == 0 {
            return Err(Error::Unsupported { reason: "a mixture of no experts".into() });
        }
        Ok(Experts { op: Arc::new(Prepared::new(options).await?), gates: None })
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
        let (x, ids, target) = self.check(x.into(), ids.into(), y.into(), tokens, false)?;
        bind(self.weights().context(), x, Some(ids), &[target])
    }

    /// As [`bind`](Self::bind), for an op that [sums its slots](ProductBuilder::sum_slots). `routing_weights` are f32
    /// in the shape of `ids`, as a [`Router`](crate::Router) writes both, and `y` is `[tokens, m]`. A slot whose id is
    /// out of range adds nothing, whatever its weight.
    pub fn bind_summed<'a>(
        &self,
        x: impl Into<View<'a>>,
        ids: impl Into<View<'a>>,
        routing_weights: impl Into<View<'a>>,
        y: impl Into<View<'a>>,
        tokens: usize,
    ) -> Result<Call> {
        let (x, ids, target) = self.check(x.into(), ids.into(), y.into(), tokens, true)?;
        bind_summed(x, [ids, routing_weights.into().input("routing_weights", ids.count, self.op.slots, 4)?], target)
    }

    /// As [`Matmul::with_gates`](crate::Matmul::with_gates). The gates have a column for each slot of each token.
    #[must_use]
    pub fn with_gates<'a>(&self, gates: impl Into<View<'a>>) -> Self {
        Self { op: self.op.clone(), gates: Some(KeptView::new(gates)) }
    }

    /// The experts' weights.
    pub fn weights(&self) -> &Weights {
        &self.op.weights
    }

    /// The kernel that runs for this many tokens.
    pub fn kernel(&self, tokens: usize) -> Kernel {
        self.op.buckets.serving(tokens).kernel
    }

    fn check<'a>(
        &'a self,
        x: View<'a>,
        ids: View<'a>,
        y: View<'a>,
        tokens: usize,
        is_summed: bool,
    ) -> Result<(Operand<'a>, Operand<'a>, Target<'a>)> {
        let op = &*self.op;
        if is_summed != op.epilogue.summed_slots.is_some() {
            let reason = "experts take `bind_summed` if they were prepared with `sum_slots`, and otherwise `bind`";
            return Err(Error::Unsupported { reason: reason.into() });
        }
        ensure_at_most("the number of tokens (see `max_columns`)", tokens, op.max_columns)?;
        let count = checked_count("the number of slots of all tokens", &[tokens, op.slots as usize])?;
        let (bucket, tokens) = (op.buckets.serving(tokens), checked_count("the number of tokens", &[tokens])?);
        let x_count = if op.slots_per_input == op.slots { tokens } else { count };
        let x = x.input("x", x_count, op.weights.descriptor().row_length() as u32, op.input.size())?;
        let ids = ids.input("ids", tokens, op.slots, 4)?;
        let y_count = if is_summed { tokens } else { count };
        let y = y.output("y", y_count, op.output_length(), op.epilogue.output.number.size())?;
        let gates = KeptView::gates(self.gates.as_ref(), count, op.gates_per_column)?;
        let batches = Batches { columns: count, inner_matrices: 1, outer_repeat: 1 };
        Ok((x, ids, Target { op, bucket, y, gates, batches }))
    }
}
