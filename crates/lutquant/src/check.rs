//! Tells rounding from a fault, for weights of any kind: in the self-test, the `check` command and the demo page.
//!
//! A mean error cannot. Where one row is far larger than the rest, or all rows share a mean, it rests on a single sum,
//! which may happen to cancel. So each output is compared with a sum over activations that are rounded as its kernel
//! rounds them, and may differ by what the remaining rounding does to its own row.

use std::fmt;
use std::ops::Range;

use lutquant_block::decoder::{CHUNK, Values};

use crate::device::for_each_in_parallel;
use crate::error::Result;
use crate::ops::matmul::Rounding;
use crate::synthetic::Random;
use crate::{Kernel, Matrix, reference};

/// In these columns of [`activations`] most chunks are small, so that one wrong weight stands out in a long row.
/// Between them they have every chunk at full size.
const FOCUSED_COLUMNS: Range<usize> = 32..64;

/// `columns` random columns of `length` numbers, whose rounding is known whatever the device: each is exact in f16,
/// and none lies near a tie of int8. Their signs are random, which the tolerances rely on.
pub fn activations(columns: usize, length: usize, seed: u64) -> Vec<f32> {
    let (mut random, period) = (Random(seed), FOCUSED_COLUMNS.len());
    let mut x = vec![0.0; columns * length];
    for (column, values) in x.chunks_mut(length.max(1)).enumerate() {
        for (chunk, values) in values.chunks_mut(CHUNK).enumerate() {
            let is_small = FOCUSED_COLUMNS.contains(&column) && chunk % period != column % period;
            let step = 1.0 / (1 << (7 + random.below(2) + if is_small { 6 } else { 0 })) as f32;
            let largest = random.below(values.len());
            for (index, value) in values.iter_mut().enumerate() {
                let steps = (16 + random.below(111)) as f32 + (random.below(7) as f32 - 3.0) / 8.0;
                *value = step * if index == largest { 127.0 } else { steps }.copysign(random.signed());
            }
        }
    }
    x
}

/// A column as the int8 kernels see it.
pub(crate) fn rounded_to_int8(column: &[f32]) -> Vec<f32> {
    let round = |chunk: &[f32]| {
        let step = (largest(chunk) / 127.0).max(f32::MIN_POSITIVE);
        chunk.iter().map(|x| (x / step).round() * step).collect::<Vec<_>>()
    };
    column.chunks(CHUNK).flat_map(round).collect()
}

/// The first thing that was found wrong. Rows count through all matrices of a tensor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The weights are to blame, not the GPU.
    NotFinite {
        row: usize,
    },
    Weight {
        row: usize,
        index: usize,
        actual: f32,
        expected: f32,
    },
    Output {
        row: usize,
        actual: f32,
        expected: f64,
        tolerance: f64,
    },
}

/// Compares decoded rows of `length` weights, from `first_row` on. A GPU may flush a subnormal to zero.
pub fn decoded(actual: &[f32], expected: &[f32], first_row: usize, length: usize) -> Result<(), Fault> {
    assert_eq!(actual.len(), expected.len());
    for (at, (&actual, &expected)) in actual.iter().zip(expected).enumerate() {
        let (row, index) = (first_row + at / length, at % length);
        if !expected.is_finite() {
            return Err(Fault::NotFinite { row });
        } else if actual != expected && !(actual == 0.0 && expected.is_subnormal()) {
            return Err(Fault::Weight { row, index, actual, expected });
        }
    }
    Ok(())
}

/// The outputs of a matmul that have been compared so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Comparison {
    squared_errors: f64,
    squared_terms: f64,
    fault: Option<Fault>,
}

/// A column of [`activations`], and the GPU's outputs for it from the rows that are compared.
#[derive(Clone, Copy)]
pub struct Column<'a> {
    pub x: &'a [f32],
    pub y: &'a [f32],
}

impl Comparison {
    /// Compares what `kernel` made of `rows` of `matrix`. Faults number the first of them `first_row`.
    pub fn add(
        &mut self,
        kernel: Kernel,
        matrix: &Matrix<'_>,
        rows: Range<usize>,
        first_row: usize,
        columns: &[Column<'_>],
    ) -> Result<()> {
        let (shape, rounding) = (matrix.descriptor(), kernel.rounding());
        let round = |column: &Column<'_>| match rounding {
            Rounding::Int8 => rounded_to_int8(column.x),
            Rounding::None | Rounding::F16 => column.x.to_vec(),
        };
        let rounded: Vec<Vec<f32>> = columns.iter().map(round).collect();
        // Each of k additions rounds a partial sum, which is at most a few times the root of the squared terms.
        let summing = 16.0 * (shape.row_length() as f64).sqrt() * f64::from(f32::EPSILON);
        // A weight is rounded to f16 twice, and either way.
        let tolerance = summing + if rounding == Rounding::F16 { 6.0 * half::f16::EPSILON.to_f64() } else { 0.0 };
        let has_offsets = matches!(shape.format().spec().decoder.values, Values::Integers { offsets: true, .. });

        let compare_row = |index: usize| -> Result<Self> {
            let weights = reference::dequantize(matrix, rows.start + index..rows.start + index + 1)?;
            let sizes = if has_offsets { largest_of_each_chunk(&weights) } else { weights.clone() };
            let mut comparison = Self::default();
            for (column, rounded) in columns.iter().zip(&rounded) {
                let (row, actual, expected) = (first_row + index, column.y[index], sum(&weights, rounded, |term| term));
                let flushing = weights.len() as f64 * f64::from(f32::MIN_POSITIVE);
                let tolerance = tolerance * sum(&sizes, rounded, |term| term * term).sqrt() + flushing;
                let is_near = (f64::from(actual) - expected).abs() <= tolerance;
                comparison.merge(Self {
                    squared_errors: (f64::from(actual) - sum(&weights, column.x, |term| term)).powi(2),
                    squared_terms: sum(&weights, column.x, |term| term * term),
                    fault: match (expected as f32).is_finite() {
                        true => (!is_near).then_some(Fault::Output { row, actual, expected, tolerance }),
                        false => Some(Fault::NotFinite { row }),
                    },
                });
            }
            Ok(comparison)
        };
        let mut of_rows = vec![Ok(Self::default()); rows.len()];
        for_each_in_parallel(of_rows.iter_mut().enumerate().collect(), |(index, of_row)| *of_row = compare_row(index));
        of_rows.into_iter().try_for_each(|of_row| of_row.map(|of_row| self.merge(of_row)))
    }

    /// Σ(y − r)² over the sum of all (w · x)², which is what Σr² comes to on average. It includes the rounding of x.
    pub fn error(&self) -> f64 {
        let error = if self.squared_errors == 0.0 { 0.0 } else { self.squared_errors / self.squared_terms };
        if error.is_nan() { f64::INFINITY } else { error }
    }

    pub fn verdict(&self) -> Result<(), Fault> {
        self.fault.map_or(Ok(()), Err)
    }

    fn merge(&mut self, other: Self) {
        self.squared_errors += other.squared_errors;
        self.squared_terms += other.squared_terms;
        self.fault = self.fault.or(other.fault);
    }
}

fn sum(weights: &[f32], x: &[f32], of_term: impl Fn(f64) -> f64) -> f64 {
    weights.iter().zip(x).map(|(&weight, &x)| of_term(f64::from(weight) * f64::from(x))).sum()
}

/// A weight that is a sum with an offset is rounded like the offset, however small it is itself.
fn largest_of_each_chunk(weights: &[f32]) -> Vec<f32> {
    weights.chunks(CHUNK).flat_map(|chunk| std::iter::repeat_n(largest(chunk), chunk.len())).collect()
}

fn largest(values: &[f32]) -> f32 {
    values.iter().fold(0.0, |largest, value| largest.max(value.abs()))
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotFinite { row } => {
                write!(formatter, "the CPU gives NaN or infinity in row {row}: the file may be damaged")
            }
            Self::Weight { row, index, actual, expected } => {
                write!(formatter, "weight {index} of row {row} is {actual:e} on the GPU, but {expected:e} on the CPU")
            }
            Self::Output { row, actual, expected, tolerance } => write!(
                formatter,
                "row {row} gives {actual:.6e} on the GPU, but {expected:.6e} on the CPU, and rounding explains only \
                 {tolerance:.1e} of that"
            ),
        }
    }
}

impl std::error::Error for Fault {}
