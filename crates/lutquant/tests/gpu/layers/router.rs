//! The router.

use lutquant::reference;
use lutquant::synthetic::Random;
use lutquant_testkit::for_all;
use proptest::prelude::*;

use super::layouts;
use crate::common::{Device, Wait, assert_close, open_with};
use crate::harness::router::Case;

#[test]
fn the_reference_gives_the_softmax_of_the_chosen() {
    let routing = reference::router(4, 2, &[0.0, 5.0, 5.0 + 3f32.ln(), 4.0]).unwrap();
    assert_eq!(routing.ids, [2, 1]);
    assert_close(&routing.weights, &[0.75, 0.25], 1e-6, "weights");
}

#[test]
fn any_number_of_experts_and_slots_is_right() {
    let gpu = Device::WebGpu.shared();
    for_all(12, (1..=512usize, prop_oneof![1..12usize, 30..70usize]), |(experts, slots)| {
        Case::new(experts, slots.min(experts)).check(gpu, 7).wait();
    });
    for (experts, slots) in [(1, 1), (32, 4), (33, 33), (512, 10), (512, 512)] {
        Case::new(experts, slots).check(gpu, 3).wait();
    }
}

#[test]
fn any_layout_gives_the_same_on_cramped_devices() {
    let devices = [Device::Tiny.shared().clone(), open_with(|limits| limits.max_compute_workgroups_per_dimension = 2)];
    for_all(40, (0..2usize, 0..300usize, layouts()), |(device, tokens, (spacings, in_arena))| {
        Case { spacings, in_arena, ..Case::new(70, 40) }.check(&devices[device], tokens).wait();
    });
}

#[test]
fn ties_go_to_the_lower_id_and_all_else_is_ordered() {
    let (tiny, case) = (f32::from_bits(1), Case::new(70, 3));
    for (rest, special, ids) in [
        (1.0, [1.0; 3], [0, 1, 2]),
        (-1.0, [-0.0, 0.0, -0.0], [5, 40, 69]),
        (-tiny, [0.0, 2.0 * tiny, tiny], [40, 69, 5]),
        (f32::NEG_INFINITY, [-3e38, 3e38, f32::NEG_INFINITY], [40, 5, 0]),
        (-1000.0, [-150.0, 150.0, 0.0], [40, 69, 5]),
    ] {
        let mut logits = [rest; 70];
        [logits[5], logits[40], logits[69]] = special;
        assert_eq!(case.check_on(Device::Full.shared(), &logits).wait(), ids, "{special:?}");
    }
}

#[test]
fn a_nan_spoils_only_its_own_tokens_weights() {
    let mut logits = Random(1).values(4 * 70);
    (logits[70 + 33], logits[70 + 50]) = (-f32::NAN, f32::NAN);
    logits[140..210].fill(f32::NAN);
    let ids = Case::new(70, 3).check_on(Device::Full.shared(), &logits).wait();
    assert_eq!([&ids[3..5], &ids[6..9]].concat(), [33, 50, 0, 1, 2]);
}
