//! Weights, from bytes on the host to tiles on the GPU.

mod descriptor;
#[cfg(feature = "files")]
mod from_files;
mod matrix;
mod parts;
mod row_terms;
mod upload;

use std::sync::Arc;

pub use descriptor::Descriptor;
use lutquant_shaders::weights::Rows;
pub use matrix::{AsMatrix, Matrix};
pub(crate) use parts::PartPlan;
pub use upload::Upload;

use crate::Context;

/// A matrix, or a batch of them, on the GPU: still quantized, in a private layout that serves every op.
///
/// It is cheap to clone. Its memory is freed when the last clone, op and call that use it are dropped.
#[derive(Clone, Debug)]
pub struct Weights(Arc<Uploaded>);

#[derive(Debug)]
struct Uploaded {
    context: Context,
    descriptor: Descriptor,
    table: wgpu::Buffer,
    parts: Vec<Part>,
}

/// As much of a tensor as one binding holds.
#[derive(Debug)]
pub(crate) struct Part {
    pub plan: PartPlan,
    pub buffer: wgpu::Buffer,
}

impl Weights {
    /// The format and the shape.
    pub fn descriptor(&self) -> &Descriptor {
        &self.0.descriptor
    }

    /// The GPU memory that the weights take.
    pub fn gpu_bytes(&self) -> u64 {
        self.0.parts.iter().map(|part| part.buffer.size()).sum()
    }

    /// Frees the memory as soon as the work already submitted is done, for all clones. Submitting an op that uses the
    /// weights is then an error. A browser otherwise frees dropped weights only when it collects garbage.
    pub fn destroy(&self) {
        self.0.parts.iter().for_each(|part| part.buffer.destroy());
    }

    pub(crate) fn context(&self) -> &Context {
        &self.0.context
    }

    pub(crate) fn parts(&self) -> &[Part] {
        &self.0.parts
    }

    /// The format's lookup table. Formats without one get a few zeros, so that all bind alike.
    pub(crate) fn table(&self) -> &wgpu::Buffer {
        &self.0.table
    }
}

impl Descriptor {
    /// What a shader needs to know. An empty row counts as one chunk of zeros, which makes its products zero.
    pub(crate) fn shader_rows(&self) -> Rows {
        let chunks = self.row_length().div_ceil(lutquant_block::decoder::CHUNK).max(1) as u32;
        Rows { format: self.format().name(), decoder: self.format().spec().decoder, chunks }
    }
}
