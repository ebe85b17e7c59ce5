//! Matmuls on the CPU, summed in f64.

use std::f64::consts::FRAC_2_PI;

use crate::device::for_each_in_parallel;
use crate::error::{Result, checked_count, ensure_equal, ensure_multiple};
use crate::reference::{sigmoid, zeros};
use crate::{AsMatrix, Gate, Matrix};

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

/// Each of `ups` under its gate, where runs of them share one if `gates` are fewer. For a matmul with a
/// [`gate`](crate::ProductBuilder::gate), those are its even and its odd results.
pub fn gate(gate: Gate, gates: &[f32], ups: &[f32]) -> Result<Vec<f32>> {
    ensure_multiple("the number of ups", ups.len(), gates.len())?;
    let gated = |(index, &up): (usize, &f32)| {
        let (g, up) = (f64::from(gates[index / (ups.len() / gates.len())]), f64::from(up));
        match gate {
            Gate::SwiGlu => g * sigmoid(g) * up,
            Gate::SwiGluGptOss => {
                // `min` would turn a NaN into 7.
                let limited = if g > 7.0 { 7.0 } else { g };
                limited * sigmoid(1.702 * limited) * (up.clamp(-7.0, 7.0) + 1.0)
            }
            // (1 + tanh(v)) / 2 is sigmoid(2v), which does not cancel.
            Gate::GeGlu => g * sigmoid(2.0 * FRAC_2_PI.sqrt() * (g + 0.044715 * g.powi(3))) * up,
            Gate::Sigmoid => sigmoid(g) * up,
        }
    };
    Ok(ups.iter().enumerate().map(|pair| gated(pair) as f32).collect())
}

/// For each token, the sum of its `slots` columns of `results`, each times its number of `routing_weights`. See
/// [`Experts::bind_summed`](crate::Experts::bind_summed).
pub fn sum_slots(results: &[f32], routing_weights: &[f32], slots: usize) -> Result<Vec<f32>> {
    ensure_multiple("the number of routing weights", routing_weights.len(), slots)?;
    ensure_multiple("the number of results", results.len(), routing_weights.len())?;
    let length = results.len() / routing_weights.len().max(1);
    let sum_at = |index: usize| {
        let term = |slot: usize| f64::from(routing_weights[slot]) * f64::from(results[slot * length + index % length]);
        (index / length * slots..).take(slots).map(term).sum::<f64>() as f32
    };
    Ok((0..results.len() / slots.max(1)).map(sum_at).collect())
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
