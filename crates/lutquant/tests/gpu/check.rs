//! The comparison behind `lutquant check` and the demo page: it passes healthy tensors and fails wrong kernels.

use lutquant::check::{self, Column, Comparison};
use lutquant::synthetic::Random;
use lutquant::{Context, Format, Kernel, Matrix, Weights, reference};

use crate::common::{Device, Wait, sample};

/// As many as the command uses.
const MANY_COLUMNS: usize = 67;

#[test]
fn a_thousand_healthy_tensors_with_outliers_pass() {
    let (gpu, shape) = (Device::Full.open(), [24, 256]);
    let mut beyond_a_mean_error = 0;
    for seed in 0..1000 {
        // A plain scale, a table, and offsets.
        let format = [Format::Q8_0, Format::Iq4Xs, Format::Q4K][seed as usize % 3];
        let blocks = with_outliers(format, shape, seed);
        let matrix = Matrix::new(format, &shape, &blocks).unwrap();
        let weights = gpu.upload(&matrix).wait();
        for (n, kernel) in variants(&gpu, &weights) {
            let (comparison, nmse) = compare(&gpu, &matrix, &weights, n, kernel, seed);
            assert_eq!(comparison.verdict(), Ok(()), "seed {seed}, {kernel}");
            assert!(comparison.error() <= 2e-4, "seed {seed}, {kernel}: {:e}", comparison.error());
            beyond_a_mean_error += usize::from(nmse > 2e-4);
        }
    }
    assert!(beyond_a_mean_error >= 20, "these tensors are too tame: {beyond_a_mean_error}");
}

#[test]
fn one_wrong_table_entry_fails() {
    let wrong = "fn look_up(index: u32) -> TableEntry {
        return right_look_up(select(index, 1001u, index == 1000u));
    }
    fn right_look_up(";
    assert_every_kernel_fails(Format::Iq2S, "fn look_up(", wrong);
}

#[test]
fn one_wrong_sign_fails() {
    // Only the sixth row is marked, by its scale.
    let wrong = "fn decode(words: Words, chunk: u32) -> Chunk {
        var decoded = right_decode(words, chunk);
        let first = decoded.quads[0];
        if chunk == 77u && decoded.scales.x == 0.015625 {
            decoded.quads[0] = (first & 0xFFFFFF00u) | ((0u - first) & 0xFFu);
        }
        return decoded;
    }
    fn right_decode(";
    assert_every_kernel_fails(Format::Q8_0, "fn decode(", wrong);
}

#[test]
fn one_skipped_chunk_fails() {
    let wrong = "fn decode(words: Words, chunk: u32) -> Chunk {
        var decoded = right_decode(words, chunk);
        decoded.scales *= f32(chunk != 77u || decoded.scales.x != 0.015625);
        return decoded;
    }
    fn right_decode(";
    assert_every_kernel_fails(Format::Q8_0, "fn decode(", wrong);
}

/// The rows are as long as a large model's, and the first is far larger than those with a fault.
fn assert_every_kernel_fails(format: Format, right: &'static str, wrong: &'static str) {
    let (gpu, shape) = (Device::Full.open(), [16, 14336]);
    gpu.corrupt_shaders(right, wrong);
    let mut blocks = Random(1).blocks(format, shape[0] * shape[1], 1e-3);
    let row_bytes = blocks.len() / shape[0];
    for (row, scale) in [(0, 10.0), (5, 0.015625)] {
        blocks[row * row_bytes..][..row_bytes]
            .chunks_mut(format.block_bytes())
            .for_each(|block| set_scale(format, block, scale));
    }
    let matrix = Matrix::new(format, &shape, &blocks).unwrap();
    let weights = gpu.upload(&matrix).wait();
    for (n, kernel) in variants(&gpu, &weights) {
        let verdict = compare(&gpu, &matrix, &weights, n, kernel, 1).0.verdict();
        assert!(matches!(verdict, Err(check::Fault::Output { .. })), "{kernel}: {verdict:?}");
    }
}

/// Random weights, with a large row, a large block in every row, a mean that all rows share, or several of those.
fn with_outliers(format: Format, [m, k]: [usize; 2], seed: u64) -> Vec<u8> {
    let (mut random, block_bytes) = (Random(seed), format.block_bytes());
    let scale = [3e-6, 1e-4, 1e-2][random.below(3)];
    let mut blocks = random.blocks(format, m * k, scale);
    let (row_bytes, kinds) = (blocks.len() / m, 1 + random.below(7));
    if kinds & 1 != 0 {
        let mean = random.blocks(format, k, scale);
        for row in blocks.chunks_mut(row_bytes) {
            // The bytes that keep their own values are codes in each of the formats.
            let own = 16 + random.below(block_bytes - 16);
            let kept = row[own];
            row.copy_from_slice(&mean);
            row[own] = kept;
        }
    }
    if kinds & 2 != 0 {
        let start = random.below(row_bytes / block_bytes) * block_bytes;
        blocks.chunks_mut(row_bytes).for_each(|row| set_scale(format, &mut row[start..][..block_bytes], 50.0 * scale));
    }
    if kinds & 4 != 0 {
        let (row, factor) = (random.below(m), [1e2, 1e4][random.below(2)]);
        blocks[row * row_bytes..][..row_bytes].copy_from_slice(&random.blocks(format, k, factor * scale));
    }
    blocks
}

fn set_scale(format: Format, block: &mut [u8], scale: f32) {
    (format.spec().set_scale)(block, scale);
}

/// Every kernel for one column, and for many those that round to f16, or on a GPU all.
fn variants(gpu: &Context, weights: &Weights) -> Vec<(usize, Kernel)> {
    let of = |n: usize| gpu.matmul(weights).tuned_for(&[n]).kernels().into_iter().map(move |kernel| (n, kernel));
    let (gemm, gemv): (Vec<_>, Vec<_>) =
        of(MANY_COLUMNS).partition(|(_, kernel)| kernel.name().starts_with("cooperative"));
    of(1).chain(sample(&gemm, &gemv)).collect()
}

/// Also returns the normalised mean squared error.
fn compare(
    gpu: &Context,
    matrix: &Matrix<'_>,
    weights: &Weights,
    n: usize,
    kernel: Kernel,
    seed: u64,
) -> (Comparison, f64) {
    let (m, k) = (matrix.descriptor().rows(), matrix.descriptor().row_length());
    let (x, y) = (check::activations(n, k, seed), gpu.create_zeroed_buffer(4 * (n * m) as u64).wait());
    let op = gpu.matmul(weights).max_columns(n).kernel(kernel).prepare().wait();
    gpu.submit(&op.bind(&gpu.create_buffer(&x).wait(), &y, n).unwrap()).wait();
    let y: Vec<f32> = gpu.read(&y).wait();
    let columns: Vec<_> = x.chunks(k).zip(y.chunks(m)).map(|(x, y)| Column { x, y }).collect();
    let mut comparison = Comparison::default();
    comparison.add(kernel, matrix, 0..m, 0, &columns).unwrap();
    (comparison, reference::nmse(&y, &reference::matmul(matrix, &x, n).unwrap()))
}
