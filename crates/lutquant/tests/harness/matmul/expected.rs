//! The right outputs of a matmul, each with how far a kernel may be from it.
//!
//! A mean error suits large outputs only: where a few sums cancel, it is large for any kernel. So each output has a
//! bound of its own, a small multiple of the rounding unit times Σ|w·x|.

use std::fmt::Display;

use lutquant::{AsMatrix, Format, Gate, Kernel, Matrix, Precision, reference};

const F32_UNIT: f64 = 1.0 / (1 << 24) as f64;
const F16_UNIT: f64 = 1.0 / (1 << 11) as f64;

/// What a kernel converts its operands to before it multiplies them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperandType {
    F32,
    /// The activations are quantized, with a scale for each 32.
    Int8,
    F16,
}

impl OperandType {
    pub fn of(kernel: Kernel) -> Self {
        match kernel.name() {
            name if name.starts_with("cooperative") => Self::F16,
            name if name.starts_with("int8") => Self::Int8,
            _ => Self::F32,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Expected(Vec<Output>);

#[derive(Clone, Copy, Debug)]
struct Output {
    value: f64,
    /// For each [`OperandType`].
    bounds: [f64; 3],
}

impl Output {
    fn exactly(value: f64) -> Self {
        Self { value, bounds: [0.0; 3] }
    }

    fn times(self, factor: f64) -> Self {
        let value = self.value * factor;
        Self { value, bounds: self.bounds.map(|bound| bound * factor.abs() + F32_UNIT * value.abs()) }
    }

    /// This as the up of `gate`.
    fn under(self, kind: Gate, gate: Self) -> Self {
        let (g, up) = (gate.value, self.value);
        // The gate's factor is `linear * sigmoid(argument)`, and is nowhere steeper than `slope`.
        let (linear, argument, slope, up) = match kind {
            Gate::SwiGlu => (g, g, 1.1, up),
            Gate::SwiGluGptOss => (g.min(7.0), 1.702 * g.min(7.0), 1.1, up.clamp(-7.0, 7.0) + 1.0),
            Gate::GeGlu => (g, (8.0 / std::f64::consts::PI).sqrt() * (g + 0.044715 * g.powi(3)), 1.13, up),
            _ => (1.0, g, 0.25, up),
        };
        let factor = linear / (1.0 + (-argument).exp());
        // WGSL lets the error of `exp` grow by 2 ULP for each unit of its argument, and GPUs may flush its result.
        let rounding = (32.0 + 8.0 * argument.min(0.0).abs()) * F32_UNIT * (factor * up).abs()
            + f64::from(f32::MIN_POSITIVE) * (1.0 + (linear * up).abs());
        let bounds = std::array::from_fn(|kind| {
            slope * gate.bounds[kind] * (up.abs() + self.bounds[kind]) + factor.abs() * self.bounds[kind] + rounding
        });
        Self { value: factor * up, bounds }
    }
}

impl Expected {
    /// Of each matrix times its own `n` columns of `x`.
    pub fn matmul(weights: &impl AsMatrix, x: &[f32], n: usize) -> Self {
        Self::sums(weights, x, |matrix, x| reference::matmul(matrix, x, n).unwrap())
    }

    /// `matmul` is the CPU reference of the op, which also sums the magnitudes that the bounds need.
    pub(super) fn sums(weights: &impl AsMatrix, x: &[f32], matmul: impl Fn(&Matrix<'_>, &[f32]) -> Vec<f32>) -> Self {
        let matrix = weights.as_matrix().unwrap();
        let shape = matrix.descriptor();
        let magnitudes = |values: &[f32]| values.iter().map(|value| value.abs()).collect::<Vec<_>>();
        let sizes = magnitudes(&reference::dequantize(&matrix, 0..shape.matrices() * shape.rows()).unwrap());
        let sizes = Matrix::new(Format::F32, shape.shape(), bytemuck::cast_slice(&sizes)).unwrap();
        let x_sizes = magnitudes(x);
        let chunks = x_sizes.chunks(shape.row_length().max(1)).flat_map(|column| column.chunks(32));
        // Quantizing moves an activation by at most half of 1/127 of the largest in its chunk.
        let quantizing: Vec<f32> =
            chunks.flat_map(|chunk| vec![chunk.iter().copied().fold(0.0, f32::max) / 254.0; chunk.len()]).collect();

        let all = matmul(&matrix, x).into_iter().zip(matmul(&sizes, &x_sizes)).zip(matmul(&sizes, &quantizing));
        let output = |((value, size), int8_error): ((f32, f32), f32)| {
            // GPUs may flush subnormal results.
            let summing = 16.0 * F32_UNIT * f64::from(size) + f64::from(f32::MIN_POSITIVE);
            let operands = [0.0, int8_error.into(), 4.0 * F16_UNIT * f64::from(size)];
            Output { value: value.into(), bounds: operands.map(|error| error + summing) }
        };
        Self(all.map(output).collect())
    }

    /// Adds a bias or a residual.
    pub fn plus(self, terms: &[f32]) -> Self {
        assert_eq!(terms.len(), self.0.len());
        let add = |(Output { value, bounds }, &term): (Output, &f32)| {
            let rounding = 2.0 * F32_UNIT * (value.abs() + f64::from(term.abs()));
            Output { value: value + f64::from(term), bounds: bounds.map(|bound| bound + rounding) }
        };
        Self(self.0.into_iter().zip(terms).map(add).collect())
    }

    /// Allows for the rounding of the gains' products, of the mean and of its root: half as much again as the sums'.
    pub fn after_a_norm(mut self) -> Self {
        for Output { bounds, .. } in &mut self.0 {
            *bounds = bounds.map(|bound| bound + bounds[OperandType::F32 as usize] / 2.0);
        }
        self
    }

    pub fn gated(self, gate: Gate) -> Self {
        Self(self.0.chunks(2).map(|pair| pair[1].under(gate, pair[0])).collect())
    }

    pub fn gated_against(self, gate: Gate, gates: &[f32]) -> Self {
        let gate_of = |index: usize| Output::exactly(gates[index * gates.len() / self.0.len()].into());
        Self(self.0.iter().enumerate().map(|(index, up)| up.under(gate, gate_of(index))).collect())
    }

    /// `is_kept` has an entry for each column.
    pub fn zeros_unless(self, is_kept: &[bool]) -> Self {
        let kept = |(index, &output)| {
            if is_kept[index * is_kept.len() / self.0.len()] { output } else { Output::exactly(0.0) }
        };
        Self(self.0.iter().enumerate().map(kept).collect())
    }

    /// Sums each token's columns, times their `weights`. A weight of NaN leaves its column out.
    pub fn summed(self, weights: &[f32], tokens: usize) -> Self {
        let (slots, length) = (weights.len() / tokens.max(1), self.0.len() / weights.len().max(1));
        let sum_at = |index: usize| {
            let mut sum = Output::exactly(0.0);
            for slot in (index / length * slots..).take(slots).filter(|&slot| !weights[slot].is_nan()) {
                let term = self.0[slot * length + index % length].times(weights[slot].into());
                let rounding = slots as f64 * F32_UNIT * term.value.abs();
                sum.value += term.value;
                sum.bounds = std::array::from_fn(|kind| sum.bounds[kind] + term.bounds[kind] + rounding);
            }
            sum
        };
        Self((0..tokens * length).map(sum_at).collect())
    }

    pub fn times(self, factor: f32) -> Self {
        Self(self.0.iter().map(|output| output.times(factor.into())).collect())
    }

    /// Allows for one rounding to the nearest f16.
    pub fn stored_as_f16(mut self) -> Self {
        let smallest_normal = 1.0 / 16384.0;
        for Output { value, bounds } in &mut self.0 {
            *bounds = bounds.map(|bound| bound + F16_UNIT * (value.abs() + bound).max(smallest_normal));
        }
        self
    }

    pub fn values(&self) -> Vec<f32> {
        self.0.iter().map(|output| output.value as f32).collect()
    }

    /// Outputs whose right value is not finite may hold anything.
    #[track_caller]
    pub fn assert_met_by(&self, actual: &[f32], operands: OperandType, what: impl Display) {
        assert_eq!(actual.len(), self.0.len(), "{what}");
        for (index, (&actual, Output { value, bounds })) in actual.iter().zip(&self.0).enumerate() {
            let bound = bounds[operands as usize];
            assert!(
                (f64::from(actual) - value).abs() <= bound || !value.is_finite(),
                "output {index} is {actual:e}, not {value:e} ± {bound:.1e}: {what}"
            );
        }
    }

    /// Holds many outputs together to the NMSE that `precision` promises. Returns their NMSE.
    #[track_caller]
    pub fn assert_mean_error(&self, actual: &[f32], precision: Precision, what: impl Display) -> f64 {
        let nmse = reference::nmse(actual, &self.values());
        let bound = if precision == Precision::Exact { 1e-10 } else { 2e-4 };
        assert!(nmse <= bound, "the NMSE is {nmse:e} at {precision:?}: {what}");
        nmse
    }
}
