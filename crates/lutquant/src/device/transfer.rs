//! Buffers, and the bytes that move in and out of them.

use wgpu::BufferUsages;

use super::{Pace, STEP_BYTES};
use crate::error::Result;
use crate::{Context, Error};

/// A buffer that the host maps, for one transfer.
pub(crate) struct Staging(pub wgpu::Buffer);

impl Context {
    /// Call this inside an error scope.
    pub(crate) fn storage_buffer(&self, label: &str, size: u64) -> wgpu::Buffer {
        self.buffer(label, size, BufferUsages::STORAGE | BufferUsages::COPY_DST | BufferUsages::COPY_SRC)
    }

    /// Call this inside an error scope.
    pub(crate) fn buffer(&self, label: &str, size: u64, usage: BufferUsages) -> wgpu::Buffer {
        self.device().create_buffer(&wgpu::BufferDescriptor {
            label: Some(label),
            size,
            usage,
            mapped_at_creation: false,
        })
    }

    /// A storage buffer that holds `bytes`, padded to whole words. Call this inside an error scope.
    pub(crate) fn filled_buffer(&self, label: &str, bytes: &[u8]) -> wgpu::Buffer {
        let buffer = self.storage_buffer(label, bytes.len().next_multiple_of(4) as u64);
        let (words, rest) = bytes.split_at(bytes.len() & !3);
        self.queue().write_buffer(&buffer, 0, words);
        if !rest.is_empty() {
            self.queue().write_buffer(&buffer, words.len() as u64, &[rest, &[0; 3]].concat()[..4]);
        }
        buffer
    }

    /// Call this inside an error scope.
    pub(crate) fn bind_group<'a>(
        &self,
        layout: &wgpu::BindGroupLayout,
        buffers: impl IntoIterator<Item = wgpu::BufferBinding<'a>>,
    ) -> wgpu::BindGroup {
        let entry =
            |(binding, buffer)| wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(buffer) };
        let entries: Vec<_> = (0..).zip(buffers).map(entry).collect();
        self.device().create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
    }

    /// A mapped buffer to copy from. Call this inside an error scope.
    pub(crate) fn upload_staging(&self, size: u64) -> Staging {
        Staging(self.device().create_buffer(&wgpu::BufferDescriptor {
            label: Some("lutquant staging"),
            size,
            usage: BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
            mapped_at_creation: true,
        }))
    }

    /// Call this inside an error scope.
    fn download_staging(&self, size: u64) -> Staging {
        Staging(self.buffer("lutquant staging", size, BufferUsages::MAP_READ | BufferUsages::COPY_DST))
    }

    /// For a device's first download, wgpu allocates a block of host memory, which it keeps. That takes about a frame,
    /// and holds up the app's submissions even from another thread, so this has it done before the frames begin.
    pub(crate) fn prepare_to_download(&self) {
        // If this fails, so does the download, which can report it.
        _ = self.scoped_now("reading a buffer", || self.download_staging(4));
    }

    /// Fills `bytes` with whole words of `source`, as they are after all that was submitted before the first `poll`.
    pub(super) async fn download(&self, source: &wgpu::Buffer, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let size = bytes.len() as u64;
        let started = self.scoped("reading a buffer", || {
            let staging = self.download_staging(size);
            let mut encoder = self.device().create_command_encoder(&Default::default());
            encoder.copy_buffer_to_buffer(source, offset, &staging.0, 0, size);
            self.queue().submit([encoder.finish()]);
            let mapped = self.completion(|signal| {
                staging.0.map_async(wgpu::MapMode::Read, .., |result| _ = result.map(|()| signal.send()));
            });
            (staging, mapped, self.end_of_submissions())
        });
        // If this future is dropped, wgpu 30 cancels the mapping at once. `_copy` then has the device polled to its end.
        let (staging, mapped, _copy) = started.await?;
        mapped.end().await?;
        let mut pace = Pace::start();
        for (start, step) in (0..).step_by(STEP_BYTES).zip(bytes.chunks_mut(STEP_BYTES)) {
            let range = start..start + step.len() as u64;
            step.copy_from_slice(&staging.0.get_mapped_range(range).map_err(|_| Error::DeviceLost)?);
            pace.keep().await;
        }
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // A browser would keep it until it collects garbage. Natively this would wait for any thread that polls.
        if cfg!(target_family = "wasm") {
            self.0.destroy();
        }
    }
}
