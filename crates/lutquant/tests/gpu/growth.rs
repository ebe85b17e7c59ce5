//! Large tensors, and what must not grow with them: pipelines, scratch memory and host memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use lutquant::synthetic::Random;
use lutquant::{Descriptor, FloatType, Format, Matrix, reference, wgpu};

use crate::common::process::alone;
use crate::common::{Device, Wait, adapter, assert_near, constant_rows, upload_ones};
use crate::harness::guarded::Columns;
use crate::harness::matmul::{Expected, OperandType, PRECISIONS};

#[test]
fn a_few_pipelines_serve_every_number_of_columns_and_every_layer() {
    let gpu = Device::Full.open();
    let op = gpu.matmul(&upload_ones(&gpu, &[64, 256])).max_columns(512).prepare().wait();
    let count = gpu.pipeline_count();
    assert!(count <= 12, "{count} pipelines");
    let [x, y] = [256, 64].map(|length| gpu.create_zeroed_buffer(4 * 512 * length).wait());
    for n in 1..=512 {
        assert!(op.bind(&x, &y, n).unwrap().dispatch_count() <= 2, "n = {n}");
    }
    gpu.matmul(&upload_ones(&gpu, &[64, 256])).max_columns(512).prepare().wait();
    assert_eq!(gpu.pipeline_count(), count);
}

#[test]
fn the_workspace_is_bounded_by_the_activations_of_one_op() {
    let (gpu, [n, k, slots]) = (Device::Full.open(), [512, 256, 4]);
    for m in [16, 16, 16, 20_000] {
        gpu.matmul(&upload_ones(&gpu, &[m, k])).max_columns(n).prepare().wait();
        assert!(gpu.workspace_bytes() <= 4 * (n * k) as u64, "{} bytes", gpu.workspace_bytes());
    }
    for experts in [8, 8, 1000] {
        gpu.experts(&upload_ones(&gpu, &[experts, 16, k]), slots).tuned_for(&[n]).prepare().wait();
        // Routing takes a few words for each slot.
        assert!(gpu.workspace_bytes() <= 4 * (n * (k + 5 * slots)) as u64, "{} bytes", gpu.workspace_bytes());
    }
}

#[test]
fn weights_take_little_more_than_their_file() {
    for (&format, k) in Format::ALL.iter().flat_map(|format| [(format, 2048), (format, 14336)]) {
        let bytes = Random(0).blocks(format, 32 * k, 0.01);
        let weights = Device::Full.shared().upload(&Matrix::new(format, &[32, k], &bytes).unwrap()).wait();
        let ratio = weights.gpu_bytes() as f64 / bytes.len() as f64;
        assert!(ratio <= 1.07, "{format} takes {ratio} times its bytes");
    }
}

#[test]
fn the_output_matrix_of_an_8b_model_works_at_default_limits() {
    // The rows repeat with a prime period, which no tile or segment shares.
    let (gpu, [m, k, period]) = (Device::WebGpu.open(), [128_256, 4096, 1009]);
    let descriptor = Descriptor::new(Format::Q5K, &[m, k]).unwrap();
    assert_eq!(descriptor.size_in_bytes() >> 20, 344);
    let (blocks, x) = (Random(1).blocks(Format::Q5K, period * k, 0.01), Random(2).values(k));
    let mut upload = gpu.begin_upload(&descriptor).wait();
    for start in (0..m).step_by(period) {
        upload.write(&blocks[..period.min(m - start) * descriptor.row_bytes()]).wait();
    }
    let y = gpu.multiply(&upload.finish().wait(), &x).wait();

    let matrix = Matrix::new(Format::Q5K, &[period, k], &blocks).unwrap();
    let expected = Expected::matmul(&matrix, &x, 1);
    expected.assert_met_by(&y[..period], OperandType::Int8, "the first rows");
    let nmse = reference::nmse(&y[period..], &y[..m - period]);
    assert!(y.len() == m && nmse < 1e-10, "later rows differ from the first, by {nmse}");
}

/// Only a discrete GPU gets the full size. For others, the binding limit shrinks with the experts.
#[test]
fn experts_beyond_four_gibibytes() {
    let is_discrete = adapter().1.get_info().device_type == wgpu::DeviceType::DiscreteGpu;
    let (gpu, [m, k]) = if is_discrete { (Device::Full.open(), [4096, 8192]) } else { (Device::Tiny.open(), [32, 32]) };
    let experts = 230;
    let descriptor = Descriptor::new(Format::Iq4Nl, &[experts, m, k]).unwrap();
    let last_start = descriptor.size_in_bytes() / experts as u64 * (experts as u64 - 1);
    assert!(last_start > if is_discrete { 1 << 32 } else { 2 << 16 });
    let mut upload = gpu.begin_upload(&descriptor).wait();
    for expert in 0..experts {
        upload.write(&constant_rows([expert as f32 + 1.0], k).repeat(m)).wait();
    }
    let weights = upload.finish().wait();

    // One token reads its ids itself, and many are routed.
    for (precision, tokens) in PRECISIONS.into_iter().flat_map(|precision| [(precision, 1), (precision, 460)]) {
        let ids: Vec<i32> = [229, 128, 0].into_iter().chain((0..230).cycle()).take(4 * tokens).collect();
        let x = gpu.create_buffer(&vec![1.0f32; tokens * k]).wait();
        let y = Columns::output(ids.len(), m, FloatType::F32).place(&gpu).wait();
        let op = gpu.experts(&weights, 4).precision(precision).tuned_for(&[tokens]).prepare().wait();
        gpu.submit(&op.bind(&x, &gpu.create_buffer(&ids).wait(), y.view(), tokens).unwrap()).wait();
        assert_near(
            &y.read().wait(),
            &ids.iter().flat_map(|id| vec![(id + 1) as f32 * k as f32; m]).collect::<Vec<_>>(),
        );
    }
}

#[test]
fn an_upload_needs_no_more_host_memory_for_ten_times_the_tensor() {
    alone(module_path!(), "an_upload_needs_no_more_host_memory_for_ten_times_the_tensor", || {
        let gpu = Device::WebGpu.open();
        let [small, large] = [4096, 40_960].map(|m| {
            let bytes = constant_rows([1.0], m / 2 * 8192);
            let half = Matrix::new(Format::Iq4Nl, &[m / 2, 8192], &bytes).unwrap();
            let before = LIVE.load(Relaxed);
            PEAK.store(before, Relaxed);
            // A joined matrix is the costliest source, because its pieces are copied.
            gpu.upload(&Matrix::gate_and_up(&half, &half).unwrap()).wait();
            PEAK.load(Relaxed) - before
        });
        assert!(large <= small + (1 << 20) && large < 16 << 20, "{small} bytes, then {large}");
    });
}

#[test]
#[ignore = "needs a Vulkan or DX12 GPU: lavapipe never reports a lack of memory"]
fn running_out_of_memory_is_an_error() {
    alone(module_path!(), "running_out_of_memory_is_an_error", || {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        descriptor.flags = wgpu::InstanceFlags::empty();
        // In per cent, which leaves the rest of the GPU's memory to other tests.
        descriptor.memory_budget_thresholds.for_resource_creation = Some(25);
        let instance = wgpu::Instance::new(descriptor.with_env());
        let adapters = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::all()));
        let same = adapters.iter().find(|other| other.get_info() == adapter().1.get_info()).unwrap();
        let gpu = lutquant::DeviceRequest::new().open_on(&instance, same).wait();

        let tebibyte = Descriptor::new(Format::F32, &[1 << 26, 1 << 12]).unwrap();
        for _ in 0..2 {
            let error = gpu.begin_upload(&tebibyte).refusal();
            assert!(matches!(error, lutquant::Error::OutOfMemory { .. }), "{error}");
            assert_eq!(error.to_string(), "the GPU ran out of memory while allocating weights");
            crate::common::assert_works(&gpu);
        }
    });
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

// SAFETY: both calls pass through to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(LIVE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller vouches for `layout`.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: `pointer` came from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}
