//! Inputs whose right results can be written down.

use lutquant::Precision;

use crate::common::{Device, Wait, assert_close};
use crate::harness::ssm::{Op, Trial};

/// One sequence from zero state, in which every x, dt and A is as given, and B and C are 1.
fn constant(op: Op, tokens: usize, [x, dt, a]: [f32; 3]) -> Trial {
    let mut trial = Trial::new(op, 1, tokens);
    trial.inputs.iter_mut().zip([x, dt, a, 1.0, 1.0]).for_each(|(input, value)| input.fill(value));
    trial.state.fill(0.0);
    trial
}

/// The reference and every variant give `y`, with each of its numbers repeated `repeats` times.
#[track_caller]
fn assert_gives(trial: &Trial, y: &[f32], repeats: usize) {
    let (gpu, y) = (Device::Full.shared(), Vec::from_iter(y.iter().flat_map(|&value| vec![value; repeats])));
    assert_close(&trial.reference().y, &y, 2e-6, "the reference");
    for (precision, kernel) in trial.variants(gpu) {
        let outcome = trial.run(gpu, precision, kernel).wait();
        assert_close(&outcome.y, &y, if outcome.used_f16() { 2e-3 } else { 4e-6 }, (trial.op, outcome.kernel));
    }
}

const FOUR_HEADS: Op = Op::Mamba2([4, 16, 1, 2]);

#[test]
fn softplus_is_accurate_at_both_ends() {
    for (op, rows) in [(FOUR_HEADS, 16), (Op::Mamba1([4, 1, 1, 1]), 1)] {
        let mut trial = constant(op, 1, [1.0, 0.0, -1.0]);
        trial.inputs[1] = vec![100.0, 0.0, -10.0, -17.0];
        assert_gives(&trial, &[100.0, std::f32::consts::LN_2, 4.53989e-5, 4.13994e-8], rows);
    }
}

#[test]
fn softplus_is_accurate_in_between() {
    let mut trial = constant(FOUR_HEADS, 400, [1.0, 0.0, -1e30]);
    trial.inputs[1] = (0..1600).map(|step| step as f32 / 32.0 - 25.0).collect();
    let y = trial.run(Device::Full.shared(), Precision::Exact, None).wait().y;
    assert_close(&y, &trial.reference().y, 4e-6, "softplus from -25 to 25");
}

#[test]
fn consecutive_heads_share_a_group() {
    let mut trial = constant(FOUR_HEADS, 1, [1.0 / 32.0, 32.0, 0.0]);
    trial.inputs[3] = vec![1.0, 2.0];
    assert_gives(&trial, &[1.0, 1.0, 2.0, 2.0], 16);
}

#[test]
fn every_state_size_is_summed_whole_at_any_subgroup_width() {
    for (state_size, head_size) in [(1, 64), (16, 1), (64, 80), (96, 1), (128, 64), (256, 80)] {
        let y: Vec<f32> = (1..=35).map(|tokens| (tokens * state_size) as f32).collect();
        assert_gives(
            &constant(Op::Mamba2([2, head_size, state_size, 1]), 35, [1.0 / 32.0, 32.0, 0.0]),
            &y,
            2 * head_size,
        );
    }
}

#[test]
fn the_steepest_decays_stay_finite() {
    for (op, rows) in [(FOUR_HEADS, 64), (Op::Mamba1([4, 1, 1, 1]), 4)] {
        for a in [-1000.0, f32::NEG_INFINITY] {
            assert_gives(&constant(op, 3, [1.0, 100.0, a]), &[100.0; 3], rows);
        }
    }
}

#[test]
fn the_convolution_meets_the_oldest_input_with_the_first_weight() {
    let mut trial = Trial::new(Op::Conv { channels: 2, width: 3, bias: true, silu: false }, 1, 2);
    trial.state = vec![1.0, 2.0, 5.0, 6.0];
    trial.inputs[0] = vec![3.0, 7.0, 4.0, 8.0];
    trial.inputs[1] = vec![100.0, 10.0, 1.0, 100.0, 10.0, 1.0];
    trial.inputs[2] = vec![0.5, 1000.0];
    assert_gives(&trial, &[123.5, 1567.0, 234.5, 1678.0], 1);
    assert_eq!(trial.run(Device::Full.shared(), Precision::Exact, None).wait().state, [3.0, 4.0, 7.0, 8.0]);
}

#[test]
fn silu_stays_finite() {
    let mut trial = Trial::new(Op::Conv { channels: 1, width: 1, bias: false, silu: true }, 1, 5);
    (trial.inputs[0], trial.inputs[1]) = (vec![150.0, -150.0, 0.0, 1.0, -1.0], vec![1.0]);
    assert_gives(&trial, &[150.0, 0.0, 0.0, 0.731_058_6, -0.268_941_43], 1);
}
