use std::borrow::Cow;
use std::marker::PhantomData;

use super::problem::{BUCKETS, Epilogue};
use super::{Kernel, Matmul, MatmulProblem};
use crate::error::{MAX_COUNT, Result, ensure_multiple};
use crate::ops::kernels_for;
use crate::{Context, Error, FloatType, Precision, Weights};

/// The options of a [`Matmul`] or of [`Experts`](crate::Experts). Each output is computed as
/// `gate(scale * (W · x) + bias)`, and then written or added.
#[derive(Clone, Debug)]
#[must_use]
pub struct ProductBuilder<'a, Op = Matmul> {
    pub(super) options: Options<'a>,
    op: PhantomData<fn() -> Op>,
}

/// An activation that makes one output from each pair of rows: an even one, the gate, and the odd one after it, the up.
/// [`Matrix::gate_and_up`](crate::Matrix::gate_and_up) puts two tensors in that order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Gate {
    /// `gate * sigmoid(gate) * up`.
    SwiGlu,
    /// gpt-oss's variant: with `g = min(gate, 7)`, it is `g * sigmoid(1.702 * g) * (clamp(up, -7, 7) + 1)`.
    SwiGluGptOss,
}

#[derive(Clone, Debug)]
pub(super) struct Options<'a> {
    pub context: Context,
    pub weights: Weights,
    /// For experts, how many each token uses.
    pub slots: Option<usize>,
    pub input_per_slot: bool,
    pub max_columns: usize,
    pub tuned_for: Vec<usize>,
    pub columns_per_part: usize,
    pub precision: Precision,
    pub bias: Option<Cow<'a, [f32]>>,
    pub gate: Option<Gate>,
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
            max_columns: 1,
            tuned_for: Vec::new(),
            columns_per_part: usize::MAX,
            precision: Precision::default(),
            bias: None,
            gate: None,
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

    /// Adds a number to each row's sum. There are `m` of them, or `m` for each matrix. With a gate they alternate,
    /// as the rows do.
    pub fn bias(mut self, bias: impl Into<Cow<'a, [f32]>>) -> Self {
        self.options.bias = Some(bias.into());
        self
    }

    /// Applies a gate, which halves the length of the output's columns.
    pub fn gate(mut self, gate: Gate) -> Self {
        self.options.gate = Some(gate);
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
        ensure_multiple(
            "the number of rows under a gate",
            self.weights.descriptor().rows(),
            self.epilogue().rows_per_value(),
        )
    }

    pub fn most_columns(&self) -> usize {
        self.tuned_for.iter().copied().fold(self.max_columns, usize::max)
    }

    /// The problems that get a kernel each, after the most columns, or tokens, that each serves.
    pub fn buckets(&self) -> Vec<(usize, MatmulProblem)> {
        let (shape, most_columns) = (self.weights.descriptor(), self.most_columns());
        let (matrices, slots) = (shape.matrices().max(1) as u64, self.slots.map(|slots| slots.max(1) as u64));
        let mut buckets = Vec::new();
        let mut served = 0;
        for n in BUCKETS {
            // Tokens spread their slots over all experts.
            let max_n = slots.map_or(n.into(), |slots| u64::from(n) * matrices / slots).min(MAX_COUNT.into()) as usize;
            let max_n = if Some(&n) == BUCKETS.last() { usize::MAX } else { max_n };
            let serves = |&count: &usize| served < count.max(1) && count.max(1) <= max_n;
            let is_wanted = self.tuned_for.is_empty() || self.tuned_for.iter().any(serves) || serves(&most_columns);
            if is_wanted && served < max_n && served < most_columns.max(1) {
                // With fewer slots than experts, each slot is expected to use a matrix of its own.
                let matrices = slots.filter(|_| n == 1).unwrap_or(matrices).min(MAX_COUNT.into()) as u32;
                let (has_experts, epilogue) = (slots.is_some(), self.epilogue());
                let plain = MatmulProblem::new(shape, n, self.precision);
                buckets.push((max_n, MatmulProblem { matrices, has_experts, epilogue, ..plain }));
            }
            served = max_n;
        }
        buckets
    }

    pub fn epilogue(&self) -> Epilogue {
        let has_scale_and_bias = self.bias.is_some() || self.weights.descriptor().has_scales();
        Epilogue { has_scale_and_bias, gate: self.gate, accumulate: self.accumulate, output: self.output }
    }
}
