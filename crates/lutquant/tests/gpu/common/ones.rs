//! Weights whose matmuls can be worked out by eye.

use lutquant::{Context, Format, Matrix, Weights};

use super::Wait;

/// IQ4_NL rows of `k` weights, where each row repeats one of `values`.
pub fn constant_rows(values: impl IntoIterator<Item = f32>, k: usize) -> Vec<u8> {
    let block = |value| [&half::f16::from_f32(value).to_le_bytes()[..], &[0x88; 16]].concat();
    values.into_iter().flat_map(|value| block(value).repeat(k / 32)).collect()
}

pub fn upload_ones(gpu: &Context, shape: &[usize]) -> Weights {
    let blocks = constant_rows([1.0], shape.iter().product());
    gpu.upload(&Matrix::new(Format::Iq4Nl, shape, &blocks).unwrap()).wait()
}

/// For results that no kernel's rounding moves by a thousandth.
#[track_caller]
pub fn assert_near(actual: &[f32], expected: &[f32]) {
    assert_close(actual, expected, 1e-3, "to a thousandth");
}

/// `tolerance` is relative to each expected value.
#[track_caller]
pub fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32, what: impl std::fmt::Debug) {
    assert_eq!(actual.len(), expected.len());
    for (index, (value, right)) in actual.iter().zip(expected).enumerate() {
        assert!((value - right).abs() <= tolerance * right.abs(), "y[{index}] is {value:e}, not {right:e}: {what:?}");
    }
}

/// Shows that a context can still upload, prepare, bind, submit and read.
#[track_caller]
pub fn assert_works(gpu: &Context) {
    assert_near(&gpu.multiply(&upload_ones(gpu, &[3, 32]), &[1.0; 32]).wait(), &[32.0; 3]);
}
