//! Streams tensors to the GPU, joins them there, and compares that with joining them on the host.

use lutquant::synthetic::Random;
use lutquant::{Context, Format, Matrix, Weights, reference};

use super::Result;
use super::matmul::{Expected, OperandType};

/// Checks the stack of all pieces, and the first two as gate and up. `rows` are those of each piece's `matrices`
/// matrices.
pub async fn check(gpu: &Context, format: Format, [matrices, k]: [usize; 2], rows: &[usize], n: usize) -> Result<()> {
    // Rows of very different sizes need their own exponents, in a kernel that rounds to f16.
    let blocks_of = |piece: usize| {
        let mut random = Random(piece as u64);
        let row = |_| {
            let scale = [1e-4, 0.01, 100.0][random.below(3)];
            random.blocks(format, k, scale)
        };
        (0..matrices * rows[piece]).flat_map(row).collect()
    };
    let (blocks, mut pieces, mut uploaded): (Vec<Vec<u8>>, _, _) =
        ((0..rows.len()).map(blocks_of).collect(), Vec::new(), Vec::new());
    for (piece, blocks) in blocks.iter().enumerate() {
        let scales = Random(9).values(if piece == 1 { matrices } else { 0 });
        pieces.push(Matrix::new(format, &[matrices, rows[piece], k], blocks)?.with_scales(&scales)?);
        let mut upload = gpu.begin_upload(pieces[piece].descriptor()).await?;
        for bytes in blocks.chunks(1001) {
            upload.write(bytes).await?;
        }
        uploaded.push(upload.finish().await?);
    }
    let (stack, gate_and_up) = (gpu.stack(&uploaded).await?, gpu.gate_and_up(&uploaded[0], &uploaded[1]).await?);
    uploaded.iter().for_each(Weights::destroy);
    assert_holds(gpu, &stack, &Matrix::stack(&pieces)?, n).await?;
    assert_holds(gpu, &gate_and_up, &Matrix::gate_and_up(&pieces[0], &pieces[1])?, n).await
}

async fn assert_holds(gpu: &Context, weights: &Weights, matrix: &Matrix<'_>, n: usize) -> Result<()> {
    let shape = matrix.descriptor();
    assert_eq!(weights.descriptor(), shape);
    let x = Random(3).values(shape.matrices() * n * shape.row_length());
    let unwritten = vec![f32::NAN; reference::matmul(matrix, &x, n)?.len()];
    let (builder, y) = (gpu.matmul(weights).tuned_for(&[n]), gpu.create_buffer(&unwritten).await?);
    let kernel = builder.kernels().pop().expect("there is a baseline");
    gpu.submit(&builder.kernel(kernel).prepare().await?.bind(&gpu.create_buffer(&x).await?, &y, n)?).await?;
    let (expected, what) = (Expected::matmul(matrix, &x, n), format!("{kernel} for {matrix:?}"));
    expected.assert_met_by(&gpu.read(&y).await?, OperandType::of(kernel), what);
    Ok(())
}
