use std::borrow::Cow;
use std::marker::PhantomData;

use super::epilogue::{Epilogue, Output};
use super::problem::BUCKETS;
use super::{Gate, Kernel, Matmul, MatmulProblem};
use crate::error::{MAX_COUNT, Result, ensure_at_most, ensure_equal, ensure_multiple};
use crate::ops::kernels_for;
use crate::{Context, Error, FloatType, Precision, Weights};

/// The options of a [`Matmul`] or of [`Experts`](crate::Experts). Each output is computed as
/// `output_scale * gate(scale * (W · norm(x)) + bias)`, and then written or added.
#[derive(Clone, Debug)]
#[must_use]
pub struct ProductBuilder<'a, Op = Matmul> {
    pub(super) options: Options<'a>,
    op: PhantomData<fn() -> Op>,
}

#[derive(Clone, Debug)]
pub(super) struct Options<'a> {
    pub context: Context,
    pub weights: Weights,
    /// For experts, how many each token uses.
    pub slots: Option<usize>,
    pub input_per_slot: bool,
    pub sums_slots: bool,
    pub max_columns: usize,
    pub tuned_for: Vec<usize>,
    pub columns_per_part: usize,
    pub precision: Precision,
    pub bias: Option<Cow<'a, [f32]>>,
    pub gate: Option<Gate>,
    /// If the gates are in a buffer, how many a column has.
    pub gates_per_column: Option<usize>,
    /// The gains and the epsilon.
    pub norm: Option<(Cow<'a, [f32]>, f32)>,
    pub output_scale: f32,
    pub accumulate: bool,
    pub input: FloatType,
    pub output: FloatType,
    pub kernel: Option<Kernel>,
}

impl<'a, Op> ProductBuilder<'a, Op> {
    pub(super) fn new(context: &Context, weights: &Weights, slots: Option<usize>) -> Self {
        let options = Options {
            context: context.clone(),
            weights: weights.clone(),
            slots,
            input_per_slot: false,
            sums_slots: false,
            max_columns: 1,
            tuned_for: Vec::new(),
            columns_per_part: usize::MAX,
            precision: Precision::default(),
            bias: None,
            gate: None,
            gates_per_column: None,
            norm: None,
            output_scale: 1.0,
            accumulate: false,
            input: FloatType::F32,
            output: FloatType::F32,
            kernel: None,
        };
        Self { options, op: PhantomData }
    }

    /// The most columns, or tokens for experts, that the op will be bound to. The default is 1.
    pub fn max_columns(mut self, columns: usize) -> Self {
        self.options.max_columns = columns;
        self
    }

    /// Compiles only the kernels for these numbers of columns, which shortens `prepare`: `&[1, 512]`, say. Smaller
    /// numbers still work, on the next larger one's kernel. It raises [`max_columns`](Self::max_columns) to the largest.
    ///
    /// Without it, every power of two has a kernel, and so has every count if `max_columns` is at most 8.
    pub fn tuned_for(mut self, columns: &[usize]) -> Self {
        self.options.tuned_for = columns.to_vec();
        self
    }

    /// Cuts calls into [parts](crate::Call::parts) of at most this many columns, or tokens. That bounds the time
    /// of each, for GPU watchdogs, and the scratch memory.
    pub fn columns_per_part(mut self, columns: usize) -> Self {
        self.options.columns_per_part = columns.max(1);
        self
    }

    /// The default is [`Precision::Fast`].
    pub fn precision(mut self, precision: Precision) -> Self {
        self.options.precision = precision;
        self
    }

    /// Multiplies by the RMS norm of each column, `gains * x / sqrt(mean(x²) + epsilon)`, in place of `x`. There are
    /// `k` gains. It takes no dispatch of its own, except with f32 kernels of more than two columns.
    pub fn rms_norm(mut self, gains: impl Into<Cow<'a, [f32]>>, epsilon: f32) -> Self {
        self.options.norm = Some((gains.into(), epsilon));
        self
    }

    /// Adds a number to each row's sum. There are `m` of them, or `m` for each matrix. With a [`gate`](Self::gate) they
    /// alternate, as the rows do.
    pub fn bias(mut self, bias: impl Into<Cow<'a, [f32]>>) -> Self {
        self.options.bias = Some(bias.into());
        self
    }

    /// Applies a gate to each pair of rows, which halves the length of the output's columns. The even row is the gate,
    /// and the odd one after it the up. [`Matrix::gate_and_up`](crate::Matrix::gate_and_up) and
    /// [`Context::gate_and_up`] put two tensors in that order.
    pub fn gate(mut self, gate: Gate) -> Self {
        (self.options.gate, self.options.gates_per_column) = (Some(gate), None);
        self
    }

    /// Applies a gate to which every row is an up, in place of [`gate`](Self::gate). The gates are f32 in another
    /// buffer: see [`Matmul::with_gates`]. Each column of the output has `gates_per_column` of them, for as many runs
    /// of its rows.
    ///
    /// With `m` gates, gate and up may differ in format. With one, [`Gate::Sigmoid`] weights a shared expert.
    pub fn gate_against(mut self, gate: Gate, gates_per_column: usize) -> Self {
        (self.options.gate, self.options.gates_per_column) = (Some(gate), Some(gates_per_column));
        self
    }

    /// Multiplies each result by `scale`, after the bias and the gate and before it is added to the output.
    pub fn output_scale(mut self, scale: f32) -> Self {
        self.options.output_scale = scale;
        self
    }

    /// Adds the result to what the output holds, as for a residual, rather than replacing it.
    pub fn accumulate(mut self, accumulate: bool) -> Self {
        self.options.accumulate = accumulate;
        self
    }

    /// The type of the activations: f32, the default, or f16.
    pub fn input_type(mut self, input: FloatType) -> Self {
        self.options.input = input;
        self
    }

    /// The type of the output: f32, the default, or f16, whose columns must start an even number apart.
    pub fn output_type(mut self, output: FloatType) -> Self {
        self.options.output = output;
        self
    }

    /// Uses `kernel` for every number of columns, with no fallback.
    pub fn kernel(mut self, kernel: Kernel) -> Self {
        self.options.kernel = Some(kernel);
        self
    }

    /// The kernels that suit the op on this device, as it is set up so far. The first needs no optional feature.
    pub fn kernels(&self) -> Vec<Kernel> {
        kernels_for(&self.options.buckets(), &self.options.context.traits())
    }
}

impl Options<'_> {
    pub fn check(&self) -> Result<()> {
        self.context.ensure_owns("the matrix", self.weights.context())?;
        if self.input == FloatType::Bf16 || self.output == FloatType::Bf16 {
            return Err(Error::Unsupported { reason: "matmuls take and give f32 or f16, not bf16".into() });
        }
        if self.sums_slots && self.slots == Some(0) {
            return Err(Error::Unsupported { reason: "a sum over no slots".into() });
        }
        let shape = self.weights.descriptor();
        if let Some((gains, _)) = &self.norm {
            ensure_equal("the number of the norm's gains", gains.len(), shape.row_length())?;
        }
        if let Some(gates) = self.gates_per_column {
            ensure_multiple("the number of rows, for the gates of a column,", shape.rows(), gates)?;
            ensure_at_most("the number of gates of a column", gates, MAX_COUNT)?;
        }
        ensure_multiple("the number of rows under a gate", shape.rows(), self.epilogue().rows_per_value())
    }

    pub fn most_columns(&self) -> usize {
        self.tuned_for.iter().copied().fold(self.max_columns, usize::max)
    }

    /// The problems that get a kernel each, after the most columns, or tokens, that each serves.
    pub fn buckets(&self) -> Vec<(usize, MatmulProblem)> {
        let (shape, most_columns) = (self.weights.descriptor(), self.most_columns());
        let (matrices, slots) = (shape.matrices().max(1) as u64, self.slots.map(|slots| slots.max(1) as u64));
        let is_plain_down = self.input_per_slot && self.norm.is_none() && self.gate.is_none();
        let may_sum_in_kernel = self.sums_slots && is_plain_down && self.weights.segments().len() == 1;
        let mut buckets = Vec::new();
        let mut served = 0;
        // Experts get n columns only on average, so a kernel for 3, say, would often need a second job.
        for n in BUCKETS.into_iter().filter(|n| n.is_power_of_two() || slots.is_none()) {
            // Tokens spread their slots over all experts.
            let max_n = slots.map_or(n.into(), |slots| u64::from(n) * matrices / slots).min(MAX_COUNT.into()) as usize;
            let max_n = if Some(&n) == BUCKETS.last() { usize::MAX } else { max_n };
            let serves = |&count: &usize| served < count.max(1) && count.max(1) <= max_n;
            // An op for prompts seldom meets those few counts, and has many kernels to compile already.
            let is_usual = self.tuned_for.is_empty() && (n.is_power_of_two() || most_columns <= 8);
            let is_wanted = is_usual || self.tuned_for.iter().any(serves) || serves(&most_columns);
            if is_wanted && served < max_n && served < most_columns.max(1) {
                // With fewer slots than experts, each slot is expected to use a matrix of its own.
                let matrices = slots.filter(|_| n == 1).unwrap_or(matrices).min(MAX_COUNT.into()) as u32;
                let (has_experts, has_norm, epilogue) = (slots.is_some(), self.norm.is_some(), self.epilogue());
                let plain = MatmulProblem::new(shape, n, self.precision);
                buckets.push((
                    max_n,
                    MatmulProblem { matrices, has_experts, has_norm, may_sum_in_kernel, epilogue, ..plain },
                ));
            }
            served = max_n;
        }
        buckets
    }

    pub fn epilogue(&self) -> Epilogue {
        let shape = self.weights.descriptor();
        Epilogue {
            has_scales: shape.has_scales(),
            has_biases: self.bias.is_some(),
            gate: self.gate,
            rows_per_gate: self.gates_per_column.map(|gates| (shape.rows() / gates.max(1)).max(1) as u32),
            summed_slots: self.slots.filter(|_| self.sums_slots).map(|slots| slots as u32),
            output: Output { has_scale: self.output_scale != 1.0, accumulate: self.accumulate, number: self.output },
        }
    }
}
