//! Numbers at the edges of their types: the largest activations, and f16 on a device that flushes subnormals.

use lutquant::FloatType::{F16, F32};
use lutquant::synthetic::{Random, sample_rows};
use lutquant::{Context, Format, Matrix, reference};

use crate::common::{Device, Wait, sample};
use crate::harness::matmul::Case;

#[test]
fn activations_may_be_as_large_as_documented() {
    // One scale, two scales, offsets, and a gain.
    let formats = [(Format::Iq4Nl, 1e-5), (Format::Q6K, 1e-6), (Format::Q4_1, 1e-3), (Format::Mxfp4, 1e-3)];
    for ((format, scale), size) in formats.into_iter().flat_map(|format| [(format, 1e36), (format, 8e37)]) {
        for n in sample(&[1], &[4, 65]) {
            let x = Random(2).values(n * 256).into_iter().map(|x| x * size);
            let case = Case::matmul(format, &[20, 256], n).blocks(Random(1).blocks(format, 20 * 256, scale)).x(x);
            let trial = case.on(Device::Full.shared()).wait();
            for (precision, kernel, outputs) in trial.check_variants().wait() {
                trial.expected.assert_mean_error(&outputs, precision, format_args!("{kernel}, {format}, {size:e}"));
            }
        }
    }
}

#[test]
fn the_largest_scales_meet_small_activations() {
    let x = Random(2).values(256).into_iter().map(|x| x * 1e-30);
    let case = Case::matmul(Format::Mxfp4, &[20, 256], 1).blocks(Random(1).blocks(Format::Mxfp4, 20 * 256, 1e37)).x(x);
    let trial = case.on(Device::Full.shared()).wait();
    for (precision, kernel, outputs) in trial.check_variants().wait() {
        trial.expected.assert_mean_error(&outputs, precision, kernel);
    }
}

#[test]
fn every_format_decodes_exactly_where_subnormals_are_flushed() {
    let gpu = flushing();
    for &format in Format::ALL {
        let blocks = sample_rows(format, 6, 256);
        let matrix = Matrix::new(format, &[6, 256], &blocks).unwrap();
        let y = gpu.create_zeroed_buffer(4 * 6 * 256).wait();
        gpu.submit(&gpu.dequantize(&gpu.upload(&matrix).wait()).prepare().wait().bind(&y).unwrap()).wait();
        assert!(gpu.read::<f32>(&y).wait() == reference::dequantize(&matrix, 0..6).unwrap(), "{format}");
    }
}

#[test]
fn every_f16_is_widened_exactly_where_subnormals_are_flushed() {
    let (gpu, all) = (flushing(), Vec::from_iter(0..=u16::MAX));
    let matrix = Matrix::new(Format::F16, &[256, 256], bytemuck::cast_slice(&all)).unwrap();
    let y = gpu.create_zeroed_buffer(4 << 16).wait();
    gpu.submit(&gpu.dequantize(&gpu.upload(&matrix).wait()).prepare().wait().bind(&y).unwrap()).wait();
    for (bits, actual) in all.into_iter().zip(gpu.read::<f32>(&y).wait()) {
        let expected = half::f16::from_bits(bits).to_f32();
        assert!(actual == expected || actual.is_nan() && expected.is_nan(), "{bits:#x} gives {actual:e}");
    }
}

#[test]
fn matmuls_keep_scales_activations_and_residuals_where_subnormals_are_flushed() {
    let gpu = flushing();
    for n in [1, 65] {
        let case = Case::matmul(Format::Iq4Xs, &[6, 256], n).blocks(sample_rows(Format::Iq4Xs, 6, 256));
        let subnormals: Vec<f32> = Random(2).values(n * 256).into_iter().map(|x| x * 5e-5).collect();
        case.x(reference::round(&subnormals, F16)).types(F16, F32).check_variants(&gpu).wait();
    }

    let zeros = gpu.upload(&Matrix::new(Format::Iq4Nl, &[2, 32], &[0; 36]).unwrap()).wait();
    let op = gpu.matmul(&zeros).output_type(F16).accumulate(true).prepare().wait();
    let (x, y) = (gpu.create_buffer(&[1.0f32; 32]).wait(), gpu.create_buffer(&[0x0001u16, 0x83FF]).wait());
    gpu.submit(&op.bind(&x, &y, 1).unwrap()).wait();
    assert_eq!(gpu.read::<u16>(&y).wait(), [0x0001, 0x83FF]);
}

/// A device whose `unpack2x16float` gives zero for subnormals, as WGSL allows.
fn flushing() -> Context {
    let gpu = Device::Full.open();
    gpu.corrupt_shaders("unpack2x16float(", "flushing_unpack(");
    gpu.corrupt_shaders(
        "@compute",
        "fn flushing_unpack(word: u32) -> vec2<f32> {
            return select(unpack2x16float(word), vec2(0.0), (vec2(word) & vec2(0x7C00u, 0x7C000000u)) == vec2(0u));
        }
        @compute",
    );
    gpu
}
