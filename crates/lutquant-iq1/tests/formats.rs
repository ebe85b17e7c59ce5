//! The IQ1 formats against ggml and against their formulas.

use lutquant_iq1::{Iq1M, Iq1S};
use lutquant_testkit::{Codebook, Sweep, assert_matches_ggml, format_checks};

format_checks! { iq1_s: Iq1S, iq1_m: Iq1M }

const CODEBOOK: Codebook =
    Codebook { text: include_str!("../codebooks/iq1.txt"), entries: 2048, width: 8, values: &[-1, 0, 1], sum: -15 };

#[test]
fn references_match_ggml() {
    assert_matches_ggml::<Iq1S>();
    assert_matches_ggml::<Iq1M>();
}

#[test]
fn iq1_s_follows_its_formula() {
    let codebook = CODEBOOK.read();
    // The sign of the shift belongs to 32 weights, so it is swept as a fourth bit of their sub-scale.
    Sweep { group_weights: 8, codes: 2048, sub_scales: 16, ..Sweep::NIBBLES }.check::<Iq1S>(
        |fields, g, group| {
            fields.half(0, group.scale);
            fields.item(2, 8, g, group.code);
            fields.item(34 + 2 * (g / 4), 3, g % 4, group.code >> 8);
            fields.bits(34 + 2 * (g / 4), 12, 4, group.sub_scale);
        },
        |group, k| {
            let shift = if group.sub_scale < 8 { 0.125 } else { -0.125 };
            let value = f64::from(codebook[group.code as usize][k]) + shift;
            group.scale.value * f64::from(2 * (group.sub_scale % 8) + 1) * value
        },
    );
}

#[test]
fn iq1_m_follows_its_formula() {
    let codebook = CODEBOOK.read();
    let sweep = Sweep {
        group_weights: 8,
        codes: 2048,
        sign_patterns: 2,
        sub_scales: 8,
        sub_scale_weights: 16,
        ..Sweep::NIBBLES
    };
    sweep.check::<Iq1M>(
        |fields, g, group| {
            fields.item(0, 8, g, group.code);
            fields.item(32, 4, g, group.code >> 8 | group.signs << 3);
            fields.item(48 + 2 * (g / 8), 3, g / 2 % 4, group.sub_scale);
            fields.bits(48 + 2 * (g / 8), 12, 4, group.scale.bits >> (4 * (g / 8)));
        },
        |group, k| {
            let value = f64::from(codebook[group.code as usize][k]) + 0.125 * group.sign(0);
            group.scale.value * f64::from(2 * group.sub_scale + 1) * value
        },
    );
}
