//! Where the numbers go: odd shapes, ranges, ids, strides, arenas and small limits.

use lutquant::{FloatType, Format, Matrix, View, reference};
use lutquant_testkit::for_all;

use super::OUTPUTS;
use crate::common::{Device, Wait, constant_rows, open_with};
use crate::harness::guarded::{Columns, Spacing};
use crate::harness::rows::Case;

/// Row `r` of each matrix `e` is an IQ4_NL block whose weights are all `10 * e + r + 1`.
fn numbered_rows(matrices: u8, rows: u8) -> Vec<u8> {
    constant_rows((0..matrices).flat_map(|matrix| (1..=rows).map(move |row| f32::from(10 * matrix + row))), 32)
}

#[test]
fn ids_may_repeat_or_be_out_of_range_and_each_matrix_has_its_own() {
    let (gpu, blocks) = (Device::WebGpu.shared(), numbered_rows(2, 4));
    let matrix = Matrix::new(Format::Iq4Nl, &[2, 1, 4, 32], &blocks).unwrap();
    let ids = [2, 2, 0, 2, 1, -1, 4, 3];
    let expected = [3.0, 3.0, 1.0, 3.0, 12.0, 0.0, 0.0, 14.0].map(|weight| [weight; 32]).concat();
    assert_eq!(reference::get_rows(&matrix, &ids).unwrap(), expected);

    let op = gpu.get_rows(&gpu.upload(&matrix).wait()).prepare().wait();
    let y = Columns::output(8, 32, FloatType::F32).place(gpu).wait();
    gpu.submit(&op.bind(&gpu.create_buffer(&ids).wait(), y.view(), 4).unwrap()).wait();
    assert_eq!(y.read().wait(), expected);
}

#[test]
fn odd_block_counts_and_partial_tiles() {
    for (turn, length) in [32, 96, 224, 2880].into_iter().enumerate() {
        for rows in [1, 5, 63, 65] {
            Case::new(Format::Mxfp4, [1, rows, length], OUTPUTS[turn % 3]).check(Device::WebGpu.shared(), rows).wait();
        }
    }
}

#[test]
fn float_rows_have_any_length() {
    for (format, length) in [(Format::F32, 1), (Format::F16, 33), (Format::Bf16, 62), (Format::F32, 543)] {
        for output in OUTPUTS {
            Case::new(format, [2, 17, length], output).check(Device::WebGpu.shared(), 19).wait();
        }
    }
}

#[test]
fn empty_shapes_work_and_no_rows_means_zeros() {
    for (shape, count) in [([0, 5, 32], 0), ([2, 0, 32], 3), ([2, 5, 0], 3), ([2, 0, 0], 3), ([2, 5, 32], 0)] {
        Case::new(Format::Iq4Nl, shape, FloatType::F32).check(Device::WebGpu.shared(), count).wait();
    }
    Case::new(Format::Iq4Nl, [2, 5, 32], FloatType::F32).check_range(Device::WebGpu.shared(), 10..10).wait();
}

#[test]
fn any_shape_range_offset_and_stride_works_on_every_device() {
    let kinds = [
        (Format::Iq1M, 768, FloatType::F32, false),
        (Format::Nvfp4, 1088, FloatType::Bf16, true),
        (Format::F16, 95, FloatType::F16, true),
    ];
    for gpu in Device::ALL.map(Device::shared) {
        let spacing = || (0..70usize, 0..5usize);
        let sizes = (1..5usize, 1..400usize, 0..90usize, [0.0..1.0f64, 0.0..1.0]);
        let cases = (0..kinds.len(), sizes, [spacing(), spacing()], proptest::bool::ANY);
        for_all(24, cases, |(kind, (matrices, rows, count, ends), spacings, in_arena)| {
            let (format, length, output, has_scales) = kinds[kind];
            let spacings = spacings.map(|(offset, gap)| Spacing { offset, gap });
            let case = Case { spacings, in_arena, has_scales, ..Case::new(format, [matrices, rows, length], output) };
            case.check(gpu, count).wait();
            let [a, b] = ends.map(|end| (end * (matrices * rows) as f64) as usize);
            case.check_range(gpu, a.min(b)..a.max(b)).wait();
        });
    }
}

#[test]
fn weights_ids_and_outputs_may_each_exceed_a_binding() {
    let gpu = Device::Tiny.shared();
    for in_arena in [false, true] {
        let case = |format, shape| Case { in_arena, ..Case::new(format, shape, FloatType::F32) };
        case(Format::Iq4Nl, [2, 4000, 32]).check(gpu, 700).wait();
        case(Format::Iq4Nl, [513, 5, 32]).check(gpu, 5).wait();
        case(Format::F32, [2, 9, 1]).check(gpu, 20_000).wait();
        // Even one row of the output is beyond a binding.
        case(Format::Iq1S, [1, 20, 18_432]).check(gpu, 3).wait();
        let far_apart = Spacing { offset: 1, gap: 20_000 };
        Case { spacings: [far_apart; 2], ..case(Format::Iq4Nl, [3, 2, 32]) }.check(gpu, 2).wait();
    }
}

#[test]
fn more_rows_or_ids_than_one_dispatch_takes_are_all_written() {
    let rows = 65535 * 16 + 17;
    Case::new(Format::F32, [1, 9, 1], FloatType::F32).check(Device::WebGpu.shared(), rows).wait();

    let gpu = open_with(|limits| limits.max_compute_workgroups_per_dimension = 2);
    Case::new(Format::Mxfp4, [3, 70, 2880], FloatType::F32).check(&gpu, 50).wait();
    Case::new(Format::Mxfp4, [40, 3, 2880], FloatType::F32).check(&gpu, 3).wait();
}

#[test]
fn workgroups_of_a_large_output_take_several_steps() {
    // A row takes 7 iterations of the loop: 4 in one workgroup, and 3 in another.
    Case::new(Format::Mxfp4, [1, 50, 49 * 32], FloatType::F16).check(Device::WebGpu.shared(), 1024 * 16).wait();
}

#[test]
fn ids_may_touch_the_output_on_either_side() {
    let (gpu, blocks) = (Device::WebGpu.shared(), numbered_rows(1, 4));
    let weights = gpu.upload(&Matrix::new(Format::Iq4Nl, &[4, 32], &blocks).unwrap()).wait();
    let op = gpu.get_rows(&weights).prepare().wait();
    for (ids_at, y_at) in [(1, 4), (97, 1)] {
        let mut expected = vec![u32::MAX; 101];
        expected[ids_at..][..3].copy_from_slice(&[3, 9, 0]);
        let arena = gpu.create_buffer(&expected).wait();
        let from = |word: usize| View::from(arena.slice(4 * word as u64..));
        gpu.submit(&op.bind(from(ids_at), from(y_at), 3).unwrap()).wait();
        expected[y_at..][..96].copy_from_slice(&[4.0f32, 0.0, 1.0].map(|weight| [weight.to_bits(); 32]).concat());
        assert_eq!(gpu.read::<u32>(&arena).wait(), expected);
    }
}

#[test]
fn both_ops_share_one_pipeline_and_need_no_workspace() {
    let gpu = Device::WebGpu.open();
    for count in [1, 100] {
        Case { in_arena: true, ..Case::new(Format::Iq4Nl, [1, count, 32], FloatType::F32) }.check(&gpu, count).wait();
    }
    assert_eq!((gpu.pipeline_count(), gpu.workspace_bytes()), (1, 0));
}

#[test]
fn a_tensor_large_enough_for_workgroups_that_meet_no_edge() {
    let gpu = Device::Full.shared();
    let scaled = Case { has_scales: true, ..Case::new(Format::Iq1S, [1, 1029, 33024], FloatType::Bf16) };
    scaled.check_range(gpu, 3..1029).wait();
    Case::new(Format::Iq4Nl, [2, 515, 16416], FloatType::F16).check_range(gpu, 0..1030).wait();
}
