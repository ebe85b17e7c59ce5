//! A snapshot of the kernels that devices choose, so that a change to any default shows as a diff.
//!
//! After a deliberate change, run this test with `UPDATE_EXPECT=1` and commit the file.
#![cfg(all(feature = "iq1", feature = "iq2", feature = "iq3", feature = "iq4", feature = "fp4", feature = "linear"))]

use super::Problem;
use super::conv::ConvProblem;
use super::delta_net::DeltaNetProblem;
use super::e2m1::E2m1Problem;
use super::matmul::{BUCKETS, MatmulProblem};
use super::norm::NormProblem;
use super::router::RouterProblem;
use super::rows::RowsProblem;
use super::scan::ScanProblem;
use crate::device::DeviceTraits;
use crate::device::gpus::{Gpu, SOFTWARE};
use crate::{ConvShape, DeltaNetShape, Descriptor, FloatType, Format, NormShape, Precision, ScanShape};

/// One of each size of table and each kind of chunk.
const FORMATS: [Format; 8] =
    [Format::Iq1M, Format::Iq2Xxs, Format::Iq2S, Format::Iq3S, Format::Iq4Nl, Format::Q4K, Format::Q6K, Format::F16];
const SHAPES: [[usize; 3]; 6] =
    [[1, 14336, 4096], [1, 4096, 14336], [1, 1024, 4096], [1, 100, 768], [1, 128_256, 4096], [32, 1536, 2048]];

#[test]
fn every_device_chooses_what_it_did() {
    let mut lines = Vec::new();
    for (name, device) in devices() {
        let of_device = [matmuls(&device), rows(&device), scans(&device), others(&device)].concat();
        lines.extend(of_device.into_iter().map(|line| format!("{name} {line}\n")));
    }
    expect_test::expect_file!["../../tests/data/choices.txt"].assert_eq(&lines.concat());
}

fn devices() -> [(&'static str, DeviceTraits); 9] {
    let bare = DeviceTraits::baseline(&wgpu::Limits::default());
    let raised = DeviceTraits { has_ninth_buffer: true, max_threads: 1024, workgroup_bytes: 32 << 10, ..bare };
    let full = DeviceTraits { subgroups: true, packed_dots: true, ..raised };
    let large = |vendor, architecture| DeviceTraits { gpu: Gpu::named(vendor, architecture), is_large: true, ..full };
    let h100 = DeviceTraits { subgroup_widths: [32, 32], workgroup_bytes: 48 << 10, ..large("nvidia", "hopper") };
    let radeon = DeviceTraits { subgroup_widths: [32, 64], workgroup_bytes: 64 << 10, ..large("amd", "rdna-3") };
    let lavapipe = DeviceTraits { gpu: SOFTWARE, subgroup_widths: [8, 8], subgroup_barriers: true, ..full };
    [
        ("bare", bare),
        ("apple", full),
        ("lavapipe", DeviceTraits { mma_dim: Some(8), ..lavapipe }),
        ("arc", DeviceTraits { subgroup_widths: [8, 32], ..large("intel", "gen-12hp") }),
        ("radeon", DeviceTraits { mma_dim: Some(16), ..radeon }),
        ("radeon-integrated", DeviceTraits { mma_dim: Some(16), is_large: false, ..radeon }),
        ("h100", DeviceTraits { mma_dim: Some(16), subgroup_barriers: true, ..h100 }),
        ("h100-browser", h100),
        ("h100-default-limits", DeviceTraits { packed_dots: true, gpu: h100.gpu, is_large: true, ..bare }),
    ]
}

fn best<P: Problem>(problem: P, device: &DeviceTraits) -> String {
    P::kind(&problem.best(device)).to_string()
}

fn offers<P: Problem>(problem: P, device: &DeviceTraits) -> String {
    format!("{:?}", problem.kernels(device))
}

/// Each choice, after the first size that gets it.
fn by_size<P>(problems: &[(usize, P)], device: &DeviceTraits, choose: fn(P, &DeviceTraits) -> String) -> String
where
    P: Problem,
{
    let mut choices: Vec<_> = problems.iter().map(|&(size, problem)| (size, choose(problem, device))).collect();
    choices.dedup_by(|later, earlier| later.1 == earlier.1);
    choices.iter().map(|(size, kernel)| format!(" {size}={kernel}")).collect()
}

fn matmuls(device: &DeviceTraits) -> Vec<String> {
    let mut lines = Vec::new();
    for (format, shape) in FORMATS.into_iter().flat_map(|format| SHAPES.map(|shape| (format, shape))) {
        let weights = Descriptor::new(format, &shape).unwrap();
        let [fast, exact] = [Precision::Fast, Precision::Exact]
            .map(|precision| BUCKETS.map(|n| (n as usize, MatmulProblem::new(&weights, n, precision))));
        let name = format!("matmul {format} {}x{}x{}", shape[0], shape[1], shape[2]);
        lines.push(format!("{name} Fast{}", by_size(&fast, device, best)));
        if format == Format::Iq2S {
            lines.push(format!("{name} Exact{}", by_size(&exact, device, best)));
        }
        if shape[0] > 1 {
            let experts = fast.map(|(n, plain)| (n, MatmulProblem { has_experts: true, ..plain }));
            lines.push(format!("{name} experts{}", by_size(&experts, device, best)));
        }
        if format == Format::Iq2S && shape == SHAPES[0] {
            lines.push(format!("{name} offers{}", by_size(&fast, device, offers)));
        }
    }
    lines
}

fn rows(device: &DeviceTraits) -> Vec<String> {
    let line = |format: Format, output: FloatType| {
        let problems = [256, 512, 4096].map(|k| (k, RowsProblem::new(&Descriptor::new(format, &[k]).unwrap(), output)));
        format!("rows {format} {output:?}{}", by_size(&problems, device, best))
    };
    FORMATS.into_iter().flat_map(|format| [FloatType::F32, FloatType::F16].map(|output| line(format, output))).collect()
}

fn scans(device: &DeviceTraits) -> Vec<String> {
    let shapes = [
        ("mamba2 48x64x128", ScanShape::mamba2(48, 64, 128)),
        ("mamba2 128x64x128/8", ScanShape::mamba2(128, 64, 128).groups(8)),
        ("mamba2 6x80x100/2", ScanShape::mamba2(6, 80, 100).groups(2)),
        ("mamba2 1x3x1024", ScanShape::mamba2(1, 3, 1024)),
        ("mamba1 1536x1x16", ScanShape::mamba1(1536, 1, 16)),
    ];
    let mut lines = Vec::new();
    for (name, shape) in shapes {
        let [fast, exact] = [Precision::Fast, Precision::Exact].map(|precision| ScanProblem::buckets(shape, precision));
        lines.push(format!("scan {name} Fast{}", by_size(&fast, device, best)));
        lines.push(format!("scan {name} Exact{}", by_size(&exact, device, best)));
        lines.push(format!("scan {name} offers{}", by_size(&fast, device, offers)));
    }
    lines
}

fn others(device: &DeviceTraits) -> Vec<String> {
    vec![
        format!("conv 3328x4 {}", best(ConvProblem(ConvShape::new(3328, 4)), device)),
        format!(
            "delta_net 16x32x128{}",
            by_size(&DeltaNetProblem::buckets(DeltaNetShape::new(16, 32, 128, 0.0)), device, best)
        ),
        format!("norm 4096 {}", best(NormProblem(NormShape::new(4096, 0.0)), device)),
        format!("norm 32x128 {}", best(NormProblem(NormShape::new(4096, 0.0).groups(32)), device)),
        format!("router 128 {}", best(RouterProblem::new(128, 8).unwrap(), device)),
        format!("e2m1 {}", best(E2m1Problem { output: FloatType::F32 }, device)),
    ]
}
