//! The plumbing between this crate's own shaders and wgpu.

mod kernel;
mod scope;

use std::sync::Mutex;

use bytemuck::Pod;
pub use kernel::{Dispatch, Kernel};
use lutquant::wgpu::{self, Buffer, BufferUsages};
use lutquant::{Context, Weights};
use lutquant_shaders::{Shader, Wgsl, uniform};
pub use scope::scoped;

use crate::error::Result;
use crate::tasks::{Memo, lock};

/// `NAME.wgsl` beside the calling file, which lies in `FOLDER`. It has the same name whichever crate builds this source.
macro_rules! wgsl {
    ($folder:literal, $name:literal) => {
        lutquant_shaders::Wgsl {
            name: concat!("lutquant-llama/", $folder, "/", $name),
            text: include_str!(concat!($name, ".wgsl")),
        }
    };
}
pub(crate) use wgsl;

pub const COMMON: Wgsl = wgsl!("gpu", "common");

uniform! {
    pub struct Batch {
        position: u32,
        count: u32,
    }
}

/// What one model has made on a device.
pub struct Resources {
    pub gpu: Context,
    kernels: Memo<Shader, Result<Kernel>>,
    shared: Memo<(&'static str, u64), Result<Buffer>>,
    buffers: Mutex<Vec<Buffer>>,
    /// Last, since dropping them polls the device, which frees what was dropped before.
    weights: Mutex<Vec<Weights>>,
}

impl Resources {
    pub fn new(gpu: &Context) -> Self {
        let (buffers, weights) = Default::default();
        Self { gpu: gpu.clone(), kernels: Memo::new(), shared: Memo::new(), buffers, weights }
    }

    pub async fn kernel(&self, shader: Shader) -> Result<Kernel> {
        self.kernels.get(shader.clone(), Kernel::compile(&self.gpu, shader)).await
    }

    pub async fn zeros(&self, bytes: u64) -> Result<Buffer> {
        // A binding must hold at least one element of its array.
        Ok(self.own(self.gpu.create_zeroed_buffer(bytes.max(32)).await?))
    }

    pub async fn filled<T: Pod>(&self, values: &[T]) -> Result<Buffer> {
        Ok(self.own(self.gpu.create_buffer(values).await?))
    }

    /// A buffer that all blocks with the same `role` and size take turns in.
    pub async fn scratch(&self, role: &'static str, bytes: u64) -> Result<Buffer> {
        self.shared(role, bytes, self.zeros(bytes)).await
    }

    /// The buffer that the first to ask for `role` and `size` makes.
    pub async fn shared(
        &self,
        role: &'static str,
        size: u64,
        make: impl Future<Output = Result<Buffer>>,
    ) -> Result<Buffer> {
        self.shared.get((role, size), make).await
    }

    pub fn own_weights(&self, weights: &Weights) {
        lock(&self.weights).push(weights.clone());
    }

    fn own(&self, buffer: Buffer) -> Buffer {
        lock(&self.buffers).push(buffer.clone());
        buffer
    }
}

impl Drop for Resources {
    fn drop(&mut self) {
        // A browser would keep them until it collects garbage.
        if cfg!(target_family = "wasm") {
            lock(&self.buffers).iter().for_each(Buffer::destroy);
            lock(&self.weights).iter().for_each(Weights::destroy);
        }
    }
}

/// A uniform that a shader may also write. Call this inside an error scope.
pub fn uniform_buffer<T: Pod>(gpu: &Context, value: T) -> Buffer {
    let usage = BufferUsages::UNIFORM | BufferUsages::STORAGE | BufferUsages::COPY_DST;
    let size = size_of::<T>().next_multiple_of(16) as u64;
    let buffer =
        gpu.device().create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false });
    gpu.queue().write_buffer(&buffer, 0, bytemuck::bytes_of(&value));
    buffer
}
