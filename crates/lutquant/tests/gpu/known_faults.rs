//! Inputs that broke other implementations, each with its right value, at both precisions and through every variant.

use std::iter::{repeat, repeat_n};

use lutquant::{Format, Gate};

use crate::common::{Device, Wait, constant_rows, sample};
use crate::harness::guarded::Spacing;
use crate::harness::matmul::Case;

/// One count for each family of kernels.
const COLUMNS: [usize; 3] = [1, 4, 65];

/// A matrix of ones, times columns of ones.
fn ones(m: usize, k: usize, n: usize) -> Case {
    Case::matmul(Format::Iq4Nl, &[m, k], n).blocks(constant_rows(repeat_n(1.0, m), k)).x(repeat_n(1.0, n * k))
}

/// Expert `e` is `m` rows of 32 times `e + 1`, and the activations are ones.
fn numbered_experts(experts: usize, m: usize, slots: usize, ids: &[i32]) -> Case {
    let (tokens, rows) = (ids.len() / slots, (1..=experts).flat_map(|value| repeat_n(value as f32, m)));
    let case = Case::experts(Format::Iq4Nl, &[experts, m, 32], tokens, slots).blocks(constant_rows(rows, 32));
    case.ids(ids.iter().copied()).x(repeat_n(1.0, 32 * tokens))
}

fn check(case: Case) {
    case.check_variants(Device::Full.shared()).wait();
}

#[test]
fn odd_block_counts() {
    let gpu = Device::Full.open();
    for k in [32, 96, 224, 2880] {
        let always = if k == 96 { &[1, 2, 3, 4, 5, 6, 7, 8, 9, 65][..] } else { &[1, 2] };
        for n in sample(always, &[3, 4, 5, 8, 9, 16, 17, 32, 33, 64, 65, 128, 129, 256, 257]) {
            ones(3, k, n).giving(repeat_n(k as f32, 3 * n)).check_variants(&gpu).wait();
        }
    }
}

#[test]
fn partial_tiles() {
    for (m, n) in [1, 5, 63, 65].into_iter().flat_map(|m| sample(&[1, 3], &[5, 65]).into_iter().map(move |n| (m, n))) {
        let case = Case::matmul(Format::Iq4Nl, &[m, 256], n).blocks(constant_rows((1..=m).map(|row| row as f32), 256));
        let case = case.x((1..=n).flat_map(|column| repeat_n(column as f32, 256)));
        check(case.giving((1..=n).flat_map(|column| (1..=m).map(move |row| (256 * row * column) as f32))));
    }
}

#[test]
fn a_column_that_is_not_finite_leaves_the_others_alone() {
    // The bytes between the columns and behind them are NaN too.
    for (n, spoiled) in [(2, f32::NAN), (5, f32::NAN), (5, f32::INFINITY), (65, f32::NAN), (65, f32::INFINITY)] {
        let columns = |length, usual, odd| (0..n).flat_map(move |c| repeat_n(if c == 1 { odd } else { usual }, length));
        let case = ones(5, 96, n).x(columns(96, 1.0, spoiled)).spaced([Spacing { offset: 0, gap: 4 }; 3]);
        check(case.giving(columns(5, 96.0, f32::NAN)));
    }
}

#[test]
fn sums_beyond_f16() {
    for n in COLUMNS {
        check(ones(2, 4096, n).x(repeat_n(32.0, 4096 * n)).giving(repeat_n(131_072.0, 2 * n)));
    }
}

#[test]
fn operands_beyond_f16() {
    for n in sample(&COLUMNS, &[9, 64]) {
        let first_alone = |value| (0..32 * n).map(move |index| if index % 32 == 0 { value } else { 0.0 });
        check(ones(1, 32, n).x(first_alone(1e5)).giving(repeat_n(1e5, n)));
        check(ones(1, 32, n).blocks(largest_level(0x6400)).x(first_alone(1.0)).giving(repeat_n(115_712.0, n)));
    }
}

#[test]
fn a_subnormal_f16_scale() {
    for n in COLUMNS {
        check(ones(1, 32, n).blocks(largest_level(0x0001)).giving(repeat_n(32.0 * 6.735_325e-6, n)));
    }
}

/// An IQ4_NL block of 113 times the f16 with these bits.
fn largest_level(scale: u16) -> Vec<u8> {
    [&scale.to_le_bytes()[..], &[0xFF; 16]].concat()
}

#[test]
fn no_lane_is_lost_at_any_subgroup_width_or_without() {
    for (device, n) in [Device::Full, Device::WebGpu].into_iter().flat_map(|device| COLUMNS.map(|n| (device, n))) {
        let case = ones(2, 4096, n).x((0..4096 * n).map(|index| (index % 4096) as f32));
        case.giving(repeat_n(8_386_560.0, 2 * n)).check_variants(device.shared()).wait();
    }
}

#[test]
fn more_rows_than_one_dispatch_has_workgroups() {
    let m = 65535 * 16 + 17;
    let values = || (0..m).map(|row| (row % 1021) as f32);
    let case = ones(m, 32, 1).blocks(constant_rows(values(), 32)).giving(values().map(|value| 32.0 * value));
    case.check(Device::WebGpu.shared()).wait();
}

#[test]
fn more_columns_and_slots_than_one_dispatch_has_workgroups() {
    let values = || (0..66_000).map(|index| index % 5);
    let case = ones(1, 32, 66_000).x(values().flat_map(|value| repeat_n(value as f32, 32)));
    case.giving(values().map(|value| 32.0 * value as f32)).check(Device::WebGpu.shared()).wait();
    let case = numbered_experts(5, 1, 3, &values().collect::<Vec<_>>());
    case.giving(values().map(|id| 32.0 * (id + 1) as f32)).check(Device::WebGpu.shared()).wait();
}

#[test]
fn weights_inputs_and_outputs_beyond_one_binding() {
    let gpu = Device::Tiny.shared();
    for (m, n) in [(4000, 1), (4000, 4), (4000, 65), (20_000, 1), (200, 128)] {
        Case::matmul(Format::Iq4Nl, &[m, 32], n).check_variants(gpu).wait();
    }
    Case::matmul(Format::Iq4Nl, &[2, 4000, 32], 2).check_variants(gpu).wait();
    for (shape, tokens) in [([2, 4000, 32], 1), ([2, 4000, 32], 2), ([300, 20, 32], 1), ([300, 20, 32], 600)] {
        Case::experts(Format::Iq4Nl, &shape, tokens, 2).check_variants(gpu).wait();
    }
}

#[test]
fn activations_at_byte_four_of_the_buffer_of_the_output() {
    for (n, in_arena) in COLUMNS.into_iter().flat_map(|n| [(n, false), (n, true)]) {
        check(
            ones(5, 96, n).spaced([Spacing { offset: 1, gap: 0 }; 3]).in_arena(in_arena).giving(repeat_n(96.0, 5 * n)),
        );
    }
}

#[test]
fn repeated_and_padding_ids() {
    for tokens in sample(&[1, 2, 9], &[8, 65]) {
        check(numbered_experts(4, 1, 4, &[2, 2, 0, 2].repeat(tokens)).giving([96.0, 96.0, 32.0, 96.0].repeat(tokens)));
        check(numbered_experts(4, 1, 4, &[1, -1, 4, 3].repeat(tokens)).giving([64.0, 0.0, 0.0, 128.0].repeat(tokens)));
        let far_out = [i32::MIN, i32::MAX, 1 << 16, -4].repeat(tokens);
        check(numbered_experts(4, 1, 4, &far_out).giving(repeat_n(0.0, 4 * tokens)));
    }
}

#[test]
fn routing_has_no_capacity() {
    for ids in [(0..513 * 5).map(|slot| slot * 7 % 513).collect(), vec![512; 513 * 5]] {
        check(numbered_experts(513, 1, 5, &ids).giving(ids.iter().map(|id| 32.0 * (id + 1) as f32)));
    }
}

#[test]
fn gates_stay_finite_where_exp_overflows() {
    let rows = [150.0, 150.0, -150.0, 150.0, 150.0, -150.0, -150.0, -150.0];
    for (gate, top, bottom) in [(Gate::SwiGlu, 22500.0, -22500.0), (Gate::SwiGluGptOss, 55.999_626, -41.999_718)] {
        for n in sample(&[1], &[8, 65]) {
            let case = ones(8, 96, n).blocks(constant_rows(rows, 96)).gate(gate);
            let x = (0..n).flat_map(|_| repeat_n(1.0 / 32.0, 32).chain(repeat(0.0)).take(96));
            check(case.x(x).giving([top, 0.0, bottom, 0.0].repeat(n)));
        }
    }
}
