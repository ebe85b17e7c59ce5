//! The IQ4 formats against ggml and against their formulas.

use lutquant_block::{Block, Half};
use lutquant_iq4::{Iq4Nl, Iq4Xs};
use lutquant_testkit::{Group, Sweep, assert_matches_ggml, format_checks};

format_checks! { iq4_nl: Iq4Nl, iq4_xs: Iq4Xs }

fn level(group: Group) -> f64 {
    [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113][group.code as usize].into()
}

#[test]
fn references_match_ggml() {
    assert_matches_ggml::<Iq4Nl>();
    assert_matches_ggml::<Iq4Xs>();
}

#[test]
fn iq4_nl_follows_its_formula() {
    Sweep::NIBBLES.check::<Iq4Nl>(
        |fields, i, group| {
            fields.half(0, group.scale);
            fields.split_nibble(2, 16, i, group.code);
        },
        |group, _| group.scale.value * level(group),
    );
}

#[test]
fn iq4_xs_follows_its_formula() {
    Sweep { sub_scales: 64, ..Sweep::NIBBLES }.check::<Iq4Xs>(
        |fields, i, group| {
            fields.half(0, group.scale);
            fields.item(2, 2, i / 32, group.sub_scale >> 4);
            fields.item(4, 4, i / 32, group.sub_scale);
            fields.split_nibble(8 + 16 * (i / 32), 16, i % 32, group.code);
        },
        |group, _| group.scale.value * (f64::from(group.sub_scale) - 32.0) * level(group),
    );
}

#[test]
fn weights_are_not_limited_to_the_range_of_f16() {
    let largest_weight = |scale| Iq4Nl { scale, codes: [0xFF; 16] }.weight(0);
    assert_eq!(largest_weight(Half::from_f32(1024.0)), 115_712.0);
    assert!((largest_weight(Half::from_bits(1)) - 6.7353e-6).abs() < 1e-10);
}
