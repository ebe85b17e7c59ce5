//! The ops on the CPU, written for plainness: what the kernels are tested against.
//!
//! Decoding is bit for bit ggml's. Products are summed in f64 and rounded once.

use std::ops::Range;

use half::{bf16, f16};

use crate::device::for_each_in_parallel;
use crate::error::{Result, checked_count, ensure_at_most, ensure_equal};
pub use crate::ssm::reference::{SsmOutput, ssm_conv, ssm_scan};
use crate::{AsMatrix, FloatType, Matrix};

/// The weights of `rows`, which count through all matrices, times their scale.
pub fn dequantize(weights: &impl AsMatrix, rows: Range<usize>) -> Result<Vec<f32>> {
    let matrix = weights.as_matrix()?;
    let shape = matrix.descriptor();
    ensure_at_most("the end of the rows", rows.end, shape.total_rows())?;
    ensure_at_most("the start of the rows", rows.start, rows.end)?;
    let mut values = zeros(&[rows.len(), shape.row_length()])?;
    for (row, values) in rows.zip(values.chunks_mut(shape.row_length().max(1))) {
        (shape.format().spec().dequantize)(&matrix.blocks(row..row + 1)?, values);
        if shape.has_scales() {
            values.iter_mut().for_each(|value| *value *= shape.scale_of(row));
        }
    }
    Ok(values)
}

/// The rows that `ids` name, and zeros for an id out of range. Each matrix has as many of the ids.
/// See [`GetRows::bind`](crate::GetRows::bind).
pub fn get_rows(weights: &impl AsMatrix, ids: &[i32]) -> Result<Vec<f32>> {
    let matrix = weights.as_matrix()?;
    let shape = matrix.descriptor();
    crate::error::ensure_multiple("the number of ids", ids.len(), shape.matrices())?;
    let mut values = zeros(&[ids.len(), shape.row_length()])?;
    for (slot, (&id, values)) in ids.iter().zip(values.chunks_mut(shape.row_length().max(1))).enumerate() {
        if let Some(id) = usize::try_from(id).ok().filter(|&id| id < shape.rows()) {
            let row = slot / (ids.len() / shape.matrices()) * shape.rows() + id;
            values.copy_from_slice(&dequantize(&matrix, row..row + 1)?);
        }
    }
    Ok(values)
}

/// The first `count` elements of plain packed E2M1. See [`ConvertE2m1`](crate::ConvertE2m1).
#[cfg(feature = "fp4")]
pub fn convert_e2m1(packed: &[u8], count: usize) -> Result<Vec<f32>> {
    ensure_at_most("the number of E2M1 elements", count, 2 * packed.len() as u64)?;
    let mut values = zeros(&[count])?;
    values.iter_mut().enumerate().for_each(|(index, value)| *value = lutquant_fp4::e2m1_value(packed, index));
    Ok(values)
}

/// The product of each matrix with its own `columns` columns of `x`. See [`Matmul::bind`](crate::Matmul::bind).
pub fn matmul(weights: &impl AsMatrix, x: &[f32], columns: usize) -> Result<Vec<f32>> {
    let batches = weights.as_matrix()?.descriptor().batch_shape();
    matmul_batched(weights, x, columns, batches)
}

/// See [`Matmul::bind_batched`](crate::Matmul::bind_batched).
pub fn matmul_batched(weights: &impl AsMatrix, x: &[f32], columns: usize, batches: [usize; 2]) -> Result<Vec<f32>> {
    let matrix = weights.as_matrix()?;
    let [outer_repeat, inner_repeat] = crate::product::repeats(matrix.descriptor(), batches)?;
    let count = checked_count("the number of columns", &[batches[0], batches[1], columns])? as usize;
    let matrix_of = |batch: usize| {
        batch / batches[1] / outer_repeat * matrix.descriptor().batch_shape()[1] + batch % batches[1] / inner_repeat
    };
    products(&matrix, x, count, (0..count).map(|column| (matrix_of(column / columns), column)))
}

/// The product of each slot's expert with its input, and zeros for an id out of range. `x` has a column for every
/// `slots_per_input` ids. See [`Experts::bind`](crate::Experts::bind).
pub fn experts(weights: &impl AsMatrix, x: &[f32], ids: &[i32], slots_per_input: usize) -> Result<Vec<f32>> {
    crate::error::ensure_multiple("the number of ids", ids.len(), slots_per_input)?;
    let pairs = ids.iter().enumerate().map(|(slot, &id)| (id as u32 as usize, slot / slots_per_input));
    products(&weights.as_matrix()?, x, ids.len() / slots_per_input.max(1), pairs)
}

/// One output column for each of `pairs`: the number of a matrix, and of a column of `x`.
fn products(
    matrix: &Matrix<'_>,
    x: &[f32],
    inputs: usize,
    pairs: impl ExactSizeIterator<Item = (usize, usize)>,
) -> Result<Vec<f32>> {
    let shape = matrix.descriptor();
    let (rows, length) = (shape.rows(), shape.row_length());
    ensure_equal("the length of x", x.len(), inputs as u64 * length as u64)?;
    let mut y = zeros(&[pairs.len(), rows])?;
    if y.is_empty() {
        return Ok(y);
    }
    let mut users = std::collections::BTreeMap::<usize, Vec<(usize, &[f32])>>::new();
    for (output, (index, input)) in pairs.enumerate().filter(|(_, (index, _))| *index < shape.matrices()) {
        users.entry(index).or_default().push((output, &x[input * length..][..length]));
    }
    for (index, users) in users {
        let mut sums: Vec<Result<Vec<f32>>> = vec![Ok(Vec::new()); rows];
        let inputs = || users.iter().map(|&(_, input)| input);
        for_each_in_parallel((index * rows..).zip(&mut sums).collect(), |(row, sums)| {
            *sums = row_sums(matrix, row, inputs())
        });
        for (row, sums) in sums.into_iter().enumerate() {
            users.iter().zip(sums?).for_each(|(&(output, _), sum)| y[output * rows + row] = sum);
        }
    }
    Ok(y)
}

fn row_sums<'x>(matrix: &Matrix<'_>, row: usize, inputs: impl Iterator<Item = &'x [f32]>) -> Result<Vec<f32>> {
    let shape = matrix.descriptor();
    let mut weights = vec![0.0; shape.row_length()];
    (shape.format().spec().dequantize)(&matrix.blocks(row..row + 1)?, &mut weights);
    let dot = |input: &[f32]| weights.iter().zip(input).map(|(&w, &x)| f64::from(w) * f64::from(x)).sum::<f64>();
    Ok(inputs.map(|input| (dot(input) * f64::from(shape.scale_of(row))) as f32).collect())
}

/// What is left of `values` in the type `to`, which rounds to nearest even.
pub fn round(values: &[f32], to: FloatType) -> Vec<f32> {
    let round = |&value: &f32| match to {
        FloatType::F32 => value,
        FloatType::F16 => f16::from_f32(value).to_f32(),
        FloatType::Bf16 => bf16::from_f32(value).to_f32(),
    };
    values.iter().map(round).collect()
}

/// The numbers of type `from` in `bytes`, as an op wrote them. Bytes after the last whole number are ignored.
pub fn widen(bytes: &[u8], from: FloatType) -> Vec<f32> {
    match from {
        FloatType::F32 => bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect(),
        FloatType::F16 => bytes.as_chunks().0.iter().map(|&bytes| f16::from_le_bytes(bytes).to_f32()).collect(),
        FloatType::Bf16 => bytes.as_chunks().0.iter().map(|&bytes| bf16::from_le_bytes(bytes).to_f32()).collect(),
    }
}

/// The normalised mean squared error Σ(y − r)² / Σr² of `actual` against `expected`. It is 0 where they are equal, and
/// infinite where their lengths differ or it is not a number, so that no bound lets those through.
pub fn nmse(actual: &[f32], expected: &[f32]) -> f64 {
    let error: f64 = actual.iter().zip(expected).map(|(&y, &r)| (f64::from(y) - f64::from(r)).powi(2)).sum();
    let ratio = if error == 0.0 { 0.0 } else { error / expected.iter().map(|&r| f64::from(r).powi(2)).sum::<f64>() };
    if actual.len() == expected.len() && !ratio.is_nan() { ratio } else { f64::INFINITY }
}

pub(crate) fn zeros(shape: &[usize]) -> Result<Vec<f32>> {
    let count = shape.iter().fold(1u64, |count, &size| count.saturating_mul(size as u64));
    let mut values = Vec::new();
    let too_large =
        crate::Error::TooLarge { what: "the number of results", actual: count, limit: isize::MAX as u64 / 4 };
    let count =
        usize::try_from(count).ok().filter(|&count| values.try_reserve_exact(count).is_ok()).ok_or(too_large)?;
    values.resize(count, 0.0);
    Ok(values)
}
