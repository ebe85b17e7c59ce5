//! Weights give their memory back without the app polling the device.
// wgpu has no allocator of its own to ask on Metal.
#![cfg(not(target_vendor = "apple"))]

use std::time::Duration;

use lutquant::{Call, Context, Format, Matrix, Weights};

use crate::common::process::{assert_comes_true, bytes_labelled};
use crate::common::{Device, Frames, Wait, assert_near, assert_works, constant_rows, upload_ones};

/// 2.25 MiB of IQ4_NL.
const SHAPE: [usize; 2] = [4096, 1024];

#[test]
fn destroying_frees_them_once_the_work_is_done() {
    let (gpu, weights, _call) = after_a_submission();
    assert_comes_true(|| {
        weights.destroy();
        bytes_of_weights(&gpu) == 0
    });
}

#[test]
fn dropping_the_last_call_frees_them() {
    // Only a poll could show that the work is done, so each try gives it longer.
    let mut pause = Duration::from_millis(50);
    assert_comes_true(|| {
        let (gpu, weights, call) = after_a_submission();
        drop(weights);
        assert!(bytes_of_weights(&gpu) > 0);
        gpu.submit(&call).wait();
        pause *= 2;
        std::thread::sleep(pause);
        drop(call);
        bytes_of_weights(&gpu) == 0
    });
}

#[test]
fn an_upload_takes_the_place_of_weights_that_were_dropped_while_in_use() {
    let (gpu, weights, call) = after_a_submission();
    let (descriptor, bytes) = (weights.descriptor().clone(), bytes_of_weights(&gpu));
    drop((weights, call));
    assert_comes_true(|| {
        let _upload = gpu.begin_upload(&descriptor).wait();
        bytes_of_weights(&gpu) == bytes
    });
}

#[test]
fn a_future_that_is_dropped_after_any_poll_leaves_nothing() {
    let gpu = Device::WebGpu.open();
    // Four pieces, so that some are being repacked while others are on their way.
    let (shape, x) = ([12_288, 2048], vec![1.0; 2048]);
    let blocks = constant_rows([1.0], shape[0] * shape[1]);
    let matrix = Matrix::new(Format::Iq4Nl, &shape, &blocks).unwrap();
    for polls in 1.. {
        let mut future = Frames::new(async { gpu.multiply(&gpu.upload(&matrix).await?, &x).await });
        let result = (0..polls).find_map(|_| future.poll_when_woken());
        drop(future);
        assert_comes_true(|| bytes_of_weights(&gpu) + bytes_labelled(&gpu, "lutquant staging") == 0);
        assert_works(&gpu);
        if let Some(y) = result {
            assert_near(&y.unwrap(), &[2048.0; 12_288]);
            return assert!(polls > 4, "it took only {polls} polls");
        }
    }
}

#[test]
fn a_read_that_is_dropped_while_the_gpu_copies_leaves_nothing() {
    let gpu = Device::WebGpu.open();
    let buffer = gpu.create_zeroed_buffer(32 << 20).wait();
    for _ in 0..8 {
        assert!(Frames::new(gpu.read::<u32>(&buffer)).poll().is_none());
        assert_comes_true(|| bytes_labelled(&gpu, "lutquant staging") == 0);
    }
}

fn after_a_submission() -> (Context, Weights, Call) {
    let gpu = Device::WebGpu.open();
    let weights = upload_ones(&gpu, &SHAPE);
    let [y, x] = SHAPE.map(|length| gpu.create_zeroed_buffer(4 * length as u64).wait());
    let call = gpu.matmul(&weights).prepare().wait().bind(&x, &y, 1).unwrap();
    gpu.submit(&call).wait();
    assert!(bytes_of_weights(&gpu) >= weights.gpu_bytes());
    (gpu, weights, call)
}

fn bytes_of_weights(gpu: &Context) -> u64 {
    bytes_labelled(gpu, "lutquant weights")
}
