//! Bad shapes and buffers are typed errors, and a kernel that fails to compile gives way.

use lutquant::{ConvInputs, ConvShape, Error, Precision, ScanInputs, ScanShape, Sequences, View, reference, wgpu};
use proptest::prelude::*;
use proptest::sample::select;

use super::random::SMALL;
use crate::common::{Device, Wait, buffer_with};
use crate::harness::ssm::Trial;

#[test]
fn impossible_shapes_are_refused() {
    let gpu = Device::Full.shared();
    for (shape, message) in [
        (
            ScanShape::mamba2(5, 2, 2).groups(2),
            "the number of heads, for its groups, is 5, but must be a multiple of 2",
        ),
        (ScanShape::mamba2(5, 2, 2).groups(0), "is 5, but must be a multiple of 0"),
        (ScanShape::mamba1(1, 1, 1025), "the state size is 1025, but can be at most 1024"),
        (ScanShape::mamba2(usize::MAX, usize::MAX, 0), "but can be at most 1073741824"),
        (ScanShape::mamba2(0, 1, 1).groups(usize::MAX), "but can be at most 1073741824"),
    ] {
        let error = gpu.ssm_scan(shape).prepare().refusal().to_string();
        assert!(error.ends_with(message), "{error}");
        assert!(gpu.ssm_scan(shape).kernels().is_empty());
    }
    let refusal = |channels, width| gpu.ssm_conv(ConvShape::new(channels, width)).prepare().refusal();
    assert!(matches!(refusal(4, 0), Error::Unsupported { .. }));
    assert!(matches!(refusal(4, 33), Error::TooLarge { actual: 33, limit: 32, .. }));
    assert!(matches!(refusal(usize::MAX, 2), Error::TooLarge { .. }));
}

#[test]
fn a_forced_kernel_must_fit() {
    let gpu = Device::Full.shared();
    let for_even_heads = gpu.ssm_scan(ScanShape::mamba2(1, 2, 32)).kernels()[0];
    let error = gpu.ssm_scan(ScanShape::mamba2(1, 3, 32)).kernel(for_even_heads).prepare().refusal();
    assert!(matches!(error, Error::Unsupported { .. }), "{error}");
    for kernel in gpu.ssm_scan(SMALL.scan_shape()).kernels() {
        let prepare = |device: Device, precision| {
            pollster::block_on(
                device.shared().ssm_scan(SMALL.scan_shape()).precision(precision).kernel(kernel).prepare(),
            )
        };
        assert_eq!(prepare(Device::WebGpu, Precision::Fast).is_ok(), kernel.name() == "recurrent");
        assert_eq!(prepare(Device::Full, Precision::Exact).is_ok(), kernel.name() != "chunked");
    }
}

#[test]
fn the_baseline_runs_where_a_fast_kernel_fails_to_compile() {
    let gpu = Device::Full.open();
    gpu.sabotage_shaders("subgroupShuffleXor");
    for tokens in [1, 40] {
        let kernel = Trial::new(SMALL, 1, tokens).check(&gpu, Precision::Fast, None).wait().kernel;
        assert_eq!(kernel.unwrap().name(), "recurrent");
    }
}

#[test]
fn bad_buffers_are_refused_by_name() {
    let gpu = Device::Full.shared();
    let op = gpu.ssm_scan(SMALL.scan_shape()).prepare().wait();
    let arena = gpu.create_zeroed_buffer(9 << 16).wait();
    let unbindable = buffer_with(gpu, 1 << 16, wgpu::BufferUsages::COPY_DST);
    let zone = |index: usize, bytes: std::ops::Range<u64>| {
        View::from(arena.slice(((index as u64) << 16) + bytes.start..((index as u64) << 16) + bytes.end))
    };
    let bind = |index: usize, replacement: View<'_>| {
        let [x, dt, a, b, c, state, ids, y, final_state] =
            std::array::from_fn(|i| if i == index { replacement } else { zone(i, 0..1 << 16) });
        let sequences = Sequences::new(2, state).ids(ids, 3).final_state(final_state);
        op.bind(ScanInputs { x, dt, a, b, c }, sequences, y, 5)
    };
    let names = ["x", "dt", "a", "b", "c", "the state", "ids", "y", "the final state"];
    for (index, (name, numbers)) in names.into_iter().zip([640, 40, 4, 400, 400, 3840, 2, 640, 2560]).enumerate() {
        bind(index, zone(index, 0..4 * numbers)).unwrap();
        let error = bind(index, zone(index, 4..4 * numbers)).unwrap_err();
        assert_eq!(error.to_string(), format!("{name} needs {} bytes, but has {}", 4 * numbers, 4 * numbers - 4));
        let error = bind(index, zone(index, 2..1 << 16)).unwrap_err();
        assert!(matches!(error, Error::Misaligned { operand, .. } if operand == name), "{error}");
        let error = bind(index, (&unbindable).into()).unwrap_err();
        assert!(matches!(error, Error::BufferUsage { operand, .. } if operand == name), "{error}");
        for output in [7, 8].into_iter().filter(|&output| output != index) {
            let error = bind(index, zone(output, 4..1 << 16)).unwrap_err();
            assert!(matches!(error, Error::Overlap { .. }), "{name}: {error}");
        }
    }
    let [x, dt, a, b, c, y] = std::array::from_fn(|i| zone(i, 0..1 << 16));
    let error = op.bind(ScanInputs { x, dt, a, b, c }, Sequences::new(1, b), y, 1).unwrap_err();
    assert!(matches!(error, Error::Overlap { output: "the state", other: "b", .. }), "{error}");
    Trial::new(SMALL, 1, 2).check(gpu, Precision::Fast, None).wait();
}

#[test]
fn a_bias_must_match_the_shape() {
    let gpu = Device::Full.shared();
    let [x, state, y] = [(); 3].map(|()| gpu.create_zeroed_buffer(64).wait());
    for has_bias in [false, true] {
        let op = gpu.ssm_conv(ConvShape::new(1, 2).bias(has_bias)).prepare().wait();
        let inputs = ConvInputs { x: &x, weights: &x, bias: (!has_bias).then_some(&x) };
        assert!(matches!(op.bind(inputs, Sequences::new(1, &state), &y, 1), Err(Error::Unsupported { .. })));
    }
}

#[test]
fn the_reference_refuses_mismatched_lengths() {
    let trial = Trial::new(SMALL, 2, 3);
    for (short, name) in ["x", "dt", "a", "b", "c", "the state"].into_iter().enumerate() {
        let [x, dt, a, b, c, state] =
            std::array::from_fn(|i| &trial.inputs.get(i).unwrap_or(&trial.state)[usize::from(i == short)..]);
        let error =
            reference::ssm_scan(SMALL.scan_shape(), ScanInputs { x, dt, a, b, c }, state, &[0, 1], 3).unwrap_err();
        assert!(error.to_string().starts_with(&format!("the length of {name} is ")), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, failure_persistence: None, ..Default::default() })]

    /// Whatever is bound also runs.
    #[test]
    fn no_count_or_stride_panics(
        counts in proptest::array::uniform3(prop_oneof![4 => 0..4usize, 1 => select(&[1 << 30, 1 << 31, usize::MAX])]),
        strides in proptest::array::uniform9(proptest::option::weighted(0.1, select(&[0, 1, 1300, 1 << 31, usize::MAX]))),
        has_final_state: bool,
    ) {
        let (gpu, [count, slots, tokens]) = (Device::Tiny.shared(), counts);
        let arena = gpu.create_zeroed_buffer(9 << 14).wait();
        let [x, dt, a, b, c, state, ids, y, final_state] = std::array::from_fn(|i| {
            let zone = arena.slice((i as u64) << 14..(i as u64 + 1) << 14);
            strides[i].map_or(zone.into(), |stride| View::strided(zone, stride))
        });
        let sequences = Sequences::new(count, state).ids(ids, slots);
        let sequences = if has_final_state { sequences.final_state(final_state) } else { sequences };
        let op = gpu.ssm_scan(SMALL.scan_shape()).prepare().wait();
        match op.bind(ScanInputs { x, dt, a, b, c }, sequences, y, tokens) {
            Ok(call) => gpu.submit(&call).wait(),
            Err(error) => prop_assert!(!matches!(error, Error::Device { .. }), "{error}"),
        }
    }
}
