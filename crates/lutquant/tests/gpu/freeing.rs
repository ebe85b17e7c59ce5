//! Weights give their memory back without the app polling the device.
// wgpu has no allocator of its own to ask on Metal.
#![cfg(not(target_vendor = "apple"))]

use std::time::{Duration, Instant};

use lutquant::{Call, Context, Weights};

use crate::common::{Device, Wait, upload_ones};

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
    let allocations = gpu.device().generate_allocator_report().expect("the back end reports allocations").allocations;
    allocations
        .iter()
        .filter(|allocation| allocation.name == "lutquant weights")
        .map(|allocation| allocation.size)
        .sum()
}

#[track_caller]
fn assert_comes_true(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "the memory is still held");
        std::thread::sleep(Duration::from_millis(10));
    }
}
