//! Dequantize and get_rows on the CPU.

use std::ops::Range;

use crate::AsMatrix;
use crate::error::{Result, ensure_at_most, ensure_multiple};
use crate::reference::zeros;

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
    ensure_multiple("the number of ids", ids.len(), shape.matrices())?;
    let mut values = zeros(&[ids.len(), shape.row_length()])?;
    for (slot, (&id, values)) in ids.iter().zip(values.chunks_mut(shape.row_length().max(1))).enumerate() {
        if let Some(id) = usize::try_from(id).ok().filter(|&id| id < shape.rows()) {
            let row = slot / (ids.len() / shape.matrices()) * shape.rows() + id;
            values.copy_from_slice(&dequantize(&matrix, row..row + 1)?);
        }
    }
    Ok(values)
}
