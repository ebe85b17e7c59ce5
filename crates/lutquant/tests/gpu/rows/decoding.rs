//! The numbers: every format's WGSL decoder, scales, and rounding to 16 bits.

use lutquant::synthetic::Random;
use lutquant::{Context, FloatType, Format, Matrix, reference};
use lutquant_testkit::{Vector, vectors};

use super::{OUTPUTS, check_all, dequantized};
use crate::common::Device;
use crate::harness::rows::assert_equal;

/// Blocks in which every bit is random, scales included, but whose weights are finite.
fn finite_blocks(format: Format, weights: usize) -> Vec<u8> {
    let mut random = Random(format.ggml_id().into());
    let draws = std::iter::repeat_with(|| (0..format.block_bytes()).map(|_| random.bits() as u8).collect::<Vec<_>>());
    let mut values = vec![0.0; format.block_weights()];
    let finite = draws.filter(|block| {
        (format.spec().dequantize)(block, &mut values);
        values.iter().all(|value| value.is_finite())
    });
    finite.take(weights / format.block_weights()).flatten().collect()
}

#[test]
fn every_quantized_format_gives_ggmls_weights() {
    for &format in Format::ALL.iter().filter(|format| format.block_weights() > 1) {
        for Vector { file, blocks, expected, .. } in vectors(format.name()) {
            let matrix = Matrix::new(format, &[Vector::ROWS, Vector::COLUMNS], &blocks).unwrap();
            let found = dequantized(Device::WebGpu.shared(), &matrix, FloatType::F32);
            assert_equal(&found, &expected, FloatType::F32, (format, file));
        }
    }
}

/// There are 65536 groups of 8 weights and 2048 blocks or more. The largest table has 2048 entries, and no sign
/// pattern or sub-scale has over 256 values, so the chance that one is missed is below 1e-10.
#[test]
fn every_table_index_sign_pattern_and_sub_scale_survives_repacking() {
    let shape = [1024, Vector::COLUMNS];
    for (turn, &format) in Format::ALL.iter().enumerate() {
        let blocks = finite_blocks(format, shape[0] * shape[1]);
        let matrix = Matrix::new(format, &shape, &blocks).unwrap();
        check_all(Device::WebGpu.shared(), &matrix, FloatType::F32);
        check_all(Device::WebGpu.shared(), &matrix, OUTPUTS[1 + turn % 2]);
    }
}

/// Bytes that hold the codes 0 to 15 in their low nibbles, and in their high ones.
fn all_codes() -> impl Iterator<Item = u8> + Clone {
    (0..16).map(|code| 0x11 * code)
}

#[test]
fn every_e8m0_scale_with_every_code() {
    let blocks: Vec<u8> = (0..=u8::MAX).flat_map(|scale| [scale].into_iter().chain(all_codes())).collect();
    let matrix = Matrix::new(Format::Mxfp4, &[16, 512], &blocks).unwrap();
    let found = dequantized(Device::WebGpu.shared(), &matrix, FloatType::F32);
    assert_eq!(found[7], 6.0 * 2f64.powi(-127) as f32, "scale 0 is subnormal, but this weight is not");

    // What overflows is unspecified.
    let expected = reference::dequantize(&matrix, 0..16).unwrap();
    let (found, expected): (Vec<f32>, Vec<f32>) =
        found.into_iter().zip(expected).filter(|(_, expected)| expected.is_finite()).unzip();
    assert_eq!(found.len(), 256 * 32 - 4 * (2 + 4 + 6));
    assert_equal(&found, &expected, FloatType::F32, Format::Mxfp4);
}

#[test]
fn every_e4m3_scale_with_every_code() {
    let codes = || all_codes().map(|codes| codes ^ 0x80).take(8).cycle().take(32);
    let scales: Vec<u8> = (0..=u8::MAX).chain((0..=u8::MAX).rev()).collect();
    let blocks: Vec<u8> = scales.chunks(4).flat_map(|scales| scales.iter().copied().chain(codes())).collect();
    check_all(Device::WebGpu.shared(), &Matrix::new(Format::Nvfp4, &[16, 512], &blocks).unwrap(), FloatType::F32);
}

#[test]
fn scales_at_the_ends_of_their_ranges_give_known_weights() {
    let decode = |format: Format, scales: &[u8], codes: u8| {
        let mut block = scales.to_vec();
        block.resize(format.block_bytes(), codes);
        let row = block.repeat(512 / format.block_weights());
        dequantized(Device::WebGpu.shared(), &Matrix::new(format, &[512], &row).unwrap(), FloatType::F32)
    };
    assert_eq!(decode(Format::Iq4Nl, &[0x01, 0x00], 0xFF), [113.0 / 16_777_216.0; 512]);
    assert_eq!(decode(Format::Iq4Nl, &[0x00, 0x64], 0xFF), [115_712.0; 512]);
    let groups = [1.0, 2.0, 1.0 / 512.0, 448.0].map(|weight| [weight; 16]).concat();
    assert_eq!(decode(Format::Nvfp4, &[0x38, 0x40, 0x01, 0x7E], 0x22), groups.repeat(8));
}

#[test]
fn scales_of_tensors_experts_and_joined_rows_multiply_last() {
    let gpu = Device::WebGpu.shared();
    let ones = [[0x38; 4].as_slice(), &[0x22; 32]].concat().repeat(2 * 8);
    let quarter = Matrix::new(Format::Nvfp4, &[2, 512], &ones).unwrap().with_scales(&[0.25]).unwrap();
    assert_eq!(dequantized(gpu, &quarter, FloatType::F32), [0.25; 2 * 512]);

    // Multiplying by these scales is inexact, so another order would give other bits.
    for (format, output) in [Format::Nvfp4, Format::Iq2Xs, Format::Q4K].into_iter().zip(OUTPUTS) {
        let blocks = Random(1).blocks(format, 3 * 21 * 512, 0.01);
        let scaled = |scales: &[f32]| Matrix::new(format, &[3, 21, 512], &blocks).unwrap().with_scales(scales).unwrap();
        let (tensor, experts) = (scaled(&[1.0 / 3.0]), scaled(&[0.7, -1e-3, 31.4]));
        for matrix in [&tensor, &experts, &Matrix::gate_and_up(&tensor, &experts).unwrap()] {
            check_all(gpu, matrix, output);
            check_all(gpu, matrix, FloatType::F32);
        }
    }
}

/// Rounds numbers at and beside every tie between neighbouring values of the output type, up to overflow.
fn check_rounding(gpu: &Context, output: FloatType) {
    let all_bits: Vec<u16> = (0..0x8000).collect();
    let values = reference::widen(bytemuck::cast_slice(&all_bits), output);
    let values: Vec<f32> = values.into_iter().filter(|value| value.is_finite()).collect();
    let beside_tie = |pair: &[f32]| {
        let half_step = (pair[1] - pair[0]) / 2.0;
        let ties = [pair[1] - half_step, pair[1] + half_step];
        ties.map(|tie| [pair[1], tie.next_down(), tie, tie.next_up()]).concat()
    };
    let magnitudes = values.windows(2).flat_map(beside_tie).chain([1e9, f32::MAX]);
    let mut values: Vec<f32> = magnitudes.flat_map(|value| [value, -value]).collect();
    values.resize(values.len().next_multiple_of(512), 0.0);
    let matrix = Matrix::new(Format::F32, &[values.len() / 512, 512], bytemuck::cast_slice(&values)).unwrap();
    check_all(gpu, &matrix, output);
}

#[test]
fn sixteen_bit_outputs_round_to_nearest_even() {
    check_rounding(Device::WebGpu.shared(), FloatType::F16);
    check_rounding(Device::WebGpu.shared(), FloatType::Bf16);
}

#[test]
fn the_baseline_rounds_alike_where_the_packing_kernel_fails_to_compile() {
    let gpu = Device::WebGpu.open();
    gpu.sabotage_shaders("const PACKS_F16 = true");
    check_rounding(&gpu, FloatType::F16);
    assert_eq!(gpu.pipeline_count(), 2);
}
