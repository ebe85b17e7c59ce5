//! Random numbers and shapes, against the f64 recurrence.

use lutquant::Precision;
use lutquant::reference::nmse;
use proptest::prelude::*;

use crate::common::{Device, Wait};
use crate::harness::ssm::{Fusion, Op, Trial};

const MAMBA2: Op = Op::Mamba2([2, 64, 128, 1]);
const MAMBA1: Op = Op::Mamba1([40, 1, 16, 1]);
/// A small shape that every kind of kernel takes.
pub const SMALL: Op = Op::Mamba2([4, 16, 20, 2]);
pub const FUSED: Op = Op::FusedScan([4, 16, 20, 2], Fusion::ALL);
pub const DELTA_NET: Op = Op::DeltaNet([2, 4, 20]);
pub const CONV: Op = Op::Conv { channels: 130, width: 4, bias: true, silu: true };

#[track_caller]
pub fn assert_accurate(trial: &Trial, device: Device) {
    let (gpu, expected) = (device.shared(), trial.reference());
    for (precision, kernel) in trial.variants(gpu) {
        let actual = trial.run(gpu, precision, kernel).wait();
        actual.assert_mean_error(&expected, trial.op);
        assert!(precision == Precision::Fast || !actual.used_f16());
    }
}

#[test]
fn hundreds_of_tokens_are_accurate_at_any_subgroup_width() {
    for op in [MAMBA2, MAMBA1] {
        assert_accurate(&Trial::new(op, 1, 300), Device::Full);
    }
}

#[test]
fn hundreds_of_tokens_are_accurate_within_webgpu_limits() {
    for op in [MAMBA2, MAMBA1, CONV, Op::Mamba2([1, 3, 1024, 1])] {
        assert_accurate(&Trial::new(op, 2, 200), Device::WebGpu);
    }
}

#[test]
fn the_bias_the_skip_term_and_the_gate_work_alone_and_together() {
    let none = Fusion::default();
    for fusion in [Fusion { dt_bias: true, ..none }, Fusion { skip: true, ..none }, Fusion { gate: true, ..none }] {
        Trial::new(Op::FusedScan([4, 16, 20, 2], fusion), 2, 9)
            .check(Device::WebGpu.shared(), Precision::Exact, None)
            .wait();
    }
    for op in [FUSED, Op::FusedScan([41, 1, 16, 1], Fusion { is_mamba1: true, gates_follow_dt: false, ..Fusion::ALL })]
    {
        assert_accurate(&Trial::new(op, 2, 70), Device::Full);
    }
}

#[test]
fn a_nan_in_a_gate_spoils_only_its_own_output() {
    let (gpu, mut trial) = (Device::Full.shared(), Trial::new(FUSED, 1, 40));
    let mut expected = trial.reference().y;
    trial.inputs[1][3 * (4 + 64) + 4 + 5] = f32::NAN;
    expected.remove(3 * 64 + 5);
    for (precision, kernel) in trial.variants(gpu) {
        let mut y = trial.run(gpu, precision, kernel).wait().y;
        assert!(y.remove(3 * 64 + 5).is_nan() && nmse(&y, &expected) <= 1e-6, "{kernel:?}");
    }
}

#[test]
fn an_error_in_a_steady_decay_does_not_add_up() {
    let mut trial = Trial::new(SMALL, 1, 500);
    trial.inputs[1].fill(0.3);
    trial.inputs[2] = vec![-1e-5, -1e-4, -1e-3, -1e-2];
    assert_accurate(&trial, Device::Full);
}

#[test]
fn a_state_that_grows_is_followed() {
    let mut trial = Trial::new(SMALL, 1, 70);
    trial.inputs[2] = vec![0.01, 0.1, 0.5, 0.0];
    assert_accurate(&trial, Device::Full);
}

#[test]
fn numbers_far_outside_the_range_of_f16_are_accurate() {
    for [x, b, c, state] in [
        [1e12, 1e9, 1e-15, 1.0],
        [1e-12, 1e-9, 1e15, 0.0],
        [0.0, 1.0, 1e7, 1e20],
        [1e6, 1e6, 1e6, 1e13],
        [1e-16, 1e-16, 1.0, 0.0],
    ] {
        let mut trial = Trial::new(SMALL, 1, 70);
        let [x_values, _, _, b_values, c_values] = &mut trial.inputs;
        for (values, factor) in [(x_values, x), (b_values, b), (c_values, c), (&mut trial.state, state)] {
            values.iter_mut().for_each(|value| *value *= factor);
        }
        assert_accurate(&trial, Device::Full);
    }
}

/// The edge of the range that docs/ssm.md states for the chunked kernel.
#[test]
fn channels_and_rows_may_be_five_hundred_times_the_rest() {
    let mut trial = Trial::new(MAMBA2, 1, 100);
    let [x, _, _, b, c] = &mut trial.inputs;
    for ((x, b), c) in x.chunks_mut(128).zip(b.chunks_mut(128)).zip(c.chunks_mut(128)) {
        (b[3], c[3], b[70], c[70], x[0]) = (b[3] * 500.0, c[3] / 500.0, b[70] / 500.0, c[70] * 500.0, x[0] * 500.0);
    }
    // The large row would hide the errors of the others.
    let other_rows = |y: &[f32]| y.chunks(128).flat_map(|token| &token[1..]).copied().collect::<Vec<_>>();
    let (gpu, expected) = (Device::Full.shared(), trial.reference());
    for (precision, kernel) in trial.variants(gpu) {
        let actual = trial.run(gpu, precision, kernel).wait();
        actual.assert_mean_error(&expected, trial.op);
        let error = nmse(&other_rows(&actual.y), &other_rows(&expected.y));
        assert!(error <= 1e-5, "{error:e} from {kernel:?}");
    }
}

#[test]
fn a_token_can_wipe_a_state_of_any_size() {
    for size in [1e32, 1e37] {
        let mut trial = Trial::new(SMALL, 1, 70);
        trial.state.iter_mut().for_each(|value| *value *= size);
        trial.inputs[1][..4].fill(1e9);
        trial.inputs[0][..64].fill(0.0);
        assert_accurate(&trial, Device::Full);
    }
}

#[test]
fn one_token_that_wipes_the_state_spoils_no_later_decay() {
    let mut trial = Trial::new(SMALL, 1, 30);
    trial.inputs[1][..4].fill(1e9);
    trial.inputs[0][..64].fill(0.0);
    assert_accurate(&trial, Device::Full);
}

#[test]
fn a_nan_spoils_no_other_row_or_sequence() {
    let (gpu, mut trial) = (Device::Full.shared(), Trial::new(SMALL, 2, 40));
    let expected = trial.reference().y;
    trial.inputs[0][3 * 64 + 5] = f32::NAN;
    let elsewhere = |y: &[f32]| Vec::from_iter((0..y.len()).filter(|i| i % 64 != 5 || i / 64 >= 40).map(|i| y[i]));
    for (precision, kernel) in trial.variants(gpu) {
        let y = trial.run(gpu, precision, kernel).wait().y;
        assert!(nmse(&elsewhere(&y), &elsewhere(&expected)) <= 1e-6 && y[39 * 64 + 5].is_nan(), "{kernel:?}");
    }
}

#[test]
fn carried_state_gives_what_one_call_does() {
    let gpu = Device::Full.shared();
    let of_scan: &[usize] = &[0, 1, 3, 4];
    for (op, per_token) in [(SMALL, of_scan), (MAMBA1, of_scan), (CONV, &[0]), (DELTA_NET, &[0, 1, 2, 3, 4])] {
        let whole = Trial::new(op, 1, 300);
        let [mut first, mut second] = [129, 171].map(|tokens| Trial { tokens, ..whole.clone() });
        for &input in per_token {
            second.inputs[input] = first.inputs[input].split_off(whole.inputs[input].len() / 300 * 129);
        }
        for (precision, kernel) in whole.variants(gpu) {
            let (all, front) = (whole.run(gpu, precision, kernel).wait(), first.run(gpu, precision, kernel).wait());
            second.state = front.state;
            let back = second.run(gpu, precision, kernel).wait();
            let error = nmse(&[front.y, back.y].concat(), &all.y).max(nmse(&back.state, &all.state));
            assert!(error <= if all.used_f16() { 1e-6 } else { 0.0 }, "{error:e} from {:?} for {op:?}", all.kernel);
            assert_eq!(whole.run(gpu, precision, kernel).wait().y, all.y, "a second run gave other bits");
        }
    }
}

fn scans() -> impl Strategy<Value = Op> {
    let head_sizes = prop_oneof![1..8usize, Just(16), Just(48)];
    let fusions = any::<[bool; 5]>().prop_map(|[is_mamba1, dt_bias, skip, gate, gates_follow_dt]| Fusion {
        is_mamba1,
        dt_bias,
        skip,
        gate,
        gates_follow_dt,
    });
    (1..4usize, head_sizes, 1..270usize, 1..4usize, fusions)
        .prop_map(|(heads, size, state, groups, fusion)| Op::FusedScan([heads * groups, size, state, groups], fusion))
}

fn convolutions() -> impl Strategy<Value = Op> {
    (1..300usize, prop_oneof![1..6usize, 9..=32usize], any::<bool>(), any::<bool>())
        .prop_map(|(channels, width, bias, silu)| Op::Conv { channels, width, bias, silu })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3, max_shrink_iters: 20, failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_scan_of_any_shape_is_right(op in scans(), sequences in 1..3usize, tokens in 2..40usize) {
        Trial::new(op, sequences, tokens).check_variants(Device::Full.shared()).wait();
        Trial::new(op, sequences, 1).check(Device::Full.shared(), Precision::Exact, None).wait();
    }

    #[test]
    fn a_convolution_of_any_shape_is_right(op in convolutions(), sequences in 1..3usize) {
        for tokens in [1, 2, 9, 70] {
            Trial::new(op, sequences, tokens).check_variants(Device::Full.shared()).wait();
        }
    }
}
