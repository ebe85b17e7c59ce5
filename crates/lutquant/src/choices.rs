//! A snapshot of the kernels that devices choose, so that a change to any default shows as a diff.
//!
//! After a deliberate change, run this test with `UPDATE_EXPECT=1` and commit the file.
#![cfg(all(feature = "iq1", feature = "iq2", feature = "iq3", feature = "iq4", feature = "fp4", feature = "linear"))]

use crate::device::DeviceTraits;
use crate::{ConvShape, Descriptor, FloatType, Format, Precision, ScanShape};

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
    expect_test::expect_file!["../tests/data/choices.txt"].assert_eq(&lines.concat());
}

fn devices() -> [(&'static str, DeviceTraits); 7] {
    let bare = DeviceTraits::baseline(&wgpu::Limits::default());
    let browser =
        DeviceTraits { subgroups: true, packed_dots: true, max_threads: 1024, workgroup_bytes: 32 << 10, ..bare };
    let with_matrices =
        |side, subgroup_widths| DeviceTraits { cooperative_side: Some(side), subgroup_widths, ..browser };
    [
        ("bare", bare),
        ("browser", browser),
        ("lavapipe", with_matrices(8, [8, 8])),
        ("apple", DeviceTraits { packed_dots_are_native: false, ..with_matrices(8, [4, 64]) }),
        ("radeon", DeviceTraits { is_large: true, workgroup_bytes: 64 << 10, ..with_matrices(16, [32, 64]) }),
        ("h100", DeviceTraits { is_large: true, workgroup_bytes: 48 << 10, ..with_matrices(16, [32, 32]) }),
        ("h100-default-limits", DeviceTraits { is_large: true, packed_dots: true, subgroup_widths: [32, 32], ..bare }),
    ]
}

/// Each choice after the first size that it serves.
fn by_size(choices: impl IntoIterator<Item = (u32, impl ToString)>) -> String {
    let mut choices: Vec<_> = choices.into_iter().map(|(size, kernel)| (size, kernel.to_string())).collect();
    choices.dedup_by(|later, earlier| later.1 == earlier.1);
    choices.iter().map(|(size, kernel)| format!(" {size}={kernel}")).collect()
}

fn matmuls(device: &DeviceTraits) -> Vec<String> {
    let mut lines = Vec::new();
    for (format, shape) in FORMATS.into_iter().flat_map(|format| SHAPES.map(|shape| (format, shape))) {
        let rows = Descriptor::new(format, &shape).unwrap().shader_rows();
        let problems = |precision| {
            let (matrices, matrix_rows) = (shape[0] as u32, shape[1] as u32);
            crate::product::RUNGS
                .map(|columns| (columns, crate::product::Problem { rows, matrix_rows, matrices, columns, precision }))
        };
        let name = format!("matmul {format} {}x{}x{}", shape[0], shape[1], shape[2]);
        let best = |precision| by_size(problems(precision).map(|(n, problem)| (n, problem.best(device))));
        lines.push(format!("{name} Fast{}", best(Precision::Fast)));
        if format == Format::Iq2S {
            lines.push(format!("{name} Exact{}", best(Precision::Exact)));
        }
        if format == Format::Iq2S && shape == SHAPES[0] {
            let offers = problems(Precision::Fast).map(|(n, problem)| (n, format!("{:?}", problem.variants(device))));
            lines.push(format!("{name} offers{}", by_size(offers)));
        }
    }
    lines
}

fn rows(device: &DeviceTraits) -> Vec<String> {
    let line = |format: Format, output: FloatType| {
        let choice = |k: u32| {
            let kernel = crate::rows::kernel_for(&Descriptor::new(format, &[k as usize]).unwrap(), output, device);
            (k, format!("{}:{}", if kernel.may_pack { "packing" } else { "plain" }, kernel.threads))
        };
        format!("rows {format} {output:?}{}", by_size([256, 512, 4096].map(choice)))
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
        let problems = |precision| {
            crate::ssm::choose::RUNGS.map(|tokens| (tokens, crate::ssm::choose::Problem { shape, tokens, precision }))
        };
        for precision in [Precision::Fast, Precision::Exact] {
            let best = problems(precision).map(|(tokens, problem)| (tokens, problem.best(device)));
            lines.push(format!("scan {name} {precision:?}{}", by_size(best)));
        }
        let offers = problems(Precision::Fast).map(|(n, problem)| (n, format!("{:?}", problem.variants(device))));
        lines.push(format!("scan {name} offers{}", by_size(offers)));
    }
    lines
}

fn others(device: &DeviceTraits) -> Vec<String> {
    let conv = crate::ssm::convolution::settings(&ConvShape::new(3328, 4), device);
    let e2m1 = crate::e2m1::kernel_for(crate::e2m1::METHODS[0], FloatType::F32, device);
    let method = format!("{:?}", e2m1.method).to_lowercase();
    vec![format!("conv 3328x4 direct:{}", conv.threads), format!("e2m1 {method}:{}", e2m1.threads)]
}
