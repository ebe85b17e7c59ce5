//! Compares a tensor on the GPU with the CPU reference, on some of its rows.

use std::ops::Range;

use anyhow::Result;
use lutquant::check::{self, Column, Comparison};
use lutquant::files::LocatedTensor;
use lutquant::{Context, Descriptor, Matrix, Weights, reference, wgpu};

use crate::model::Model;

/// An excerpt has at most this many weights, or one row.
const EXCERPT_WEIGHTS: usize = 1 << 17;
const EXCERPT_ROWS: usize = 32;

/// Consecutive rows of one matrix, kept on the host.
pub struct Excerpt {
    matrix: usize,
    rows: Range<usize>,
    scale: f32,
    pub blocks: Vec<u8>,
}

impl Excerpt {
    /// Rows from the start, the middle and the end of a tensor that is not empty.
    pub async fn read_all(model: &Model, tensor: &LocatedTensor<'_>, shape: &Descriptor) -> Result<Vec<Self>> {
        let count = (EXCERPT_WEIGHTS / shape.row_length()).clamp(1, EXCERPT_ROWS).min(shape.rows());
        let last = [shape.matrices() - 1, shape.rows() - count];
        let mut starts = vec![[0, 0], last.map(|last| last / 2), last];
        starts.dedup();
        let mut excerpts = Vec::new();
        for [matrix, start] in starts {
            let first = (matrix * shape.rows() + start) as u64;
            let blocks = model.read(tensor.rows(first..first + count as u64)?).await?;
            let scale = tensor.scales().get(matrix).or(tensor.scales().first()).copied().unwrap_or(1.0);
            excerpts.push(Self { matrix, rows: start..start + count, scale, blocks });
        }
        Ok(excerpts)
    }

    /// Among the rows of all matrices.
    fn first_row(&self, shape: &Descriptor) -> usize {
        self.matrix * shape.rows() + self.rows.start
    }

    fn on_cpu(&self, shape: &Descriptor) -> Result<Matrix<'_>> {
        let matrix = Matrix::new(shape.format(), &[self.rows.len(), shape.row_length()], &self.blocks)?;
        Ok(matrix.with_scales(&[self.scale])?)
    }
}

/// Checks that the excerpts decode exactly.
pub async fn decoding(gpu: &Context, weights: &Weights, excerpts: &[Excerpt]) -> Result<()> {
    let (shape, op) = (weights.descriptor(), gpu.dequantize(weights).prepare().await?);
    for excerpt in excerpts {
        let expected = reference::dequantize(&excerpt.on_cpu(shape)?, 0..excerpt.rows.len())?;
        let first = excerpt.first_row(shape);
        let y = unwritten(gpu, expected.len()).await?;
        gpu.submit(&op.bind_rows(&y, first..first + excerpt.rows.len())?).await?;
        check::decoded(&gpu.read(&y).await?, &expected, first, shape.row_length())?;
    }
    Ok(())
}

/// Checks a mat-vec, and returns its error. Several matrices are taken for experts.
pub async fn mat_vec(gpu: &Context, weights: &Weights, excerpts: &[Excerpt]) -> Result<f64> {
    let shape = weights.descriptor();
    let (values, mut comparison) = (check::activations(1, shape.row_length(), 1), Comparison::default());
    let x = gpu.create_buffer(&values).await?;
    for of_one_matrix in excerpts.chunk_by(|a, b| a.matrix == b.matrix) {
        let y = gpu.create_zeroed_buffer(4 * shape.rows() as u64).await?;
        let (call, kernel) = if shape.matrices() > 1 {
            let id = gpu.create_buffer(&[of_one_matrix[0].matrix as u32]).await?;
            let op = gpu.experts(weights, 1).prepare().await?;
            (op.bind(&x, &id, &y, 1)?, op.kernel(1))
        } else {
            let op = gpu.matmul(weights).prepare().await?;
            (op.bind(&x, &y, 1)?, op.kernel(1))
        };
        gpu.submit(&call).await?;
        for excerpt in of_one_matrix {
            let y = gpu.read(y.slice(4 * excerpt.rows.start as u64..4 * excerpt.rows.end as u64)).await?;
            let column = Column { x: &values, y: &y };
            comparison.add(kernel, &excerpt.on_cpu(shape)?, 0..y.len(), excerpt.first_row(shape), &[column])?;
        }
    }
    comparison.verdict()?;
    Ok(comparison.error())
}

/// A buffer of NaN, in which a missing write shows.
pub async fn unwritten(gpu: &Context, count: usize) -> Result<wgpu::Buffer> {
    Ok(gpu.create_buffer(&vec![f32::NAN; count]).await?)
}
