//! Dequantize and get_rows, which must equal the CPU reference with no tolerance.

mod decoding;
mod refusals;
mod shapes;

use lutquant::{Context, FloatType, Matrix, reference};

use crate::common::{Columns, Wait};

pub const OUTPUTS: [FloatType; 3] = [FloatType::F32, FloatType::F16, FloatType::Bf16];

/// All of `matrix` as the GPU decodes it.
fn dequantized(gpu: &Context, matrix: &Matrix<'_>, output: FloatType) -> Vec<f32> {
    let shape = matrix.descriptor();
    let op = gpu.dequantize(&gpu.upload(matrix).wait()).output_type(output).prepare().wait();
    let y = Columns::output(shape.matrices() * shape.rows(), shape.row_length(), output).place(gpu);
    gpu.submit(&op.bind(y.view()).unwrap()).wait();
    y.read()
}

/// Checks all of `matrix` against the CPU reference.
#[track_caller]
fn check_all(gpu: &Context, matrix: &Matrix<'_>, output: FloatType) {
    let shape = matrix.descriptor();
    let expected = reference::dequantize(matrix, 0..shape.matrices() * shape.rows()).unwrap();
    assert_equal(&dequantized(gpu, matrix, output), &expected, output, shape.format());
}

/// `found` is `exact` rounded to `output`. A zero may have either sign, and may stand for an f32 subnormal.
#[track_caller]
fn assert_equal(found: &[f32], exact: &[f32], output: FloatType, what: impl std::fmt::Debug) {
    assert_eq!(found.len(), exact.len());
    for (index, ((&found, exact), expected)) in found.iter().zip(exact).zip(reference::round(exact, output)).enumerate()
    {
        let is_right = found == expected || found == 0.0 && exact.is_subnormal();
        assert!(is_right, "{what:?} to {output:?}: number {index} is {found:e}, not {expected:e}");
    }
}
