//! Weights, from bytes on the host to tiles on the GPU.

mod descriptor;
#[cfg(feature = "files")]
mod from_files;
mod joint;
mod matrix;
mod piece;
mod row_format;
mod scale_and_bias;
mod segments;
mod upload;

use std::sync::Arc;

pub use descriptor::Descriptor;
pub(crate) use joint::Joint;
pub use matrix::{AsMatrix, Matrix};
pub(crate) use row_format::RowFormat;
pub(crate) use segments::SegmentPlan;
pub use upload::Upload;

use crate::Context;

/// A matrix, or a batch of them, on the GPU: still quantized, in a private layout that serves every op.
///
/// It is cheap to clone. Its memory is freed when the last clone, op and call that use it are dropped, or else once
/// the work that was submitted on it is done. To learn that, the last drop polls the device, without waiting.
#[derive(Clone, Debug)]
pub struct Weights(Arc<Uploaded>);

#[derive(Debug)]
pub(crate) struct Uploaded {
    context: Context,
    descriptor: Descriptor,
    table: wgpu::Buffer,
    segments: Vec<Segment>,
}

/// As much of a tensor as one binding holds.
#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub plan: SegmentPlan,
    pub buffer: wgpu::Buffer,
}

impl Drop for Uploaded {
    fn drop(&mut self) {
        self.context.poll_device();
    }
}

impl Weights {
    pub(crate) fn new(uploaded: Uploaded) -> Self {
        Self(Arc::new(uploaded))
    }

    /// The format and the shape.
    pub fn descriptor(&self) -> &Descriptor {
        &self.0.descriptor
    }

    /// The GPU memory that the weights take.
    pub fn gpu_bytes(&self) -> u64 {
        self.0.segments.iter().map(|segment| segment.buffer.size()).sum()
    }

    /// Frees the memory as soon as the work already submitted is done, for all clones. Submitting an op that uses the
    /// weights is then an error. A browser otherwise frees dropped weights only when it collects garbage.
    pub fn destroy(&self) {
        self.0.segments.iter().for_each(|segment| segment.buffer.destroy());
        self.0.context.poll_device();
    }

    pub(crate) fn context(&self) -> &Context {
        &self.0.context
    }

    pub(crate) fn segments(&self) -> &[Segment] {
        &self.0.segments
    }

    /// The format's lookup table. Formats without one get a few zeros, so that all bind alike.
    pub(crate) fn table(&self) -> &wgpu::Buffer {
        &self.0.table
    }
}
