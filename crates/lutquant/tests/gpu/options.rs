//! Batches, experts and fusion, with operands anywhere in their buffers, on devices that force them into windows.

use std::ops::Range;
use std::sync::LazyLock;

use lutquant::FloatType::{F16, F32};
use lutquant::{Context, Format, Gate};
use lutquant_testkit::for_all;
use proptest::prelude::*;

use crate::common::{Device, Wait, open_with, sample};
use crate::harness::guarded::Spacing;
use crate::harness::matmul::Case;

const FORMAT: Format = Format::Iq4Nl;
const K: usize = 96;
const FEW: [Range<usize>; 2] = [1..2, 3..5];
const COLUMNS: [Range<usize>; 3] = [1..2, 5..9, 65..90];

/// Limits so low that small shapes have many segments and windows.
static CRAMPED: LazyLock<[Context; 2]> = LazyLock::new(|| {
    [
        open_with(|limits| limits.max_storage_buffer_binding_size = 4 << 10),
        open_with(|limits| limits.max_compute_workgroups_per_dimension = 5),
    ]
});

#[test]
fn plain_matmuls() {
    check_anywhere(&COLUMNS, any::<bool>(), |is_half, m, n| {
        Case::matmul(FORMAT, &[m, K], n).types(if is_half { F16 } else { F32 }, F32)
    });
}

#[test]
fn rows_that_end_inside_a_chunk() {
    check_anywhere(&FEW, any::<bool>(), |is_half, m, n| {
        Case::matmul(Format::F16, &[m, 77], n).types(if is_half { F16 } else { F32 }, F32)
    });
}

#[test]
fn batches_are_broadcast_as_in_ggml() {
    let shapes = ([1..3usize, 1..3usize], [1..3usize, 1..3usize]);
    check_anywhere(&COLUMNS, shapes, |([outer, inner], repeats), m, n| {
        Case::matmul(FORMAT, &[outer, inner, m.div_ceil(2), K], n).batches([outer * repeats[0], inner * repeats[1]])
    });
}

#[test]
fn batches_with_a_scale_and_a_bias_each() {
    check_anywhere(&FEW, Just(()), |(), m, n| {
        Case::matmul(FORMAT, &[3, m, K], n).scales(&[0.25, -3.0, 1.0]).bias_per_matrix()
    });
}

#[test]
fn experts_at_any_subgroup_width() {
    // Each expert gets half of the tokens.
    check_anywhere(&[1..3, 5..9, 130..150], any::<bool>(), |input_per_slot, m, tokens| {
        Case::experts(FORMAT, &[8, m.div_ceil(2), K], tokens, 4).input_per_slot(input_per_slot)
    });
}

#[test]
fn any_number_of_experts_and_slots() {
    let shapes = (1..12usize, 1..40usize, 1..9usize, 1..7usize, any::<[bool; 2]>());
    for_all(8, (shapes, placements()), |((experts, m, tokens, slots, [input_per_slot, is_half]), place)| {
        let case = Case::experts(FORMAT, &[experts, m, K], tokens, slots).input_per_slot(input_per_slot);
        let case = place.apply(case.types(if is_half { F16 } else { F32 }, F32));
        case.check(&CRAMPED[0]).wait();
    });
}

#[test]
fn scale_bias_and_residual() {
    check_anywhere(&FEW, Just(()), |(), m, n| Case::matmul(FORMAT, &[m, K], n).scales(&[0.3]).bias().accumulate());
}

#[test]
fn outputs_in_f16() {
    check_anywhere(&FEW, Just(()), |(), m, n| Case::matmul(FORMAT, &[m, K], n).types(F16, F16));
}

#[test]
fn swiglu_at_any_subgroup_width() {
    check_anywhere(&FEW, Just(()), |(), m, n| Case::matmul(FORMAT, &[2 * m, K], n).gate(Gate::SwiGlu));
}

#[test]
fn experts_with_everything_fused() {
    check_anywhere(&[1..2, 2..3, 9..17], any::<bool>(), |is_shared, m, tokens| {
        let case = Case::experts(FORMAT, &[3, 2 * m.div_ceil(2), K], tokens, 3).scales(&[0.5, 2.0, -1.0]);
        let case = if is_shared { case.bias() } else { case.bias_per_matrix() };
        case.gate(Gate::SwiGluGptOss).accumulate().types(F32, F16)
    });
}

#[test]
fn missing_experts_give_zeros_without_the_bias_in_gated_f16() {
    check_anywhere(&FEW, Just(()), |(), m, tokens| {
        Case::experts(FORMAT, &[2, 2 * m, K], tokens, 2).bias().gate(Gate::SwiGluGptOss).types(F32, F16)
    });
}

#[test]
fn a_norm_at_any_subgroup_width() {
    check_anywhere(&COLUMNS, any::<bool>(), |is_half, m, n| {
        Case::matmul(FORMAT, &[m, K], n).norm().types(if is_half { F16 } else { F32 }, F32)
    });
}

#[test]
fn a_norm_of_rows_that_end_inside_a_chunk() {
    check_anywhere(&FEW, Just(()), |(), m, n| Case::matmul(Format::F16, &[2, m.div_ceil(2), 77], n).norm().bias());
}

#[test]
fn geglu_with_an_output_scale() {
    check_anywhere(&FEW[..1], Just(()), |(), m, n| {
        Case::matmul(FORMAT, &[2 * m, K], n).gate(Gate::GeGlu).output_scale(-0.3)
    });
}

#[test]
fn gates_in_another_buffer() {
    check_anywhere(&FEW, Just(()), |(), m, n| {
        Case::matmul(FORMAT, &[2, m, K], n).bias().gate_against(Gate::SwiGlu, m).types(F32, F16)
    });
}

/// The rows that share a gate are a constant of the kernel, so their number stays.
#[test]
fn runs_of_rows_share_a_gate() {
    check_anywhere(&FEW[..1], Just(()), |(), m, n| {
        Case::matmul(FORMAT, &[7 * m.div_ceil(7), K], n).gate_against(Gate::Sigmoid, m.div_ceil(7)).accumulate()
    });
}

#[test]
fn summed_experts_at_any_subgroup_width() {
    check_anywhere(&[1..2, 9..17], Just(()), |(), m, tokens| {
        let down = Case::experts(FORMAT, &[3, m, K], tokens, 3).input_per_slot(true).scales(&[0.5, 2.0, -1.0]);
        down.bias_per_matrix().sum_slots().output_scale(0.22).accumulate()
    });
}

#[test]
fn summed_experts_with_a_norm_and_gates_in_f16() {
    check_anywhere(&FEW, Just(()), |(), m, tokens| {
        Case::experts(FORMAT, &[3, m, K], tokens, 2)
            .norm()
            .gate_against(Gate::SwiGluGptOss, m)
            .sum_slots()
            .types(F32, F16)
    });
}

/// Checks `case(options, m, n)` through every variant, for each range of `n`, on each kind of device.
fn check_anywhere<Options: Strategy + Clone>(
    columns: &[Range<usize>],
    options: Options,
    case: impl Fn(Options::Value, usize, usize) -> Case,
) {
    for columns in sample(columns, &[5..9, 17..33, 65..90]) {
        // Each device compiles for itself, which is cheap for one column.
        let devices = [&CRAMPED[0], Device::Full.shared(), Device::WebGpu.shared(), &CRAMPED[1]];
        let (always, further) = devices.split_at(if columns.start == 1 { 4 } else { 1 });
        let devices = sample(always, further);
        let turn = std::cell::Cell::new(0);
        let cases = 4 + devices.len() as u32;
        for_all(cases, (options.clone(), 1..150usize, columns.clone(), placements()), |(options, m, n, place)| {
            place
                .apply(case(options, m, n))
                .check_variants(devices[turn.replace(turn.get() + 1) % devices.len()])
                .wait();
        });
    }
}

#[derive(Clone, Debug)]
struct Placement {
    spacings: [Spacing; 3],
    in_arena: bool,
    columns_per_part: usize,
    seed: u64,
}

impl Placement {
    fn apply(&self, case: Case) -> Case {
        case.spaced(self.spacings).in_arena(self.in_arena).columns_per_part(self.columns_per_part).seed(self.seed)
    }
}

fn placements() -> impl Strategy<Value = Placement> {
    // Multiples of 16 bytes let kernels read the caller's buffer directly.
    let spacing = (0..70usize, 0..9usize, prop_oneof![Just(1), Just(4)])
        .prop_map(|(offset, gap, unit)| Spacing { offset: offset * unit, gap: gap * unit });
    let parts = prop_oneof![3 => Just(usize::MAX), 1 => 3..40usize];
    (prop::array::uniform3(spacing), prop::bool::weighted(0.3), parts, any::<u64>()).prop_map(
        |(spacings, in_arena, columns_per_part, seed)| Placement { spacings, in_arena, columns_per_part, seed },
    )
}
