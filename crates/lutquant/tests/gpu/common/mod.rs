//! What only the native tests need beside the harness: their devices, blocking, and weights that are all ones.

mod devices;
mod frames;
mod ones;
pub mod process;

pub use devices::{Device, adapter, experimental, open_with, sample};
pub use frames::Frames;
pub use ones::{assert_close, assert_near, assert_works, constant_rows, upload_ones};

use lutquant::{Context, wgpu};

/// `future.wait()` for `block_on(future).unwrap()`, and `future.refusal()` for its error.
pub trait Wait<T>: Future<Output = Result<T, lutquant::Error>> + Sized {
    #[track_caller]
    fn wait(self) -> T {
        match pollster::block_on(self) {
            Ok(value) => value,
            Err(error) => panic!("{error}"),
        }
    }

    #[track_caller]
    fn refusal(self) -> lutquant::Error {
        pollster::block_on(self).err().expect("it was not refused")
    }
}

impl<T, F: Future<Output = Result<T, lutquant::Error>>> Wait<T> for F {}

/// Submits one pass, as an app does.
pub fn submit_pass(gpu: &Context, record: impl FnOnce(&mut wgpu::ComputePass<'_>)) {
    let mut encoder = gpu.device().create_command_encoder(&Default::default());
    record(&mut encoder.begin_compute_pass(&Default::default()));
    gpu.queue().submit([encoder.finish()]);
}

pub fn buffer_with(gpu: &Context, size: u64, usage: wgpu::BufferUsages) -> wgpu::Buffer {
    gpu.device().create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
}

/// Asserts an error's variant and its whole message.
macro_rules! refused {
    ($result:expr, $variant:ident, $message:expr) => {{
        let error: lutquant::Error = $result.err().expect("it was not refused");
        assert!(matches!(error, lutquant::Error::$variant { .. }), "{error:?}");
        assert_eq!(error.to_string(), $message);
    }};
}
pub(crate) use refused;

pub fn zeros(gpu: &Context, numbers: u64) -> wgpu::Buffer {
    gpu.create_zeroed_buffer(4 * numbers).wait()
}
