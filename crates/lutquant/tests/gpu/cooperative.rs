//! The cooperative matmul in the geometries that large GPUs choose, which small test shapes never bring about.

use lutquant::FloatType::{F16, F32};
use lutquant::synthetic::Random;
use lutquant::{Context, Format, Gate, Kernel, Precision, wgpu};

use crate::common::{Device, Wait, sample, upload_ones};
use crate::harness::matmul::Case;

/// The numbers are: subgroups along m and n, a subgroup's fragments along m and n, `BLOCK_K` in chunks, `SPLIT_K`, and
/// the subgroups that store at a time. These cover each way in which threads share the staging and the storing.
const SMALL: [&str; 6] =
    ["4.2.2.1.1.1.4", "2.2.1.2.2.2.4", "4.1.2.1.4.2.8", "1.2.2.1.2.4.8", "8.1.1.3.2.1.4", "2.1.1.1.2.2.4"];
const FULL_SIZE: [&str; 8] = [
    "8.1.2.3.2.1.4",
    "8.1.2.3.1.1.8",
    "4.2.4.4.1.1.8",
    "2.2.4.4.2.2.8",
    "2.2.4.2.2.2.4",
    "4.1.2.2.4.2.4",
    "2.1.2.4.4.4.8",
    "2.1.1.1.8.4.8",
];

#[test]
fn every_geometry_gives_every_kind_of_output() {
    let gpu = Device::Full.shared();
    // Whole workgroups and ragged ones, and a k that ends inside a `BLOCK_K`.
    let (m, k, n) = (300, 352, 150);
    let cases = [
        Case::matmul(Format::Iq4Nl, &[m + 1, k], n),
        Case::matmul(Format::Iq4Nl, &[m, k], n).gate(Gate::SwiGlu).bias().types(F32, F16),
        Case::experts(Format::Mxfp4, &[2, m, k], n, 2).scales(&[0.5, -3.0]).accumulate(),
        Case::matmul(Format::Q8_0, &[m + 1, k], n).types(F16, F16).accumulate(),
        Case::experts(Format::Iq4Nl, &[2, m, k], n, 2).bias().sum_slots().output_scale(0.5).accumulate(),
        Case::matmul(Format::Iq4Nl, &[m + 1, k], n).norm().gate_against(Gate::GeGlu, m + 1).types(F32, F16),
    ];
    for (turn, geometry) in sample(&SMALL, &FULL_SIZE).into_iter().enumerate() {
        let others: Vec<_> = (1..cases.len()).map(|offset| turn + offset).collect();
        for index in sample(&[turn], &others) {
            cases[index % cases.len()].on(gpu).wait().check(Precision::Fast, cooperative(gpu, geometry)).wait();
        }
    }
}

/// RDNA's drivers pick one of two widths, and the kernel is built for the wider.
#[test]
fn it_is_right_with_fewer_lanes_than_it_allows_for() {
    let gpu = Device::Full.shared();
    let widened = |kernel: Kernel| {
        let text = kernel.to_string();
        let (name_and_dim, rest) = text.split_once('.').unwrap();
        Kernel::parse(&format!("{name_and_dim}.64.{}", rest.split_once('.').unwrap().1)).unwrap()
    };
    let kernel = cooperative(gpu, "2.1.1.1.2.2.4").map(widened);
    Case::matmul(Format::Iq4Nl, &[70, 160], 40).on(gpu).wait().check(Precision::Fast, kernel).wait();
}

#[test]
fn a_long_column_is_normalised_by_its_largest_number_wherever_that_lies() {
    let (gpu, k) = (Device::Full.shared(), 2 * 4096 + 96);
    let positions = [0, 4095, 4096, 8191, 8192, k - 1];
    let mut x = Random(1).values(positions.len() * k);
    for (column, position) in positions.into_iter().enumerate() {
        x[column * k + position] = 3e6;
    }
    let case = Case::matmul(Format::Iq4Nl, &[3, k], positions.len()).x(x);
    case.on(gpu).wait().check(Precision::Fast, cooperative(gpu, SMALL[3])).wait();
}

#[test]
fn a_geometry_whose_counts_do_not_divide_is_refused() {
    let gpu = Device::Full.shared();
    let weights = upload_ones(gpu, &[16, 64]);
    for geometry in ["3.1.2.1.2.2.2", "2.1.2.1.3.2.4", "2.1.2.1.2.4.2", "2.2.1.1.2.2.6"] {
        let kernel = cooperative(gpu, geometry).unwrap_or_else(|| parsed("8.8", geometry));
        let error = gpu.matmul(&weights).kernel(kernel).prepare().refusal();
        assert!(error.to_string().starts_with("unsupported: the kernel cooperative:"), "{error}");
    }
}

/// `geometry` with the device's `MMA_DIM` and subgroup width. A device without cooperative matrices runs its own
/// choice instead.
fn cooperative(gpu: &Context, geometry: &str) -> Option<Kernel> {
    let kernels = gpu.matmul(&upload_ones(gpu, &[64, 64])).max_columns(64).kernels();
    let own = kernels.iter().find_map(|kernel| Some(kernel.to_string().strip_prefix("cooperative:")?.to_owned()));
    let has_feature = gpu.device().features().contains(wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX);
    assert_eq!(own.is_some(), has_feature && gpu.device().adapter_info().backend != wgpu::Backend::Metal);
    own.map(|own| parsed(&own.split('.').take(2).collect::<Vec<_>>().join("."), geometry))
}

fn parsed(mma_dim_and_width: &str, geometry: &str) -> Kernel {
    Kernel::parse(&format!("cooperative:{mma_dim_and_width}.{geometry}.1")).unwrap()
}
