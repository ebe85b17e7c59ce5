//! Decodes rows by their ids, on either processor. An id out of range gives zeros.

use anyhow::Result;
use lutquant::{Matrix, reference};

pub fn reference(matrix: &Matrix<'_>, ids: &[i32]) -> Result<Vec<f32>> {
    let shape = matrix.descriptor();
    let mut values = Vec::new();
    for &id in ids {
        match usize::try_from(id).ok().filter(|&row| row < shape.matrices() * shape.rows()) {
            Some(row) => values.extend(reference::dequantize(matrix, row..row + 1)?),
            None => values.resize(values.len() + shape.row_length(), 0.0),
        }
    }
    Ok(values)
}
