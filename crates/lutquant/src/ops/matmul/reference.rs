//! Matmuls on the CPU, summed in f64.

use crate::device::for_each_in_parallel;
use crate::error::{Result, checked_count, ensure_equal, ensure_multiple};
use crate::reference::zeros;
use crate::{AsMatrix, Matrix};

/// The product of each matrix with its own `columns` columns of `x`. See [`Matmul::bind`](crate::Matmul::bind).
pub fn matmul(weights: &impl AsMatrix, x: &[f32], columns: usize) -> Result<Vec<f32>> {
    let batches = weights.as_matrix()?.descriptor().batch_shape();
    matmul_batched(weights, x, columns, batches)
}

/// See [`Matmul::bind_batched`](crate::Matmul::bind_batched).
pub fn matmul_batched(weights: &impl AsMatrix, x: &[f32], columns: usize, batches: [usize; 2]) -> Result<Vec<f32>> {
    let matrix = weights.as_matrix()?;
    let [outer_repeat, inner_repeat] = super::repeats(matrix.descriptor(), batches)?;
    let count = checked_count("the number of columns", &[batches[0], batches[1], columns])? as usize;
    let matrix_of = |batch: usize| {
        batch / batches[1] / outer_repeat * matrix.descriptor().batch_shape()[1] + batch % batches[1] / inner_repeat
    };
    multiply(&matrix, x, count, (0..count).map(|column| (matrix_of(column / columns), column)))
}

/// The product of each slot's expert with its input, and zeros for an id out of range. `x` has a column for every
/// `slots_per_input` ids. See [`Experts::bind`](crate::Experts::bind).
pub fn experts(weights: &impl AsMatrix, x: &[f32], ids: &[i32], slots_per_input: usize) -> Result<Vec<f32>> {
    ensure_multiple("the number of ids", ids.len(), slots_per_input)?;
    let pairs = ids.iter().enumerate().map(|(slot, &id)| (id as u32 as usize, slot / slots_per_input));
    multiply(&weights.as_matrix()?, x, ids.len() / slots_per_input.max(1), pairs)
}

/// One output column for each of `pairs`: the number of a matrix, and of a column of `x`.
fn multiply(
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
