//! Brings activations into the layout that a kernel reads.

use std::sync::Arc;

use lutquant_block::decoder::CHUNK;
use lutquant_shaders::{Shader, uniform};

use crate::call::{Bound, BufferRange, Operand, Plan, copy_shader};
use crate::device::Program;
use crate::error::{Result, checked_epsilon, ensure_at_most};
use crate::{Context, FloatType};

const THREADS: u32 = 256;

/// The layout in which a kernel reads activations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activations {
    /// Whole chunks of aligned vectors, which the caller's own often are.
    F32,
    /// As quantize_x/int8.wgsl writes them.
    Int8,
    /// As quantize_x/f16.wgsl writes them.
    F16,
}

/// The pass that makes a layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Conversion {
    pub layout: Activations,
    pub has_norm: bool,
    /// Of a column.
    pub chunks: u32,
}

/// The constants of an RMS norm that is fused into a matmul.
#[derive(Debug)]
pub(super) struct Norm {
    /// Padded with zeros to whole chunks.
    pub gains: wgpu::Buffer,
    pub epsilon: f32,
    gains_on_host: Arc<[f32]>,
}

/// One window of the caller's activations.
pub(super) struct Source<'a> {
    pub x: Operand<'a>,
    pub number: FloatType,
    pub norm: Option<&'a Norm>,
    /// Whether an output is in the same buffer.
    pub is_aliased: bool,
    /// Any read-only buffer, for a binding that is never read.
    pub stand_in: &'a wgpu::Buffer,
}

uniform! {
    struct QuantizeArgs {
        source_start: u32,
        source_stride: u32,
        source_length: u32,
        source_is_f16: u32,
        source_is_vectors: u32,
        destination_stride: u32,
        chunks: u32,
        epsilon: f32,
        one: u32,
    }
}

impl Norm {
    pub async fn new(context: &Context, gains: &[f32], epsilon: f32) -> Result<Self> {
        let (epsilon, mut padded) = (checked_epsilon(epsilon)?, gains.to_vec());
        padded.resize(gains.len().max(1).next_multiple_of(CHUNK), 0.0);
        ensure_at_most("the size of the norm's gains, in bytes,", 4 * padded.len(), context.traits().binding_bytes)?;
        let fill = move |context: &Context| context.filled_buffer("lutquant gains", bytemuck::cast_slice(&padded));
        let buffer = context.scoped_in_background("uploading gains", fill).await?;
        Ok(Self { gains: buffer, epsilon, gains_on_host: gains.into() })
    }
}

/// Matmuls with equal norms share the pass that applies them.
impl PartialEq for Norm {
    fn eq(&self, other: &Self) -> bool {
        self.epsilon == other.epsilon && self.gains_on_host == other.gains_on_host
    }
}

impl Activations {
    /// What a column takes in the workspace: whole cache lines, so that every column is read as cheaply as the first.
    pub fn column_bytes(self, chunks: u32) -> u64 {
        let bytes = match self {
            Self::F32 => 128 * u64::from(chunks),
            Self::Int8 => 36 * u64::from(chunks),
            Self::F16 => 64 * u64::from(chunks) + 8,
        };
        bytes.next_multiple_of(128)
    }
}

impl Conversion {
    pub fn shader(self) -> Shader {
        let file = match self.layout {
            _ if self.is_a_copy() => return copy_shader(),
            Activations::F32 => "quantize_x/f32",
            Activations::Int8 => "quantize_x/int8",
            Activations::F16 => "quantize_x/f16",
        };
        let shader = Shader::new::<QuantizeArgs>(file).param("THREADS", THREADS).param("QUADS", self.thread_quads());
        shader.slot("norm", if self.has_norm { "quantize_x/norm" } else { "quantize_x/no_norm" })
    }

    /// The fewest workgroups that can convert one column.
    pub fn workgroups(self) -> u32 {
        let takes_whole_columns = self.is_a_copy() || self.layout == Activations::F16;
        if takes_whole_columns { 1 } else { (8 * self.chunks).div_ceil(THREADS * self.thread_quads()) }
    }

    fn is_a_copy(self) -> bool {
        self.layout == Activations::F32 && !self.has_norm
    }

    /// A workgroup that has to read a whole column holds more of it. In f16 it also writes all of it, and reads twice
    /// whatever it cannot hold.
    fn thread_quads(self) -> u32 {
        match self.layout {
            Activations::F16 => (8 * self.chunks).div_ceil(THREADS).clamp(1, 16),
            _ if self.has_norm => 4,
            _ => 1,
        }
    }

    /// Binds the caller's activations if the kernel can read them as they lie. Otherwise adds the dispatch that brings
    /// them into the workspace, and binds that.
    pub fn bind(self, plan: &mut Plan<'_>, program: &Program, source: &Source<'_>) -> Bound {
        let (&Source { x, number, norm, is_aliased, stand_in }, chunks) = (source, self.chunks);
        let is_vectors = number == FloatType::F32
            && x.offset.is_multiple_of(16)
            && x.stride_bytes.is_multiple_of(16)
            && x.column_bytes == Activations::F32.column_bytes(chunks);
        if self.is_a_copy() && is_vectors && !is_aliased {
            return x.bind_all(&plan.device);
        }

        let converted = plan.scratch(x.count, self.layout.column_bytes(chunks));
        let destination = converted.bind_all(&plan.device);
        // Empty columns have nothing to bind.
        let bound = if x.column_bytes > 0 { x.bind_all(&plan.device) } else { Bound::whole(stand_in) };
        let source_length = (x.column_bytes / number.size() as u64) as u32;
        if self.is_a_copy() {
            plan.widen(program, bound, source_length, number, &converted);
            return destination;
        }
        let [source_start, source_stride] = bound.start_and_stride(number.size());
        let args = QuantizeArgs {
            source_start,
            source_stride,
            source_length,
            source_is_f16: (number == FloatType::F16).into(),
            source_is_vectors: is_vectors.into(),
            destination_stride: (converted.stride_bytes / 4) as u32,
            chunks,
            epsilon: norm.map_or(0.0, |norm| norm.epsilon),
            one: 1,
        };
        // A source that is not vectors may be shorter than one, which a binding of vectors must not be.
        let vectors = if is_vectors { bound.clone() } else { Bound::whole(stand_in) };
        let gains = BufferRange::whole(norm.map_or(stand_in, |norm| &norm.gains));
        let buffers = [bound.range, vectors.range, gains, destination.range.clone()];
        plan.dispatch(program, args, buffers, [self.workgroups(), x.count, 1]);
        destination
    }
}
