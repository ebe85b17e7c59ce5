//! The RMS norm as an op of its own.

use lutquant::synthetic::Random;
use lutquant::{NormGate, NormShape, View, reference};
use lutquant_testkit::for_all;
use proptest::prelude::*;
use proptest::sample::select;

use super::layouts;
use crate::common::{Device, Wait, assert_close, open_with};
use crate::harness::norm::Case;

const GATES: &[Option<NormGate>] = &[None, Some(NormGate::Before), Some(NormGate::After)];

#[test]
fn the_reference_gives_what_the_formulas_do() {
    // The groups' root mean squares, with the epsilon, are 5 and 1. The SiLU of 100 is 100.
    let (shape, x) = (NormShape::new(4, 0.5).groups(2), [7.0, 0.0, 1.0, 0.0]);
    assert_eq!(reference::rms_norm(shape, &[5.0, 1.0, 3.0, 1.0], &x, None).unwrap(), [7.0, 0.0, 3.0, 0.0]);
    assert_eq!(reference::rms_norm(shape, &[5.0, 1.0], &x, None).unwrap(), [7.0, 0.0, 5.0, 0.0]);
    let gated = |gate, x: [f32; 4]| reference::rms_norm(shape.gate(gate), &[5.0, 1.0], &x, Some(&[100.0; 4])).unwrap();
    assert_eq!(gated(NormGate::After, x), [700.0, 0.0, 500.0, 0.0]);
    assert_close(&gated(NormGate::Before, x.map(|x| x / 100.0)), &[7.0, 0.0, 5.0, 0.0], 1e-6, "before");
}

#[test]
fn any_shape_is_right() {
    let lengths = prop_oneof![1..10usize, 60..300usize, 4000..9000usize];
    for_all(
        12,
        (1..40usize, lengths, 1..4usize, select(GATES), any::<[bool; 2]>()),
        |(groups, length, columns, gate, [shares_gains, is_in_place])| {
            let plain = Case::new(groups.min(20_000 / length), length, columns);
            Case { gate, shares_gains, is_in_place, ..plain }.check(Device::WebGpu.shared()).wait();
        },
    );
}

#[test]
fn any_layout_gives_the_same_on_cramped_devices() {
    let devices = [Device::Tiny.shared().clone(), open_with(|limits| limits.max_compute_workgroups_per_dimension = 2)];
    for_all(
        60,
        (0..2usize, 0..60usize, select(GATES), any::<bool>(), layouts()),
        |(device, columns, gate, is_in_place, (spacings, in_arena))| {
            Case { gate, is_in_place, spacings, in_arena, ..Case::new(20, 70, columns) }.check(&devices[device]).wait();
        },
    );
}

#[test]
fn empty_shapes_work() {
    for (groups, length) in [(0, 0), (3, 0)] {
        assert_eq!(Case::new(groups, length, 2).check(Device::Full.shared()).wait().dispatch_count(), 0);
    }
}

#[test]
fn a_nan_spoils_only_its_own_group() {
    let mut x = Random(1).values(3 * 20 * 70);
    x[1500] = f32::NAN;
    Case::new(20, 70, 3).check_on(Device::Full.shared(), &x).wait();
}

#[test]
fn zeros_stay_zeros_without_an_epsilon_and_large_numbers_are_right() {
    let gpu = Device::Full.shared();
    let x = gpu.create_buffer(&[0.0f32, 0.0, 1e18, -1e18]).wait();
    gpu.submit(&gpu.rms_norm(NormShape::new(2, 0.0), &[1.0, 2.0]).prepare().wait().bind(&x, &x, 2).unwrap()).wait();
    assert_close(&gpu.read(&x).wait(), &[0.0, 0.0, 1.0, -2.0], 1e-6, "y");
}

#[test]
fn heads_within_wider_columns_are_normalised_in_place_by_one_dispatch() {
    let gpu = Device::WebGpu.shared();
    let qkv = gpu.create_buffer(&[9.0f32, 3.0, 3.0, -4.0, 4.0, 9.0, 5.0, -5.0, 6.0, 6.0]).wait();
    let keys = View::strided(qkv.slice(4..), 5);
    let call =
        gpu.rms_norm(NormShape::new(4, 0.0).groups(2), &[1.0, 2.0]).prepare().wait().bind(keys, keys, 2).unwrap();
    gpu.submit(&call).wait();
    assert_eq!(call.dispatch_count(), 1);
    assert_close(&gpu.read(&qkv).wait(), &[9.0, 1.0, 2.0, -1.0, 2.0, 9.0, 1.0, -2.0, 1.0, 2.0], 1e-6, "qkv");
}
