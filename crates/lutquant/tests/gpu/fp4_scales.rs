//! The FP4 formats' least and greatest scales, which a shader compiler flushes if it regroups a kernel's factors.

use std::iter::repeat_n;

use lutquant::Format;

use crate::common::{Device, Wait, sample};
use crate::harness::matmul::Case;

#[test]
fn every_e8m0_scale_with_every_code() {
    // Row 16 e + c has the scale byte e, and the code c for its first weight. The rest are zeros.
    let block = |row: usize| [(row / 16) as u8, (row % 16) as u8].into_iter().chain(repeat_n(0, 15));
    let weight = |row: usize| {
        let magnitude = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0][row % 8] * 2f64.powi(row as i32 / 16 - 127);
        (if row % 16 < 8 { magnitude } else { -magnitude }) as f32
    };
    assert!((weight(7) - 3.526e-38).abs() < 1e-41);
    for n in [1, 4, 16, 65] {
        let case = Case::matmul(Format::Mxfp4, &[4096, 32], n).blocks((0..4096).flat_map(block).collect());
        let case = case.x(repeat_n(1.0, 32 * n)).giving((0..n).flat_map(|_| (0..4096).map(weight)));
        case.check_variants(Device::Full.shared()).wait();
    }
}

#[test]
fn subnormal_e4m3_scales() {
    // Row r has codes of 1 under scale r, and zeros elsewhere.
    let codes = |row| (0..32).map(move |byte| if byte / 8 == row { 0x22 } else { 0 });
    let blocks: Vec<u8> = (0..4).flat_map(|row| [0x38, 0x40, 0x01, 0x7E].into_iter().chain(codes(row))).collect();
    for n in sample(&[1, 65], &[8, 16]) {
        let case = Case::matmul(Format::Nvfp4, &[4, 64], n).blocks(blocks.clone()).x(repeat_n(1.0 / 16.0, 64 * n));
        case.giving([1.0, 2.0, 1.0 / 512.0, 448.0].repeat(n)).check_variants(Device::Full.shared()).wait();
    }
}
