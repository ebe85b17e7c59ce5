//! Decodes rows by their ids, on either processor. An id out of range gives zeros.

use anyhow::Result;
use lutquant::{Context, Dequantize, GetRows, Matrix, Weights, reference};

pub struct Decoder {
    gpu: Context,
    row_bytes: u64,
    op: Op,
}

enum Op {
    Lookup(GetRows),
    /// For several matrices, since `GetRows` would want as many ids for each.
    Ranges(Dequantize),
}

impl Decoder {
    pub async fn prepare(gpu: &Context, weights: &Weights) -> Result<Self> {
        let op = match weights.descriptor().matrices() {
            1 => Op::Lookup(gpu.get_rows(weights).prepare().await?),
            _ => Op::Ranges(gpu.dequantize(weights).prepare().await?),
        };
        Ok(Self { gpu: gpu.clone(), row_bytes: 4 * weights.descriptor().row_length() as u64, op })
    }

    /// The result must fit one buffer.
    pub async fn rows(&self, ids: &[i32]) -> Result<Vec<f32>> {
        let Self { gpu, row_bytes, op } = self;
        let y = gpu.create_zeroed_buffer(ids.len() as u64 * row_bytes).await?;
        match op {
            _ if y.size() == 0 => {}
            Op::Lookup(op) => gpu.submit(&op.bind(&gpu.create_buffer(ids).await?, &y, ids.len())?).await?,
            Op::Ranges(op) => {
                let shape = op.weights().descriptor();
                let (rows, mut offset) = (0..(shape.matrices() * shape.rows()) as i32, 0);
                for run in ids.chunk_by(|a, b| rows.contains(a) && rows.contains(b) && a + 1 == *b) {
                    if rows.contains(&run[0]) {
                        let first = run[0] as usize;
                        gpu.submit(&op.bind_rows(y.slice(offset..), first..first + run.len())?).await?;
                    }
                    offset += run.len() as u64 * row_bytes;
                }
            }
        }
        Ok(gpu.read(&y).await?)
    }
}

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
