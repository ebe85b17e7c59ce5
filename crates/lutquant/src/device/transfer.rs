//! Buffers, and the bytes that move in and out of them.

use std::panic::{AssertUnwindSafe, catch_unwind};

use futures_channel::oneshot;
use wgpu::BufferUsages;

use crate::error::Result;
use crate::{Context, Error};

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

    /// Submits a copy of `size` bytes of `source`, both in whole words. Its arrival also shows that everything
    /// submitted before it is done, and that the device still lives.
    pub(crate) async fn start_download(&self, source: &wgpu::Buffer, offset: u64, size: u64) -> Result<Download> {
        let download = self.scoped("reading a buffer", || {
            let staging = self.buffer("lutquant download", size, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
            let mut encoder = self.device().create_command_encoder(&Default::default());
            encoder.copy_buffer_to_buffer(source, offset, &staging, 0, size);
            let submission = self.queue().submit([encoder.finish()]);
            let (sender, mapped) = oneshot::channel();
            staging.map_async(wgpu::MapMode::Read, .., move |result| _ = sender.send(result));
            Download { device: self.device().clone(), staging, submission, mapped }
        });
        download.await
    }

    /// Frees what only finished submissions still hold. wgpu notices that they are finished when it is polled.
    pub(crate) fn reclaim(&self) {
        if !self.is_lost_now() {
            _ = poll(self.device(), wgpu::PollType::Poll);
        }
    }
}

#[derive(Debug)]
pub(crate) struct Download {
    device: wgpu::Device,
    staging: wgpu::Buffer,
    submission: Option<wgpu::SubmissionIndex>,
    mapped: oneshot::Receiver<Result<(), wgpu::BufferAsyncError>>,
}

impl Download {
    pub async fn finish<T>(self, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        poll(&self.device, wgpu::PollType::Wait { submission_index: self.submission, timeout: None })?;
        if !matches!(self.mapped.await, Ok(Ok(()))) {
            return Err(Error::DeviceLost);
        }
        let value = read(&self.staging.get_mapped_range(..).map_err(|_| Error::DeviceLost)?);
        // A browser would keep it until it collects garbage.
        self.staging.destroy();
        Ok(value)
    }
}

fn poll(device: &wgpu::Device, poll_type: wgpu::PollType) -> Result<()> {
    // A browser cannot wait, and need not: its event loop runs the callbacks.
    if cfg!(target_family = "wasm") {
        return Ok(());
    }
    // wgpu panics if it finds that the driver has lost the device.
    let poll = AssertUnwindSafe(|| device.poll(poll_type));
    catch_unwind(poll).ok().and_then(Result::ok).map(drop).ok_or(Error::DeviceLost)
}
