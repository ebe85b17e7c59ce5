//! The tiled matmuls, in the geometries that devices choose for large shapes and in others that the tuner may try.

use lutquant::FloatType::{F16, F32};
use lutquant::{Format, Gate, Kernel, Precision};

use crate::common::{Device, Wait, sample, upload_ones};
use crate::harness::matmul::Case;

/// The numbers are: threads along m and n, a thread's vectors of rows and its columns, the chunks of a step, and the
/// copies of the table; a seventh is 1 to unroll the step, or 2 to rely on a fused fma. Among them are steps with more
/// chunks to stage than threads, and with fewer.
const SMALL: [&str; 4] =
    ["int8-tiled:4.2.2.2.4.2.2", "f32-tiled:4.6.1.2.2.1", "int8-tiled:12.8.1.1.1.1", "f32-tiled:2.2.2.2.1.4.1"];
const FULL_SIZE: [&str; 6] = [
    "int8-tiled:16.8.1.8.2.1",
    "int8-tiled:16.8.1.16.1.1.2",
    "int8-tiled:16.16.1.4.1.1",
    "f32-tiled:32.8.1.8.1.1",
    "f32-tiled:32.8.1.8.1.1.1",
    "f32-tiled:16.4.1.8.1.1",
];

#[test]
fn every_geometry_gives_every_kind_of_output() {
    // Whole workgroups and ragged ones, and a k that ends inside a step.
    let (m, k, n) = (140, 224, 75);
    let cases = [
        Case::matmul(Format::Iq4Nl, &[2, m + 1, k], n).bias_per_matrix(),
        Case::matmul(Format::Iq4Nl, &[m, k], n).gate(Gate::SwiGlu).bias().types(F32, F16),
        Case::experts(Format::Mxfp4, &[2, m, k], n, 2).scales(&[0.5, -3.0]).accumulate(),
        Case::matmul(Format::Q4_1, &[m + 1, k], n).types(F16, F16).accumulate(),
        Case::experts(Format::Iq4Nl, &[2, m, k], n, 2).bias().sum_slots().output_scale(0.5).accumulate(),
        Case::matmul(Format::Iq4Nl, &[m + 1, k], n).norm().gate_against(Gate::GeGlu, m + 1).types(F32, F16),
    ];
    for (turn, kernel) in sample(&SMALL, &FULL_SIZE).into_iter().enumerate() {
        // Each kind of kernel meets each case.
        let (own, others) = cases.split_at(3);
        let (own, others) = if turn < 2 { (own, others) } else { (others, own) };
        for case in sample(own, others) {
            case.on(Device::Full.shared()).wait().check(Precision::Fast, Some(parsed(kernel))).wait();
        }
    }
}

#[test]
fn a_prompt_gets_them_in_every_format_at_webgpus_default_limits() {
    use lutquant::catalogue::{DeviceClass, matmul};

    for &format in Format::ALL {
        let weights = lutquant::Descriptor::new(format, &[14336, 4096]).unwrap();
        let name = matmul(&weights, 512, Precision::Exact, DeviceClass::Bare, None).unwrap().name;
        assert!(name.contains(" f32-tiled:"), "{name}");
    }
    let gpu = Device::WebGpu.shared();
    for &format in Format::ALL.iter().filter(|format| format.has_table()) {
        let weights = crate::harness::drivers::upload(gpu, format, &[16, 256]).wait();
        assert!(
            gpu.matmul(&weights).tuned_for(&[512]).kernels().iter().any(|kernel| kernel.name() == "int8-tiled"),
            "{format}"
        );
    }
}

#[test]
fn a_block_that_is_not_whole_tiles_is_refused() {
    let gpu = Device::Full.shared();
    for kernel in ["f32-tiled:3.4.1.1.1.1", "int8-tiled:4.3.1.1.1.1", "f32-tiled:4.4.8.1.1.1"] {
        let error = gpu.matmul(&upload_ones(gpu, &[16, 64])).kernel(parsed(kernel)).prepare().refusal();
        assert!(error.to_string().starts_with(&format!("unsupported: the kernel {kernel} ")), "{error}");
    }
}

fn parsed(text: &str) -> Kernel {
    Kernel::parse(text).unwrap()
}
