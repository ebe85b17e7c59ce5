//! Brings activations into the layout that a kernel reads.

use lutquant_shaders::{Shader, uniform};

use crate::FloatType;
use crate::call::{Bound, Operand, Plan, copy_shader};
use crate::device::Program;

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

/// One window of the caller's activations.
pub(super) struct Source<'a> {
    pub x: Operand<'a>,
    pub number: FloatType,
    pub chunks: u32,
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
    }
}

impl Activations {
    /// The pass that makes this layout.
    pub fn shader(self) -> Shader {
        match self {
            Self::F32 => copy_shader(),
            Self::Int8 => Shader::new::<QuantizeArgs>("quantize_x/int8").param("THREADS", THREADS),
            Self::F16 => Shader::new::<QuantizeArgs>("quantize_x/f16").param("THREADS", THREADS),
        }
    }

    /// What a column takes in the workspace: whole cache lines, so that every column is read as cheaply as the first.
    pub fn column_bytes(self, chunks: u32) -> u64 {
        let bytes = match self {
            Self::F32 => 128 * u64::from(chunks),
            Self::Int8 => 36 * u64::from(chunks),
            Self::F16 => 64 * u64::from(chunks) + 8,
        };
        bytes.next_multiple_of(128)
    }

    /// The fewest workgroups that can convert one column.
    pub fn workgroups(self, chunks: u32) -> u32 {
        if self == Self::Int8 { (8 * chunks).div_ceil(THREADS) } else { 1 }
    }

    /// Binds the caller's activations if the kernel can read them as they lie. Otherwise adds the dispatch that brings
    /// them into the workspace, and binds that.
    pub(super) fn bind(self, plan: &mut Plan<'_>, program: &Program, source: &Source<'_>) -> Bound {
        let Source { x, number, chunks, is_aliased, stand_in } = *source;
        let is_vectors = number == FloatType::F32
            && x.offset.is_multiple_of(16)
            && x.stride_bytes.is_multiple_of(16)
            && x.column_bytes == Self::F32.column_bytes(chunks);
        if self == Self::F32 && is_vectors && !is_aliased {
            return x.bind_all(&plan.device);
        }

        let converted = plan.scratch(x.count, self.column_bytes(chunks));
        let destination = converted.bind_all(&plan.device);
        // Empty columns have nothing to bind.
        let bound = if x.column_bytes > 0 { x.bind_all(&plan.device) } else { Bound::whole(stand_in) };
        let source_length = (x.column_bytes / number.size() as u64) as u32;
        if self == Self::F32 {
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
        };
        // A source that is not vectors may be shorter than one, which a binding of vectors must not be.
        let vectors = if is_vectors { bound.clone() } else { Bound::whole(stand_in) };
        let buffers = [bound.range, vectors.range, destination.range.clone()];
        plan.dispatch(program, args, buffers, [self.workgroups(chunks), x.count, 1]);
        destination
    }
}
