//! Dequantize and get_rows.

mod decoding;
mod refusals;
mod shapes;

use lutquant::{Context, FloatType, Matrix, reference};

use crate::common::Wait;
use crate::harness::guarded::Columns;
use crate::harness::rows::assert_equal;

pub const OUTPUTS: [FloatType; 3] = [FloatType::F32, FloatType::F16, FloatType::Bf16];

/// All of `matrix` as the GPU decodes it.
fn dequantized(gpu: &Context, matrix: &Matrix<'_>, output: FloatType) -> Vec<f32> {
    let shape = matrix.descriptor();
    let op = gpu.dequantize(&gpu.upload(matrix).wait()).output_type(output).prepare().wait();
    let y = Columns::output(shape.matrices() * shape.rows(), shape.row_length(), output).place(gpu).wait();
    gpu.submit(&op.bind(y.view()).unwrap()).wait();
    y.read().wait()
}

/// Checks all of `matrix` against the CPU reference.
#[track_caller]
fn check_all(gpu: &Context, matrix: &Matrix<'_>, output: FloatType) {
    let shape = matrix.descriptor();
    let expected = reference::dequantize(matrix, 0..shape.matrices() * shape.rows()).unwrap();
    assert_equal(&dequantized(gpu, matrix, output), &expected, output, shape.format());
}
