//! Compares a tensor on the GPU with the CPU reference, on some of its rows.

use std::ops::Range;

use anyhow::{Result, ensure};
use lutquant::files::LocatedTensor;
use lutquant::synthetic::Random;
use lutquant::{Context, Descriptor, Matrix, Precision, Weights, reference, wgpu};

use crate::model::Model;

/// An excerpt has at most this many weights, or one row.
const EXCERPT_WEIGHTS: usize = 1 << 17;
const EXCERPT_ROWS: usize = 32;
/// With fewer outputs, one sum that cancels could decide the error.
const LEAST_OUTPUTS: usize = 64;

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
        let is_finite = expected.iter().all(|weight| weight.is_finite());
        ensure!(is_finite, "the CPU decodes NaN or infinity: the file may be damaged");
        let first = excerpt.matrix * shape.rows() + excerpt.rows.start;
        let y = unwritten(gpu, expected.len()).await?;
        gpu.submit(&op.bind_rows(&y, first..first + excerpt.rows.len())?).await?;
        ensure_equal(&gpu.read(&y).await?, &expected)?;
    }
    Ok(())
}

/// Checks a mat-vec, and returns its error. Several matrices are taken for experts.
pub async fn mat_vec(gpu: &Context, weights: &Weights, excerpts: &[Excerpt]) -> Result<f64> {
    let shape = weights.descriptor();
    let mut random = Random(1);
    let (mut actual, mut expected) = (Vec::new(), Vec::new());
    let y = gpu.create_zeroed_buffer(4 * shape.rows() as u64).await?;
    while actual.len() < LEAST_OUTPUTS {
        for of_one_matrix in excerpts.chunk_by(|a, b| a.matrix == b.matrix) {
            let values = random.values(shape.row_length());
            let x = gpu.create_buffer(&values).await?;
            let call = if shape.matrices() > 1 {
                let id = gpu.create_buffer(&[of_one_matrix[0].matrix as u32]).await?;
                gpu.experts(weights, 1).prepare().await?.bind(&x, &id, &y, 1)?
            } else {
                gpu.matmul(weights).prepare().await?.bind(&x, &y, 1)?
            };
            gpu.submit(&call).await?;
            for excerpt in of_one_matrix {
                actual.extend(
                    gpu.read::<f32>(y.slice(4 * excerpt.rows.start as u64..4 * excerpt.rows.end as u64)).await?,
                );
                expected.extend(reference::matmul(&excerpt.on_cpu(shape)?, &values, 1)?);
            }
        }
    }
    ensure_close(&actual, &expected, bound(Precision::Fast))
}

/// A buffer of NaN, in which a missing write shows.
pub async fn unwritten(gpu: &Context, count: usize) -> Result<wgpu::Buffer> {
    Ok(gpu.create_buffer(&vec![f32::NAN; count]).await?)
}

/// The error that the library promises to stay within.
pub fn bound(precision: Precision) -> f64 {
    if precision == Precision::Exact { 1e-10 } else { 2e-4 }
}

/// Returns the normalised mean squared error, if it is within `bound`.
pub fn ensure_close(actual: &[f32], expected: &[f32], bound: f64) -> Result<f64> {
    let error = reference::nmse(actual, expected);
    ensure!(error <= bound, "the error is {error:.1e}, above {bound:.0e}");
    Ok(error)
}

/// A GPU may flush a subnormal to zero.
pub fn ensure_equal(actual: &[f32], expected: &[f32]) -> Result<()> {
    ensure!(actual.len() == expected.len(), "there are {} values, not {}", actual.len(), expected.len());
    for (index, (&actual, &expected)) in actual.iter().zip(expected).enumerate() {
        let is_right = actual == expected || actual == 0.0 && expected.is_subnormal();
        ensure!(is_right, "value {index} is {actual:e}, where the CPU gives {expected:e}");
    }
    Ok(())
}
