//! gemv in the geometries that only large GPUs choose.

use lutquant::FloatType::{F16, F32};
use lutquant::wgpu::Features;
use lutquant::{Format, Gate, Kernel, Precision};

use crate::common::{Device, Wait, upload_ones};
use crate::harness::matmul::Case;

#[test]
fn loading_ahead_is_right_at_any_subgroup_width() {
    // With 16 splits, k takes whole steps, ends inside one, and is too short for the first.
    for (geometry, case) in [
        ("8.1.16.1.2.12", Case::matmul(Format::Iq2Xs, &[40, 1024], 8)),
        ("5.2.16.1.1.12", Case::matmul(Format::Iq4Nl, &[2, 37, 1120], 7).bias_per_matrix()),
        ("6.1.16.1.1.4", Case::experts(Format::Mxfp4, &[2, 24, 224], 9, 2).gate(Gate::SwiGlu).types(F32, F16)),
    ] {
        check("int8-subgroups", geometry, case);
    }
}

#[test]
fn several_columns_are_quantized_inline_at_any_subgroup_width() {
    for (geometry, case) in [
        ("4.3.8.2.1.8", Case::matmul(Format::Iq3S, &[100, 768], 4).norm().accumulate()),
        ("3.1.16.2.2", Case::matmul(Format::Iq4Nl, &[21, 1120], 5).bias()),
    ] {
        check("int8-inline", geometry, case);
    }
}

#[test]
fn loading_ahead_is_refused_with_several_chunks_a_step() {
    let gpu = Device::Full.shared();
    let kernel = Kernel::parse("int8:8.1.16.2.1.4").unwrap();
    let error = gpu.matmul(&upload_ones(gpu, &[16, 64])).kernel(kernel).prepare().refusal();
    assert!(error.to_string().starts_with("unsupported: the kernel int8:8.1.16.2.1.4 "), "{error}");
}

#[test]
fn every_flag_is_read_as_it_is_written() {
    let read = |flags: u32| Kernel::parse(&format!("f32:1.1.8.1.1.{flags}")).map(|kernel| kernel.to_string());
    for flags in [1, 2, 3, 4, 6, 8, 12] {
        assert_eq!(read(flags), Some(format!("f32:1.1.8.1.1.{flags}")));
    }
    assert_eq!([0, 5, 7, 16].map(read), [None, None, None, None]);
}

/// A device without subgroups runs the same geometry of `int8`.
fn check(name: &str, geometry: &str, case: Case) {
    let gpu = Device::Full.shared();
    let name = if gpu.device().features().contains(Features::SUBGROUP) { name } else { "int8" };
    let kernel = Kernel::parse(&format!("{name}:{geometry}")).unwrap();
    case.on(gpu).wait().check(Precision::Fast, Some(kernel)).wait();
}
