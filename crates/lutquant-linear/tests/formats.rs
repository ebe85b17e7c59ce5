//! The linear and float formats against ggml and against their formulas.

use lutquant_block::Block;
use lutquant_block::decoder::Repack;
use lutquant_linear::{
    Bf16, F16, F32, Q1_0, Q2_0, Q2K, Q3K, Q4_0, Q4_1, Q4K, Q5_0, Q5_1, Q5K, Q6K, Q8_0, Tq1_0, Tq2_0,
};
use lutquant_testkit::checks::{largest_growth, with_scale};
use lutquant_testkit::{
    EDGE_SCALES, Fields, Group, Sweep, assert_matches_ggml, for_all, format_checks, identical, random_blocks,
    weights_of,
};

format_checks! {
    q2_k: Q2K, q3_k: Q3K, q4_k: Q4K, q5_k: Q5K, q6_k: Q6K,
    q4_0: Q4_0, q4_1: Q4_1, q5_0: Q5_0, q5_1: Q5_1, q8_0: Q8_0,
    q1_0: Q1_0, q2_0: Q2_0, tq1_0: Tq1_0, tq2_0: Tq2_0,
    float16: F16, bfloat16: Bf16, float32: F32,
}

#[test]
fn references_match_ggml() {
    assert_matches_ggml::<Q2K>();
    assert_matches_ggml::<Q3K>();
    assert_matches_ggml::<Q4K>();
    assert_matches_ggml::<Q5K>();
    assert_matches_ggml::<Q6K>();
    assert_matches_ggml::<Q4_0>();
    assert_matches_ggml::<Q4_1>();
    assert_matches_ggml::<Q5_0>();
    assert_matches_ggml::<Q5_1>();
    assert_matches_ggml::<Q8_0>();
    assert_matches_ggml::<Q1_0>();
    assert_matches_ggml::<Q2_0>();
    assert_matches_ggml::<Tq1_0>();
    assert_matches_ggml::<Tq2_0>();
}

#[test]
fn the_formats_with_one_scale_first_follow_their_formulas() {
    fn check<B: Repack>(codes: u32, integer: fn(u32) -> f64, write_code: fn(&mut Fields, usize, u32)) {
        Sweep { codes, ..Sweep::NIBBLES }.check::<B>(
            |fields, i, group| {
                fields.half(0, group.scale);
                write_code(fields, i, group.code);
            },
            |group, _| group.scale.value * integer(group.code),
        );
    }
    check::<Q1_0>(2, |code| 2.0 * f64::from(code) - 1.0, |fields, i, code| fields.item(2, 1, i, code));
    check::<Q2_0>(4, |code| f64::from(code) - 1.0, |fields, i, code| fields.item(2, 2, i, code));
    check::<Q4_0>(16, |code| f64::from(code) - 8.0, |fields, i, code| fields.split_nibble(2, 16, i, code));
    check::<Q5_0>(32, |code| f64::from(code) - 16.0, |fields, i, code| write_five_bits(fields, 2, i, code));
    check::<Q8_0>(256, |code| f64::from(code as i8), |fields, i, code| fields.item(2, 8, i, code));
}

#[test]
fn q4_1_and_q5_1_follow_their_formulas() {
    fn check<B: Repack>(codes: u32, write_code: fn(&mut Fields, usize, u32)) {
        for &offset in EDGE_SCALES {
            Sweep { codes, ..Sweep::NIBBLES }.check::<B>(
                |fields, i, group| {
                    fields.half(0, group.scale);
                    fields.half(2, offset);
                    write_code(fields, i, group.code);
                },
                |group, _| group.scale.value * f64::from(group.code) + offset.value,
            );
        }
    }
    check::<Q4_1>(16, |fields, i, code| fields.split_nibble(4, 16, i, code));
    check::<Q5_1>(32, |fields, i, code| write_five_bits(fields, 4, i, code));
}

#[test]
fn tq2_0_follows_its_formula() {
    Sweep { codes: 4, ..Sweep::NIBBLES }.check::<Tq2_0>(
        |fields, i, group| {
            write_bit_pair(fields, 0, i, group.code);
            fields.half(64, group.scale);
        },
        |group, _| group.scale.value * (f64::from(group.code) - 1.0),
    );
}

/// Also the 13 values of a byte that no quantizer writes.
#[test]
fn tq1_0_follows_its_formula_for_every_value_of_every_byte() {
    // Each run of bytes: where it starts, its length, its first weight and its trits.
    let runs = [(0, 32, 0, 5), (32, 16, 160, 5), (48, 4, 240, 4)];
    for (&scale, turn) in EDGE_SCALES.iter().flat_map(|scale| (0..256).map(move |turn| (scale, turn))) {
        let (mut fields, byte_at) = (Fields::of::<Tq1_0>(), |offset: usize| (turn + 37 * offset as u32) % 256);
        (0..52).for_each(|offset| fields.item(0, 8, offset, byte_at(offset)));
        fields.half(52, scale);
        for (start, length, first, trits) in runs {
            for (place, digit) in (0..length).flat_map(|place| (0..trits).map(move |digit| (place, digit))) {
                let trit = byte_at(start + place) * 3u32.pow(digit + 1) / 256 % 3;
                let weight = fields.block::<Tq1_0>().weight(first + digit as usize * length + place);
                assert!(identical(weight, (scale.value * (f64::from(trit) - 1.0)) as f32), "byte {start} + {place}");
            }
        }
    }
}

#[test]
fn q2_k_follows_its_formula() {
    check_with_minima::<Q2K>(4, 16, 16, 80, |fields, i, code, [sub_scale, minimum]| {
        fields.item(0, 8, i / 16, sub_scale | minimum << 4);
        write_bit_pair(fields, 16, i, code);
    });
}

#[test]
fn q3_k_follows_its_formula() {
    Sweep { codes: 8, sub_scales: 64, sub_scale_weights: 16, ..Sweep::NIBBLES }.check::<Q3K>(
        |fields, i, group| {
            fields.bits(i % 32, i / 32, 1, group.code >> 2);
            write_bit_pair(fields, 32, i, group.code);
            fields.split_nibble(96, 8, i / 16, group.sub_scale);
            fields.item(104 + i / 16 % 4, 2, i / 64, group.sub_scale >> 4);
            fields.half(108, group.scale);
        },
        |group, _| group.scale.value * (f64::from(group.sub_scale) - 32.0) * (f64::from(group.code) - 4.0),
    );
}

#[test]
fn q4_k_follows_its_formula() {
    check_with_minima::<Q4K>(16, 64, 32, 0, |fields, i, code, details| {
        write_six_bit_details(fields, i / 32, details);
        fields.split_nibble(16 + 32 * (i / 64), 32, i % 64, code);
    });
}

#[test]
fn q5_k_follows_its_formula() {
    check_with_minima::<Q5K>(32, 64, 32, 0, |fields, i, code, details| {
        write_six_bit_details(fields, i / 32, details);
        fields.bits(16 + i % 32, i / 32, 1, code >> 4);
        fields.split_nibble(48 + 32 * (i / 64), 32, i % 64, code);
    });
}

#[test]
fn q6_k_follows_its_formula() {
    Sweep { codes: 64, sub_scales: 256, sub_scale_weights: 16, ..Sweep::NIBBLES }.check::<Q6K>(
        |fields, i, group| {
            fields.split_nibble(64 * (i / 128), 64, i % 128, group.code);
            write_bit_pair(fields, 128, i, group.code >> 4);
            fields.item(192, 8, i / 16, group.sub_scale);
            fields.half(208, group.scale);
        },
        |group, _| group.scale.value * f64::from(group.sub_scale as i8) * (f64::from(group.code) - 32.0),
    );
}

#[test]
fn every_16_bit_float_is_widened_exactly_and_bounded() {
    fn check<B: Repack>(mantissa_bits: u32) {
        let (one, top) = (1 << mantissa_bits, 0x7FFF >> mantissa_bits);
        for bits in 0..=0xFFFFu32 {
            let (exponent, fraction) = ((bits & 0x7FFF) / one, f64::from(bits % one) / f64::from(one));
            let power = 2f64.powi(exponent.max(1) as i32 - top as i32 / 2);
            let magnitude = match exponent {
                0 => fraction * power,
                _ if exponent < top => (1.0 + fraction) * power,
                _ if fraction == 0.0 => f64::INFINITY,
                _ => f64::NAN,
            } as f32;
            let block: B = bytemuck::pod_read_unaligned(&bits.to_le_bytes()[..2]);
            let expected = if bits < 0x8000 { magnitude } else { -magnitude };
            assert!(identical(block.weight(0), expected), "{} {bits:#06X}", B::NAME);
            assert!(exponent == top || magnitude <= block.bound(), "{} {bits:#06X}", B::NAME);
        }
    }
    check::<F16>(10);
    check::<Bf16>(7);
}

#[test]
fn floats_have_ggmls_ids_and_byte_order() {
    assert_eq!([F32::GGML_ID, F16::GGML_ID, Bf16::GGML_ID], [0, 1, 30]);
    assert_eq!(F32([0x01, 0x00, 0xC0, 0xBF]).weight(0), -1.5 - f32::EPSILON);
}

#[test]
fn a_float_row_is_padded_with_zeros() {
    let mut expected = [0; 16];
    expected[..2].copy_from_slice(&[0x3F80_3F80, 0x0000_3F80]);
    assert_eq!(Bf16::repack(&[Bf16([0x80, 0x3F]); 35], 1), expected);
}

#[test]
fn set_scale_centres_random_weights_on_zero() {
    fn check<B: Repack>() {
        for_all(2, random_blocks::<B>(65536 / B::WEIGHTS), |bytes| {
            let weights = weights_of(&with_scale::<B>(&bytes, 0.01));
            let (sum, magnitudes) = (weights.iter().sum::<f32>(), weights.iter().map(|w| w.abs()).sum::<f32>());
            assert!(sum.abs() < 0.1 * magnitudes, "{}: {sum} of {magnitudes}", B::NAME);
        });
    }
    check::<Q4_1>();
    check::<Q5_1>();
    check::<Q2K>();
    check::<Q4K>();
    check::<Q5K>();
    check::<F16>();
}

/// Kernels for these are bound by memory, so every added byte is added time.
#[test]
fn k_formats_grow_by_four_percent_at_most() {
    assert!(largest_growth::<Q2K>() <= 1.04);
    assert!(largest_growth::<Q3K>() <= 1.04);
    assert!(largest_growth::<Q4K>() <= 1.04);
    assert!(largest_growth::<Q5K>() <= 1.04);
    assert!(largest_growth::<Q6K>() <= 1.04);
}

/// Sweeps every pair of a sub-scale and a minimum, each of which has `levels` values. The two f16 are at `scales_at`.
fn check_with_minima<B: Repack>(
    codes: u32,
    levels: u32,
    sub_scale_weights: usize,
    scales_at: usize,
    write: impl Fn(&mut Fields, usize, u32, [u32; 2]),
) {
    let details = |group: Group| [group.sub_scale % levels, group.sub_scale / levels];
    for &minimum_scale in &EDGE_SCALES[..2] {
        Sweep { codes, sub_scales: levels * levels, sub_scale_weights, ..Sweep::NIBBLES }.check::<B>(
            |fields, i, group| {
                fields.half(scales_at, group.scale);
                fields.half(scales_at + 2, minimum_scale);
                write(fields, i, group.code, details(group));
            },
            |group, _| {
                let [sub_scale, minimum] = details(group).map(f64::from);
                group.scale.value * sub_scale * f64::from(group.code) - minimum_scale.value * minimum
            },
        );
    }
}

fn write_five_bits(fields: &mut Fields, offset: usize, i: usize, code: u32) {
    fields.item(offset, 1, i, code >> 4);
    fields.split_nibble(offset + 4, 16, i, code);
}

fn write_bit_pair(fields: &mut Fields, offset: usize, i: usize, pair: u32) {
    fields.item(offset + 32 * (i / 128) + i % 32, 2, i / 32 % 4, pair);
}

fn write_six_bit_details(fields: &mut Fields, s: usize, [sub_scale, minimum]: [u32; 2]) {
    if s < 4 {
        fields.bits(4 + s, 0, 6, sub_scale);
        fields.bits(8 + s, 0, 6, minimum);
    } else {
        fields.bits(8 + s, 0, 8, sub_scale & 15 | minimum << 4);
        fields.bits(s, 6, 2, sub_scale >> 4);
        fields.bits(4 + s, 6, 2, minimum >> 4);
    }
}
