//! Bad input gets a typed error, and the ops work afterwards.

use lutquant::synthetic::Random;
use lutquant::{Error, FloatType, Format, Matrix, View, reference, wgpu};
use lutquant_testkit::for_all;
use proptest::prelude::*;

use super::check_all;
use crate::common::{Device, Wait, buffer_with};

#[test]
fn each_fault_has_its_error() {
    let (gpu, blocks) = (Device::WebGpu.shared(), Random(1).blocks(Format::Iq4Nl, 2 * 3 * 32, 1.0));
    let matrix = Matrix::new(Format::Iq4Nl, &[2, 3, 32], &blocks).unwrap();
    let weights = gpu.upload(&matrix).wait();
    let (all, get) = (gpu.dequantize(&weights).prepare().wait(), gpu.get_rows(&weights).prepare().wait());
    let [ids, y] = [16, 768].map(|bytes| gpu.create_zeroed_buffer(bytes).wait());
    let uniform = buffer_with(gpu, 768, wgpu::BufferUsages::UNIFORM);

    assert!(matches!(all.bind(y.slice(4..)), Err(Error::BufferTooShort { needed: 768, available: 764, .. })));
    assert!(matches!(all.bind_rows(y.slice(2..), 0..1), Err(Error::Misaligned { bytes: 2, .. })));
    assert!(matches!(all.bind(View::strided(&y, 31)), Err(Error::StrideTooShort { stride: 31, length: 32, .. })));
    assert!(matches!(all.bind(&uniform), Err(Error::BufferUsage { operand: "y", .. })));
    assert!(matches!(all.bind_rows(&y, 2..7), Err(Error::TooLarge { actual: 7, limit: 6, .. })));
    let backwards = std::ops::Range { start: 3, end: 2 };
    assert!(matches!(all.bind_rows(&y, backwards), Err(Error::TooLarge { actual: 3, limit: 2, .. })));

    assert!(matches!(get.bind(&ids, &y, 3), Err(Error::BufferTooShort { operand: "ids", needed: 24, .. })));
    assert!(matches!(get.bind(&ids, y.slice(..508), 2), Err(Error::BufferTooShort { operand: "y", needed: 512, .. })));
    assert!(matches!(get.bind(&ids, &y, usize::MAX), Err(Error::TooLarge { .. })));
    assert!(matches!(get.bind(&uniform, &y, 1), Err(Error::BufferUsage { operand: "ids", .. })));
    assert!(matches!(get.bind(y.slice(252..), &y, 1), Err(Error::Overlap { output: "y", other: "ids", .. })));
    ids.destroy();
    assert!(matches!(get.bind(&ids, &y, 1), Err(Error::Device { .. })));

    assert!(matches!(Device::Tiny.shared().get_rows(&weights).prepare().refusal(), Error::WrongContext { .. }));
    assert!(matches!(reference::get_rows(&matrix, &[0; 3]), Err(Error::NotMultiple { actual: 3, factor: 2, .. })));
    check_all(gpu, &matrix, FloatType::F32);
}

#[test]
fn rows_of_halves_cannot_share_a_word() {
    let gpu = Device::WebGpu.shared();
    let weights = gpu.upload(&Matrix::new(Format::F16, &[2, 33], &[0; 132]).unwrap()).wait();
    let op = gpu.dequantize(&weights).output_type(FloatType::F16).prepare().wait();
    let y = gpu.create_zeroed_buffer(136).wait();
    assert_eq!(op.bind(&y).unwrap_err().to_string(), "the stride of y is 66 bytes, which is not a multiple of 4");
    op.bind(View::strided(&y, 34)).unwrap();
}

#[test]
fn whatever_binds_also_runs() {
    let (gpu, blocks) = (Device::Tiny.shared(), Random(1).blocks(Format::Iq4Nl, 2 * 3 * 32, 1.0));
    let weights = gpu.upload(&Matrix::new(Format::Iq4Nl, &[2, 3, 32], &blocks).unwrap()).wait();
    let (all, get) = (gpu.dequantize(&weights).prepare().wait(), gpu.get_rows(&weights).prepare().wait());
    let arena = gpu.create_zeroed_buffer(200_000).wait();
    let size = || prop_oneof![4 => 0..7usize, 4 => 32..40usize, 1 => 0..60_000usize, 1 => Just(usize::MAX), 1 => any::<usize>()];
    let view = || (prop_oneof![0..600u64, 0..100_000u64], size());
    for_all(400, ([view(), view()], size(), size()), |(views, start, count)| {
        let [ids, y] = views.map(|(halves, stride)| View::strided(arena.slice(2 * halves..), stride));
        for bound in [get.bind(ids, y, count), all.bind_rows(y, start..count)] {
            match bound {
                Ok(call) => gpu.submit(&call).wait(),
                Err(error) => assert!(!matches!(error, Error::Device { .. }), "wgpu had to refuse it: {error}"),
            }
        }
    });
}
