//! The cooperative matmul in the geometries that large GPUs choose, which small test shapes never bring about.

use lutquant::FloatType::{F16, F32};
use lutquant::synthetic::Random;
use lutquant::wgpu::{Backend, DeviceType, Features};
use lutquant::{Context, Format, Gate, Kernel, Precision};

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
const SMALL_SKINNY: [&str; 3] = ["2.1.4.1.1.2.4", "1.1.2.2.2.4.4", "1.1.4.2.1.8.8"];
const FULL_SIZE_SKINNY: [&str; 4] = ["2.1.4.1.1.4.8", "2.1.4.2.1.4.4", "1.1.4.4.1.8.8", "1.1.2.1.2.8.8"];

#[test]
fn every_geometry_gives_every_kind_of_output() {
    check_outputs("cooperative", sample(&SMALL, &FULL_SIZE));
}

#[test]
fn every_skinny_geometry_gives_every_kind_of_output() {
    check_outputs("cooperative-skinny", sample(&SMALL_SKINNY, &FULL_SIZE_SKINNY));
}

fn check_outputs(name: &str, geometries: Vec<&str>) {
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
    for (turn, geometry) in geometries.into_iter().enumerate() {
        let others: Vec<_> = (1..cases.len()).map(|offset| turn + offset).collect();
        for index in sample(&[turn], &others) {
            cases[index % cases.len()].on(gpu).wait().check(Precision::Fast, named(gpu, name, geometry)).wait();
        }
    }
}

/// The last number is the slices. Some of them end beyond k, or lie wholly beyond it.
#[test]
fn slices_of_k_add_up_before_every_kind_of_output() {
    let (gpu, m, k) = (Device::Full.shared(), 1100, 352);
    let cases = [
        ("2.2.1.2.2.2.4.2", Case::matmul(Format::Iq4Nl, &[m + 1, k], 19).bias().types(F32, F16).accumulate()),
        ("4.2.2.1.1.1.4.3", Case::matmul(Format::Mxfp4, &[2 * m, k], 9).gate(Gate::SwiGlu).scales(&[0.5])),
        ("2.1.1.1.2.2.4.8", Case::matmul(Format::Q8_0, &[70, k], 530).norm().gate_against(Gate::GeGlu, 70)),
        ("4.1.2.1.4.2.8.2", Case::matmul(Format::Iq4Nl, &[70, k], 40).columns_per_part(24).output_scale(0.5)),
    ];
    for (geometry, case) in cases {
        case.on(gpu).wait().check(Precision::Fast, cooperative(gpu, geometry)).wait();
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
    // The pass that converts x holds 16384 numbers at a time.
    let (gpu, k) = (Device::Full.shared(), 2 * 16384 + 96);
    let positions = [0, 16383, 16384, 32767, 32768, k - 1];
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
        let kernel = cooperative(gpu, geometry).unwrap_or_else(|| parsed("cooperative", "8.8", geometry));
        let error = gpu.matmul(&weights).kernel(kernel).prepare().refusal();
        assert!(error.to_string().starts_with("unsupported: the kernel cooperative:"), "{error}");
    }
}

fn cooperative(gpu: &Context, geometry: &str) -> Option<Kernel> {
    named(gpu, "cooperative", geometry)
}

/// `geometry` with the device's `MMA_DIM` and subgroup width. A device without such kernels runs its own choice instead.
fn named(gpu: &Context, name: &str, geometry: &str) -> Option<Kernel> {
    let kernels = gpu.matmul(&upload_ones(gpu, &[64, 64])).max_columns(64).kernels();
    let own = kernels.iter().find_map(|kernel| Some(kernel.to_string().strip_prefix(&format!("{name}:"))?.to_owned()));
    let (info, features) = (gpu.device().adapter_info(), gpu.device().features());
    let has_matrices = features.contains(Features::EXPERIMENTAL_COOPERATIVE_MATRIX) && info.backend != Backend::Metal;
    let has_barriers = info.vendor == 0x10DE || info.device_type == DeviceType::Cpu;
    assert_eq!(own.is_some(), has_matrices && (name == "cooperative" || has_barriers));
    own.map(|own| parsed(name, &own.split('.').take(2).collect::<Vec<_>>().join("."), geometry))
}

fn parsed(name: &str, mma_dim_and_width: &str, geometry: &str) -> Kernel {
    Kernel::parse(&format!("{name}:{mma_dim_and_width}.{geometry}.1")).unwrap()
}
