//! The ops on the CPU, written for plainness: what the kernels are tested against.
//!
//! Decoding is bit for bit ggml's. Dot products are summed in f64 and rounded once.

use half::{bf16, f16};

use crate::FloatType;
use crate::error::{Result, ensure_at_most, zeroed};
pub use crate::ops::conv::reference::ssm_conv;
pub use crate::ops::delta_net::reference::delta_net;
#[cfg(feature = "fp4")]
pub use crate::ops::e2m1::reference::convert_e2m1;
pub use crate::ops::matmul::reference::{experts, gate, matmul, matmul_batched, sum_slots};
pub use crate::ops::norm::reference::rms_norm;
pub use crate::ops::router::reference::{Routing, router};
pub use crate::ops::rows::reference::{dequantize, get_rows};
pub use crate::ops::scan::reference::{ScanFusion, ssm_scan, ssm_scan_fused};
pub use crate::ops::sequences::reference::SsmOutput;

/// What is left of `values` in the type `to`, which rounds to nearest even.
pub fn round(values: &[f32], to: FloatType) -> Vec<f32> {
    let round = |&value: &f32| match to {
        FloatType::F32 => value,
        FloatType::F16 => f16::from_f32(value).to_f32(),
        FloatType::Bf16 => bf16::from_f32(value).to_f32(),
    };
    values.iter().map(round).collect()
}

/// The numbers of type `from` in `bytes`, as an op wrote them. Bytes after the last whole number are ignored.
pub fn widen(bytes: &[u8], from: FloatType) -> Vec<f32> {
    match from {
        FloatType::F32 => bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect(),
        FloatType::F16 => bytes.as_chunks().0.iter().map(|&bytes| f16::from_le_bytes(bytes).to_f32()).collect(),
        FloatType::Bf16 => bytes.as_chunks().0.iter().map(|&bytes| bf16::from_le_bytes(bytes).to_f32()).collect(),
    }
}

/// The normalised mean squared error Σ(y − r)² / Σr² of `actual` against `expected`. It is 0 where they are equal, and
/// infinite where their lengths differ or it is not a number, so that no bound lets those through.
pub fn nmse(actual: &[f32], expected: &[f32]) -> f64 {
    let error: f64 = actual.iter().zip(expected).map(|(&y, &r)| (f64::from(y) - f64::from(r)).powi(2)).sum();
    let ratio = if error == 0.0 { 0.0 } else { error / expected.iter().map(|&r| f64::from(r).powi(2)).sum::<f64>() };
    if actual.len() == expected.len() && !ratio.is_nan() { ratio } else { f64::INFINITY }
}

pub(crate) fn sigmoid(value: f64) -> f64 {
    1.0 / (1.0 + (-value).exp())
}

pub(crate) fn softplus(value: f64) -> f64 {
    value.max(0.0) + (-value.abs()).exp().ln_1p()
}

pub(crate) fn zeros(shape: &[usize]) -> Result<Vec<f32>> {
    let count = shape.iter().fold(1u64, |count, &size| count.saturating_mul(size as u64));
    ensure_at_most("the number of results", count, isize::MAX as u64 / 4)?;
    zeroed(count as usize, "computing on the CPU")
}
