//! Ids, offsets, strides, shared buffers, parts, empty shapes and tight limits.

use lutquant::reference::nmse;
use lutquant::{Precision, ScanInputs, Sequences, View};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use super::random::{CONV, DELTA_NET, FUSED, SMALL};
use crate::common::{Device, Wait, open_with};
use crate::harness::guarded::Spacing;
use crate::harness::ssm::{Fusion, Layout, Op, Trial};

const MAMBA1: Op = Op::Mamba1([70, 1, 16, 2]);

/// Four unaligned layouts: with and without a separate final state, and with the operands apart or in one buffer.
fn extremes() -> impl Iterator<Item = Layout> {
    let spacings = [Spacing { offset: 1, gap: 3 }; 9];
    (0..4).map(move |i| Layout { spacings, in_arena: [i > 1; 9], has_final_state: i % 2 == 1, tokens_per_part: None })
}

#[test]
fn ids_out_of_range_give_zeros_and_change_no_slot() {
    for layout in extremes() {
        for (op, slots) in [(SMALL, 4), (FUSED, 4), (CONV, 4), (DELTA_NET, 4), (SMALL, 0)] {
            let trial = Trial::with_ids(op, &[1, -1, 4, 3, i32::MIN], slots, 3).laid_out(layout);
            let y = trial.reference().y;
            assert!(y[y.len() / 5..3 * y.len() / 5].iter().all(|&y| y == 0.0));
            trial.check_variants(Device::Full.shared()).wait();
        }
    }
}

#[test]
fn ids_may_repeat_when_the_final_state_is_separate() {
    for op in [SMALL, CONV] {
        let layout = Layout { has_final_state: true, ..Default::default() };
        Trial::with_ids(op, &[2, 2, 0, 2], 3, 5).laid_out(layout).check_variants(Device::Full.shared()).wait();
    }
}

#[test]
fn in_place_with_x_b_and_c_in_one_buffer_is_one_dispatch() {
    let (gpu, trial) = (Device::WebGpu.shared(), Trial::with_ids(SMALL, &[2, 0], 3, 5));
    let [x, dt, a, b, c] = &trial.inputs;
    let columns = x.chunks(64).zip(b.chunks(40)).zip(c.chunks(40));
    let joined: Vec<f32> = columns.flat_map(|((x, b), c)| [x, b, c].concat()).collect();
    let [joined, dt, a, state, y] = [&joined, dt, a, &trial.state, x].map(|values| gpu.create_buffer(values).wait());
    let ids = gpu.create_buffer(&trial.ids).wait();
    let from = |first: u64| View::strided(joined.slice(4 * first..), 144);
    let inputs = ScanInputs { x: from(0), dt: (&dt).into(), a: (&a).into(), b: from(64), c: from(104) };
    let op = gpu.ssm_scan(SMALL.scan_shape()).prepare().wait();
    let call = op.bind(inputs, Sequences::new(2, &state).ids(&ids, 3), &y, 5).unwrap();
    gpu.submit(&call).wait();
    assert_eq!(call.dispatch_count(), 1);
    assert!(nmse(&gpu.read(&y).wait(), &trial.reference().y) <= 1e-9);
}

#[test]
fn a_separate_final_state_takes_no_copy_where_a_ninth_buffer_can_be_bound() {
    for (device, dispatches) in [(Device::WebGpu, 2), (Device::Full, 1)] {
        let layout = Layout { has_final_state: true, ..Default::default() };
        for trial in [Trial::new(SMALL, 2, 1), Trial::with_ids(SMALL, &[2, -1, 2, 3], 3, 5)] {
            let outcome = trial.laid_out(layout).check(device.shared(), Precision::Exact, None).wait();
            assert_eq!(outcome.call.dispatch_count(), dispatches);
        }
    }
}

#[test]
fn gates_take_no_dispatch_where_one_matmul_writes_them_and_dt() {
    let apart = Op::FusedScan([4, 16, 20, 2], Fusion { gates_follow_dt: false, ..Fusion::ALL });
    for (op, tokens, dispatches) in [(FUSED, 1, 1), (FUSED, 5, 1), (apart, 5, 2), (DELTA_NET, 1, 1), (DELTA_NET, 5, 1)]
    {
        let outcome = Trial::new(op, 1, tokens).check(Device::WebGpu.shared(), Precision::Fast, None).wait();
        assert_eq!(outcome.call.dispatch_count(), dispatches, "{op:?}");
    }
}

#[test]
fn empty_shapes_work() {
    let conv = |channels, width| Op::Conv { channels, width, bias: true, silu: false };
    let scans = [[0, 2, 2, 1], [0, 2, 2, 0], [2, 0, 2, 1], [2, 2, 0, 1]];
    let ops = scans.map(Op::Mamba2).into_iter().chain([Op::Mamba1([2, 2, 0, 1]), conv(0, 4), conv(3, 1)]);
    let ops = ops.chain([Op::FusedScan([2, 0, 2, 1], Fusion::ALL), Op::DeltaNet([0, 0, 4]), Op::DeltaNet([1, 2, 0])]);
    let trials = ops.map(|op| Trial::with_ids(op, &[1, 7], 2, 3));
    let without_tokens = [SMALL, FUSED, CONV, DELTA_NET].map(|op| Trial::with_ids(op, &[1, 7], 2, 0));
    for trial in trials.chain(without_tokens).chain([SMALL, CONV].map(|op| Trial::new(op, 0, 3))) {
        for layout in extremes() {
            trial.clone().laid_out(layout).check(Device::Full.shared(), Precision::Fast, None).wait();
        }
    }
}

#[test]
fn operands_beyond_one_binding_are_split() {
    let wide = Op::Conv { channels: 17000, width: 4, bias: true, silu: true };
    // Beyond 64 KiB: one head's state, A, a column of x, and all the tokens.
    let plain = [(Op::Mamba2([2, 80, 256, 2]), 2), (Op::Mamba1([1100, 1, 16, 1]), 2), (wide, 2), (SMALL, 300)];
    let fused = [(Op::FusedScan([2, 80, 256, 2], Fusion::ALL), 2), (FUSED, 300), (Op::DeltaNet([1, 2, 130]), 2)];
    for (op, tokens) in plain.into_iter().chain(fused) {
        for layout in extremes() {
            let trial = Trial::with_ids(op, &[2, -1, 0], 3, tokens).laid_out(layout);
            assert!(trial.check(Device::Tiny.shared(), Precision::Fast, None).wait().call.parts().len() > 1);
        }
    }
}

#[test]
fn more_slots_than_one_binding_holds_are_all_reached() {
    for layout in extremes() {
        let ids = Vec::from_iter((0..45).rev().step_by(2));
        Trial::with_ids(SMALL, &ids, 43, 2).laid_out(layout).check(Device::Tiny.shared(), Precision::Fast, None).wait();
    }
}

#[test]
fn more_than_65535_sequences_are_all_written() {
    let ids = Vec::from_iter((0..66000).rev());
    for op in [Op::Mamba2([1, 1, 1, 1]), Op::Conv { channels: 1, width: 2, bias: false, silu: false }] {
        let layout = Layout { has_final_state: matches!(op, Op::Mamba2(_)), ..Default::default() };
        let trial = Trial::with_ids(op, &ids, 66000, 1).laid_out(layout);
        trial.check(Device::WebGpu.shared(), Precision::Fast, None).wait();
    }
}

#[test]
fn every_axis_of_workgroups_is_split() {
    let gpu = open_with(|limits| limits.max_compute_workgroups_per_dimension = 1);
    for layout in extremes() {
        for op in [SMALL, FUSED, CONV, DELTA_NET] {
            Trial::with_ids(op, &[1, 0], 2, 19).laid_out(layout).check(&gpu, Precision::Fast, None).wait();
        }
    }
}

#[test]
fn a_long_call_can_be_recorded_in_parts() {
    for op in [SMALL, CONV] {
        let trial = Trial::new(op, 2, 100).laid_out(Layout { tokens_per_part: Some(40), ..Default::default() });
        assert_eq!(trial.check(Device::Full.shared(), Precision::Exact, None).wait().call.parts().len(), 6);
    }
}

fn layouts() -> impl Strategy<Value = Layout> {
    let spacing = (0..70usize, prop_oneof![8 => 0..5usize, 1 => Just(3000)]);
    let spacings = proptest::array::uniform9(spacing.prop_map(|(offset, gap)| Spacing { offset, gap }));
    (spacings, any::<[bool; 9]>(), any::<bool>(), proptest::option::of(1..50usize)).prop_map(
        |(spacings, in_arena, has_final_state, tokens_per_part)| Layout {
            spacings,
            in_arena,
            has_final_state,
            tokens_per_part,
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 250, failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_layout_gives_the_same(
        op in select(&[SMALL, MAMBA1, FUSED, CONV, DELTA_NET]),
        ids in proptest::option::of(subsequence(Vec::from_iter(-1..16), 1..5).prop_shuffle()),
        tokens in 0..20usize,
        layout in layouts(),
    ) {
        let trial = ids.map_or_else(|| Trial::new(op, 3, tokens), |ids| Trial::with_ids(op, &ids, 14, tokens));
        trial.laid_out(layout).check(Device::Tiny.shared(), Precision::Fast, None).wait();
    }
}
