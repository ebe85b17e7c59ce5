//! The FP4 formats against ggml and against the Open Compute Project's numbers.

use lutquant_block::Block;
use lutquant_block::decoder::Repack;
use lutquant_fp4::{Mxfp4, Nvfp4, e2m1_value};
use lutquant_testkit::{Fields, assert_matches_ggml, format_checks};

format_checks! { mxfp4: Mxfp4, nvfp4: Nvfp4 }

const MAGNITUDES: [f32; 8] = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];

#[test]
fn references_match_ggml() {
    assert_matches_ggml::<Mxfp4>();
    assert_matches_ggml::<Nvfp4>();
}

#[test]
fn mxfp4_follows_its_formula() {
    check_every_scale_and_code::<Mxfp4>(
        32,
        |byte| 2f64.powi(byte as i32 - 127),
        |fields, i, byte, code| {
            fields.item(0, 8, 0, byte);
            fields.split_nibble(1, 16, i, code);
        },
    );
}

#[test]
fn nvfp4_follows_its_formula() {
    let scale = |byte: u32| match (byte / 8 % 16, f64::from(byte % 8)) {
        _ if byte == 0x7F => 0.0,
        (0, mantissa) => mantissa / 512.0,
        (exponent, mantissa) => (1.0 + mantissa / 8.0) * 2f64.powi(exponent as i32 - 7),
    };
    check_every_scale_and_code::<Nvfp4>(16, scale, |fields, i, byte, code| {
        fields.item(0, 8, i / 16, byte);
        fields.split_nibble(4 + 8 * (i / 16), 8, i % 16, code);
    });
}

#[test]
fn e8m0_has_no_zero_and_no_nan() {
    let weight = |exponent, code: u8| Mxfp4 { exponent, codes: [code; 16] }.weight(0);
    assert_eq!([weight(0, 2), weight(1, 2)], [f32::MIN_POSITIVE / 2.0, f32::MIN_POSITIVE]);
    assert!(weight(0, 7).is_normal() && (weight(0, 7) / 3.526e-38 - 1.0).abs() < 1e-3);

    assert_eq!([0, 8].map(|code| weight(255, code).to_bits()), [0, 0]);
    assert_eq!([1, 9].map(|code| weight(255, code)), [2f32.powi(127), -2f32.powi(127)]);
    assert_eq!([2, 10].map(|code| weight(255, code)), [f32::INFINITY, f32::NEG_INFINITY]);

    let first_overflow = |exponent| (0..8).find(|&code| weight(exponent, code).is_infinite());
    assert_eq!([252, 253, 254].map(first_overflow), [None, Some(6), Some(4)]);
}

#[test]
fn odd_e4m3_bytes_decode_as_in_ggml() {
    let weights = |scales, code: u8| [0, 16, 32, 48].map(|i| Nvfp4 { scales, codes: [[code; 8]; 4] }.weight(i));
    assert_eq!(weights([0x38, 0x40, 0x01, 0x7E], 2), [1.0, 2.0, 1.0 / 512.0, 448.0]);
    assert_eq!(weights([0xB8, 0x81, 0xFE, 0xFF], 2), [1.0, 1.0 / 512.0, 448.0, 480.0]);
    for code in 0..16 {
        let zero = if code < 9 { 0 } else { 0x8000_0000 };
        assert_eq!(weights([0x00, 0x7F, 0x80, 0x7F], code).map(f32::to_bits), [zero; 4], "code {code}");
    }
}

#[test]
fn plain_e2m1_is_in_pair_order_and_keeps_negative_zero() {
    const BF16_BITS: [u32; 8] = [0x0000, 0x3F00, 0x3F80, 0x3FC0, 0x4000, 0x4040, 0x4080, 0x40C0];
    let expected = |code: u8| BF16_BITS[usize::from(code % 8)] << 16 | u32::from(code / 8) << 31;
    let packed: Vec<u8> = (0..=255).collect();
    for (at, &byte) in packed.iter().enumerate() {
        let pair = [2 * at, 2 * at + 1].map(|index| e2m1_value(&packed, index).to_bits());
        assert_eq!(pair, [expected(byte % 16), expected(byte / 16)], "byte {byte:#04X}");
    }
    assert_eq!(std::array::from_fn(|index| e2m1_value(&[0x10, 0x32, 0x54, 0x76], index)), MAGNITUDES);
}

/// Gives every weight of a block each of the 256 scale bytes with each of the 16 codes, unlike its neighbours'.
fn check_every_scale_and_code<B: Repack>(
    scale_weights: usize,
    scale: impl Fn(u32) -> f64,
    write: impl Fn(&mut Fields, usize, u32, u32),
) {
    for turn in 0..256 * 16 {
        let byte = |i: usize| (turn / 16 + 67 * (i / scale_weights) as u32) % 256;
        let code = |i: usize| (turn + (i + i / 16) as u32) % 16;
        let mut fields = Fields::of::<B>();
        (0..B::WEIGHTS).for_each(|i| write(&mut fields, i, byte(i), code(i)));
        let block = fields.block::<B>();
        for i in 0..B::WEIGHTS {
            let magnitude = f64::from(MAGNITUDES[code(i) as usize % 8]);
            let expected = (scale(byte(i)) * if code(i) > 8 { -magnitude } else { magnitude }) as f32;
            assert_eq!(block.weight(i).to_bits(), expected.to_bits(), "scale {:#04X}, code {}", byte(i), code(i));
            assert!(expected.abs() <= block.bound(), "scale {:#04X}, code {}", byte(i), code(i));
        }
    }
}
