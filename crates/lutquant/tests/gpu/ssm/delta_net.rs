//! Gated DeltaNet against the f64 recurrence. layouts.rs and random.rs cover what it shares with the scan.

use lutquant::Precision;
use lutquant::reference::nmse;
use lutquant_testkit::for_all;

use super::random::{DELTA_NET, assert_accurate};
use crate::common::{Device, Wait, assert_close};
use crate::harness::ssm::{Op, Trial};

#[test]
fn hundreds_of_tokens_are_accurate_at_any_subgroup_width() {
    assert_accurate(&Trial::new(Op::DeltaNet([1, 2, 128]), 1, 200), Device::Full);
}

#[test]
fn the_largest_head_fits_webgpu_limits() {
    assert_accurate(&Trial::new(Op::DeltaNet([1, 1, 512]), 1, 5), Device::WebGpu);
}

#[test]
fn any_shape_is_right_through_every_kernel() {
    for_all(
        4,
        (1..4usize, 1..4usize, 1..150usize, 1..3usize, 1..40usize),
        |(keys, repeats, size, sequences, tokens)| {
            Trial::new(Op::DeltaNet([keys, keys * repeats, size]), sequences, tokens)
                .check_variants(Device::Full.shared())
                .wait();
        },
    );
}

#[test]
fn value_heads_take_the_key_heads_in_turn() {
    // The first key head asks with its key, and the second with the opposite. A beta of 0 learns half of v.
    let mut trial = Trial::new(Op::DeltaNet([2, 4, 1]), 1, 1);
    trial.inputs = [vec![2.0, 4.0, 6.0, 8.0], vec![5.0, -5.0], vec![3.0, 3.0], vec![0.0; 4], vec![0.0; 4]];
    trial.state.fill(0.0);
    assert_eq!(trial.reference().y, [1.0, -2.0, 3.0, -4.0]);
    let outcome = trial.run(Device::Full.shared(), Precision::Exact, None).wait();
    assert_close(&outcome.y, &[1.0, -2.0, 3.0, -4.0], 1e-6, "y");
}

#[test]
fn the_sizes_of_q_and_k_do_not_matter_and_zeros_stay_finite() {
    for factor in [0.0, 1e-9, 1e-4, 1e15] {
        let mut trial = Trial::new(DELTA_NET, 1, 20);
        trial.inputs[1..3].iter_mut().flatten().for_each(|value| *value *= factor);
        assert_accurate(&trial, Device::Full);
    }
}

#[test]
fn gates_at_their_extremes_are_accurate() {
    let mut trial = Trial::new(DELTA_NET, 1, 20);
    trial.inputs[3..].iter_mut().flatten().for_each(|value| *value *= 150.0);
    trial.constants[0] = vec![-1000.0, -1.0, -1e-5, 0.0];
    assert_accurate(&trial, Device::Full);
}

#[test]
fn a_nan_spoils_no_earlier_token_and_no_other_sequence() {
    let (gpu, clean, [tokens, spoiled]) = (Device::Full.shared(), Trial::new(DELTA_NET, 2, 20), [20, 13]);
    let others = |y: &[f32]| [&y[..80 * spoiled], &y[80 * tokens..]].concat();
    for input in 0..5 {
        let mut trial = clean.clone();
        trial.inputs[input][clean.inputs[input].len() / (2 * tokens) * spoiled] = f32::NAN;
        for (precision, kernel) in trial.variants(gpu) {
            let y = trial.run(gpu, precision, kernel).wait().y;
            assert!(nmse(&others(&y), &others(&clean.reference().y)) <= 1e-9, "input {input}, {kernel:?}");
            assert!(y[80 * spoiled].is_nan(), "input {input}, {kernel:?}");
        }
    }
}
