//! Plain packed E2M1 to floats, bit for bit.

use lutquant::{Context, Error, FloatType, reference, wgpu};
use lutquant_testkit::for_all;

use crate::common::{Device, Wait, buffer_with, open_with};
use crate::harness::e2m1::Trial;
use crate::rows::OUTPUTS;

/// Every kernel, for every output type.
fn trials(gpu: &Context) -> Vec<Trial> {
    OUTPUTS.into_iter().flat_map(|output| Trial::of_each_kernel(gpu, output).wait()).collect()
}

#[test]
fn every_code_has_its_bits_at_any_subgroup_width() {
    let gpu = Device::Full.shared();
    let packed = gpu.create_buffer(&[0x10u8, 0x32, 0x54, 0x76, 0x98, 0xBA, 0xDC, 0xFE]).wait();
    for Trial { output, op } in trials(gpu) {
        let magnitudes: [u16; 8] = match output {
            FloatType::F16 => [0, 0x3800, 0x3C00, 0x3E00, 0x4000, 0x4200, 0x4400, 0x4600],
            _ => [0, 0x3F00, 0x3F80, 0x3FC0, 0x4000, 0x4040, 0x4080, 0x40C0],
        };
        let halves = magnitudes.into_iter().chain(magnitudes.map(|bits| bits | 0x8000));
        let expected: Vec<u16> = halves.flat_map(|bits| [0, bits].into_iter().skip(2 - output.size() / 2)).collect();
        let y = gpu.create_buffer(&vec![u16::MAX; expected.len()]).wait();
        gpu.submit(&op.bind(&packed, &y, 16).unwrap()).wait();
        assert_eq!(gpu.read::<u16>(&y).wait(), expected, "{output:?} by {}", op.kernel());
    }
}

#[test]
fn short_and_odd_lengths_leave_their_neighbours_alone_at_any_subgroup_width() {
    let gpu = Device::Full.shared();
    for trial in trials(gpu) {
        for count in [0, 1, 2, 3, 7, 8, 9, 511, 4095, 4096, 4097, 8191, 8192, 8193, 20001] {
            trial.check(gpu, count, [count % 3, count % 5], false).wait();
        }
    }
}

#[test]
fn any_length_and_offset_works_on_every_device() {
    for gpu in Device::ALL.map(Device::shared) {
        let trials = trials(gpu);
        let cases = (0..trials.len(), 0..150_000usize, [0..70usize, 0..70usize], proptest::bool::ANY);
        for_all(24, cases, |(index, count, offsets, in_arena)| {
            trials[index].check(gpu, count, offsets, in_arena).wait()
        });
    }
}

#[test]
fn more_workgroups_than_one_dispatch_takes_all_run() {
    let gpu = open_with(|limits| limits.max_compute_workgroups_per_dimension = 3);
    let op = gpu.convert_e2m1().output_type(FloatType::Bf16).prepare().wait();
    Trial { output: FloatType::Bf16, op }.check(&gpu, 200_001, [1, 3], false).wait();
}

#[test]
fn ranges_of_one_buffer_may_touch_in_either_order() {
    for gpu in [Device::WebGpu, Device::Tiny].map(Device::shared) {
        let (op, words) = (gpu.convert_e2m1().prepare().wait(), 5001);
        let packed: Vec<u32> = (0..words as u32).map(|word| word.wrapping_mul(0x9E37_79B9)).collect();
        let values = reference::convert_e2m1(bytemuck::cast_slice(&packed), 8 * words).unwrap();
        for (packed_at, y_at) in [(0, words), (8 * words, 0)] {
            let mut expected = vec![u32::MAX; 9 * words];
            expected[packed_at..][..words].copy_from_slice(&packed);
            let arena = gpu.create_buffer(&expected).wait();
            let from = |word: usize| arena.slice(4 * word as u64..);
            gpu.submit(&op.bind(from(packed_at), from(y_at), 8 * words).unwrap()).wait();
            expected[y_at..][..8 * words].copy_from_slice(bytemuck::cast_slice(&values));
            assert!(gpu.read::<u32>(&arena).wait() == expected, "packed at word {packed_at}");
        }
    }
}

#[test]
fn every_device_has_both_kernels_and_defaults_to_arithmetic() {
    for gpu in [Device::Full.shared(), Device::WebGpu.shared()] {
        let names: Vec<_> = gpu.convert_e2m1().kernels().iter().map(|kernel| kernel.name()).collect();
        assert_eq!(names, ["arithmetic", "table"]);
        assert_eq!(gpu.convert_e2m1().prepare().wait().kernel().name(), "arithmetic");
    }
}

#[test]
fn bad_buffers_are_refused_and_work_goes_on() {
    let gpu = Device::WebGpu.shared();
    let op = gpu.convert_e2m1().output_type(FloatType::F16).prepare().wait();
    let [packed, y] = [8, 64].map(|bytes| gpu.create_zeroed_buffer(bytes).wait());
    let uniform = buffer_with(gpu, 64, wgpu::BufferUsages::UNIFORM);

    assert!(matches!(op.bind(&packed, &y, 17), Err(Error::BufferTooShort { needed: 12, available: 8, .. })));
    assert!(matches!(
        op.bind(&packed, y.slice(..28), 15),
        Err(Error::BufferTooShort { needed: 32, available: 28, .. })
    ));
    assert!(matches!(op.bind(&packed, &y, usize::MAX), Err(Error::BufferTooShort { .. })));
    assert!(matches!(op.bind(packed.slice(1..), &y, 2), Err(Error::Misaligned { bytes: 1, .. })));
    assert!(matches!(op.bind(&packed, y.slice(2..), 2), Err(Error::Misaligned { bytes: 2, .. })));
    assert!(matches!(op.bind(&uniform, &y, 2), Err(Error::BufferUsage { .. })));
    assert!(matches!(op.bind(&packed, &uniform, 2), Err(Error::BufferUsage { operand: "y", .. })));
    assert!(matches!(op.bind(y.slice(28..), &y, 16), Err(Error::Overlap { .. })));
    y.destroy();
    assert!(matches!(op.bind(&packed, &y, 16), Err(Error::Device { .. })));
    assert!(matches!(reference::convert_e2m1(&[0; 2], 5), Err(Error::TooLarge { actual: 5, limit: 4, .. })));
    Trial { output: FloatType::F16, op }.check(gpu, 33, [0, 0], false).wait();
}
