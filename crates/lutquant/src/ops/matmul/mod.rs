//! Matmuls of quantized matrices and activations: plain, batched, and routed to experts.

mod activations;
mod bind;
mod builder;
mod choose;
mod epilogue;
mod experts;
mod gemm;
mod gemv;
mod kernel;
mod prepared;
mod problem;
pub(crate) mod reference;
mod samples;
mod slices;
mod sum;
mod tiled;
mod workload;

use std::sync::Arc;

pub use builder::ProductBuilder;
pub use epilogue::Gate;
pub use experts::Experts;
pub use kernel::Kernel;
pub(crate) use kernel::Rounding;
#[cfg(feature = "test-hooks")]
pub(crate) use problem::BUCKETS;
pub(crate) use problem::MatmulProblem;
pub(crate) use workload::{MatmulWorkload, Subject};

use self::bind::{Batches, Target, bind};
use self::prepared::Prepared;
use crate::call::KeptView;
use crate::error::{Result, checked_count, ensure_at_most, ensure_equal, ensure_multiple};
use crate::{Call, Context, Descriptor, Error, View, Weights};

/// The matmul `y = W · x`, compiled for any number of columns up to a maximum: ggml's `MUL_MAT`. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Matmul {
    op: Arc<Prepared>,
    gates: Option<KeptView>,
}

impl Context {
    /// Sets up a matmul with `weights`.
    pub fn matmul<'a>(&self, weights: &Weights) -> ProductBuilder<'a> {
        ProductBuilder::new(self, weights, None)
    }
}

impl ProductBuilder<'_, Matmul> {
    /// Compiles the op's kernels. Where a fast one fails to compile, the baseline takes its place.
    pub async fn prepare(self) -> Result<Matmul> {
        Ok(Matmul { op: Arc::new(Prepared::new(&self.options).await?), gates: None })
    }
}

impl Matmul {
    /// Binds `x`, `columns` columns of `k`, and `y`, as many of `m`. A batch of matrices takes `columns` for each,
    /// one matrix after another.
    ///
    /// With few columns, f32 activations whose offset and stride are multiples of 16 bytes, in another buffer than
    /// `y`, save a dispatch.
    pub fn bind<'a>(&self, x: impl Into<View<'a>>, y: impl Into<View<'a>>, columns: usize) -> Result<Call> {
        Self::bind_shared(x, &[(self, y.into())], columns)
    }

    /// Binds `x` of shape `[outer, inner, columns, k]` and `y` of `[outer, inner, columns, m]`, where `batches` is
    /// `[outer, inner]`. Each must be a multiple of the weights' size along that axis, and consecutive batches share
    /// a matrix, as in ggml.
    pub fn bind_batched<'a>(
        &self,
        x: impl Into<View<'a>>,
        y: impl Into<View<'a>>,
        columns: usize,
        batches: [usize; 2],
    ) -> Result<Call> {
        self.bind_all(x.into(), &[(self, y.into())], columns, batches)
    }

    /// Binds several matmuls to the same `x`, each with its own output, and converts the activations only once.
    /// The ops must agree in row length, batch shape and input type. Outputs of one stride may interleave.
    ///
    /// Each op applies its own norm, and equal norms are applied once. An op's gates may be an earlier op's output.
    pub fn bind_shared<'a>(x: impl Into<View<'a>>, outputs: &[(&Matmul, View<'a>)], columns: usize) -> Result<Call> {
        let (first, _) = outputs.first().ok_or_else(|| Error::Unsupported { reason: "binding no matmuls".into() })?;
        first.bind_all(x.into(), outputs, columns, first.weights().descriptor().batch_shape())
    }

    /// This op, reading `gates` in the calls that are bound from it: see [`ProductBuilder::gate_against`]. They have a
    /// column for each column of `y`. If they share its buffer, or are `y` itself, that costs a dispatch.
    #[must_use]
    pub fn with_gates<'a>(&self, gates: impl Into<View<'a>>) -> Self {
        Self { op: self.op.clone(), gates: Some(KeptView::new(gates)) }
    }

    /// The weights that the op multiplies by.
    pub fn weights(&self) -> &Weights {
        &self.op.weights
    }

    /// The kernel that runs for this many columns.
    pub fn kernel(&self, columns: usize) -> Kernel {
        self.op.buckets.serving(columns).kernel
    }

    fn bind_all(
        &self,
        x: View<'_>,
        outputs: &[(&Matmul, View<'_>)],
        columns: usize,
        batches: [usize; 2],
    ) -> Result<Call> {
        let (context, length) = (self.weights().context(), self.weights().descriptor().row_length());
        let count = checked_count("the number of columns", &[batches[0], batches[1], columns])?;
        let mut targets = Vec::new();
        for (Matmul { op, gates }, y) in outputs {
            let shape = op.weights.descriptor();
            context.ensure_owns("an op", op.weights.context())?;
            ensure_at_most("the number of columns (see `max_columns`)", columns, op.max_columns)?;
            ensure_equal("the row length of an op that shares x", shape.row_length(), length)?;
            ensure_equal(
                "the input's bytes a number, for an op that shares x,",
                op.input.size(),
                self.op.input.size(),
            )?;
            // Consecutive batches that share a matrix are one batch of more columns.
            let [outer_repeat, inner_repeat] = repeats(shape, batches)?;
            let merged = if shape.matrices() > 1 { columns.saturating_mul(inner_repeat) } else { count as usize };
            let batches = Batches {
                columns: merged as u32,
                inner_matrices: shape.batch_shape()[1] as u32,
                outer_repeat: outer_repeat as u32,
            };
            let y = y.output("y", count, op.output_length(), op.epilogue.output.number.size())?;
            let gates = KeptView::gates(gates.as_ref(), count, op.gates_per_column)?;
            targets.push(Target { op, bucket: op.buckets.serving(merged), y, gates, batches });
        }
        let x = x.input("x", count, length as u32, self.op.input.size())?;
        bind(context, x, None, &targets)
    }
}

/// How many batches share a matrix, along the outer and the inner axis.
fn repeats(weights: &Descriptor, batches: [usize; 2]) -> Result<[usize; 2]> {
    let [outer, inner] = weights.batch_shape();
    ensure_multiple("the outer number of batches", batches[0], outer)?;
    ensure_multiple("the inner number of batches", batches[1], inner)?;
    Ok([batches[0] / outer.max(1), batches[1] / inner.max(1)])
}
