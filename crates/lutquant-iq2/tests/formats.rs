//! The IQ2 formats against ggml and against their formulas.

use lutquant_block::decoder::Repack;
use lutquant_iq2::{Iq2S, Iq2Xs, Iq2Xxs};
use lutquant_testkit::{Codebook, EDGE_SCALES, Fields, Group, Sweep, assert_matches_ggml, format_checks};

format_checks! { iq2_xxs: Iq2Xxs, iq2_xs: Iq2Xs, iq2_s: Iq2S }

#[test]
fn references_match_ggml() {
    assert_matches_ggml::<Iq2Xxs>();
    assert_matches_ggml::<Iq2Xs>();
    assert_matches_ggml::<Iq2S>();
}

#[test]
fn iq2_xxs_follows_its_formula() {
    let codebook = codebook(include_str!("../codebooks/iq2_xxs.txt"), 256, 38611);
    check::<Iq2Xxs>(codebook, 7, 32, |fields, g, group| {
        fields.item(2 + 8 * (g / 4), 8, g % 4, group.code);
        fields.item(6 + 8 * (g / 4), 7, g % 4, group.signs);
        fields.bits(6 + 8 * (g / 4), 28, 4, group.sub_scale);
    });
}

#[test]
fn iq2_xs_follows_its_formula() {
    let codebook = codebook(include_str!("../codebooks/iq2_xs.txt"), 512, 81582);
    check::<Iq2Xs>(codebook, 7, 16, |fields, g, group| {
        fields.item(2, 16, g, group.code | group.signs << 9);
        fields.item(66, 4, g / 2, group.sub_scale);
    });
}

#[test]
fn iq2_s_follows_its_formula() {
    let codebook = codebook(include_str!("../codebooks/iq2_s.txt"), 1024, 167_589);
    check::<Iq2S>(codebook, 8, 16, |fields, g, group| {
        fields.item(2, 8, g, group.code);
        fields.item(34, 8, g, group.signs);
        fields.item(66, 2, g, group.code >> 8);
        fields.item(74, 4, g / 2, group.sub_scale);
    });
}

fn codebook(text: &'static str, entries: u32, sum: i32) -> Codebook {
    Codebook { text, entries, width: 8, values: &[8, 25, 43], sum }
}

fn check<B: Repack>(
    codebook: Codebook,
    sign_bits: u32,
    sub_scale_weights: usize,
    write: impl Fn(&mut Fields, usize, Group),
) {
    let entries = codebook.read();
    let sign = if sign_bits == 7 { Group::parity_sign } else { Group::sign };
    // All scales times all entries would take too long, and the two do not interact.
    for (codes, scales) in [(codebook.entries, &EDGE_SCALES[..1]), (4, EDGE_SCALES)] {
        Sweep { group_weights: 8, codes, sign_patterns: 1 << sign_bits, sub_scales: 16, sub_scale_weights, scales }
            .check::<B>(
                |fields, g, group| {
                    fields.half(0, group.scale);
                    write(fields, g, group);
                },
                |group, k| {
                    let scale = group.scale.value * (f64::from(group.sub_scale) + 0.5) * 0.25;
                    scale * f64::from(entries[group.code as usize][k]) * sign(&group, k)
                },
            );
    }
}
