//! The IQ3 formats against ggml and against their formulas.

use lutquant_iq3::{Iq3S, Iq3Xxs};
use lutquant_testkit::{Codebook, Group, Sweep, assert_matches_ggml, format_checks};

format_checks! { iq3_xxs: Iq3Xxs, iq3_s: Iq3S }

#[test]
fn references_match_ggml() {
    assert_matches_ggml::<Iq3Xxs>();
    assert_matches_ggml::<Iq3S>();
}

#[test]
fn iq3_xxs_follows_its_formula() {
    let text = include_str!("../codebooks/iq3_xxs.txt");
    let codebook =
        Codebook { text, entries: 256, width: 4, values: &[4, 12, 20, 28, 36, 44, 52, 62], sum: 25592 }.read();
    // A sign pattern covers two entries. Each of the two runs through the whole codebook.
    let index = |group: Group, half: usize| [group.code, 255 - group.code][half];
    Sweep { group_weights: 8, codes: 256, sign_patterns: 128, sub_scales: 16, ..Sweep::NIBBLES }.check::<Iq3Xxs>(
        |fields, g, group| {
            fields.half(0, group.scale);
            fields.item(2, 16, g, index(group, 0) | index(group, 1) << 8);
            fields.item(66 + 4 * (g / 4), 7, g % 4, group.signs);
            fields.bits(66 + 4 * (g / 4), 28, 4, group.sub_scale);
        },
        |group, k| {
            let scale = group.scale.value * (f64::from(group.sub_scale) + 0.5) * 0.5;
            scale * f64::from(codebook[index(group, k / 4) as usize][k % 4]) * group.parity_sign(k)
        },
    );
}

#[test]
fn iq3_s_follows_its_formula() {
    let text = include_str!("../codebooks/iq3_s.txt");
    let codebook = Codebook { text, entries: 512, width: 4, values: &[1, 3, 5, 7, 9, 11, 13, 15], sum: 12748 }.read();
    Sweep { group_weights: 4, codes: 512, sign_patterns: 16, sub_scales: 16, ..Sweep::NIBBLES }.check::<Iq3S>(
        |fields, quad, group| {
            fields.half(0, group.scale);
            fields.item(2, 8, quad, group.code);
            fields.item(66, 1, quad, group.code >> 8);
            fields.item(74, 4, quad, group.signs);
            fields.item(106, 4, quad / 8, group.sub_scale);
        },
        |group, k| {
            let scale = group.scale.value * f64::from(2 * group.sub_scale + 1);
            scale * f64::from(codebook[group.code as usize][k]) * group.sign(k)
        },
    );
}
