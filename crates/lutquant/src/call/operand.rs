use std::num::NonZeroU64;
use std::ops::Range;

use super::Area;
use crate::Error;
use crate::device::DeviceTraits;
use crate::error::{Result, ensure_at_most};

/// A view that has been checked against its shape, or room in the workspace.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand<'a> {
    pub name: &'static str,
    pub buffer: Storage<&'a wgpu::Buffer>,
    pub offset: u64,
    pub count: u32,
    pub column_bytes: u64,
    pub stride_bytes: u64,
}

/// The workspace has no buffer until a call is recorded, since it may grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Storage<Buffer> {
    Buffer(Buffer),
    Workspace(Area),
}

/// Some columns of an operand, as a shader sees them.
#[derive(Clone, Debug)]
pub(crate) struct Bound {
    pub range: BufferRange,
    /// Bindings start at coarser offsets than operands do, so the first column lies this far in.
    start_bytes: u32,
    stride_bytes: u32,
}

/// What one binding holds.
#[derive(Clone, Debug)]
pub(crate) struct BufferRange {
    pub buffer: Storage<wgpu::Buffer>,
    pub offset: u64,
    pub size: Option<NonZeroU64>,
}

impl BufferRange {
    pub fn whole(buffer: &wgpu::Buffer) -> Self {
        Self { buffer: Storage::Buffer(buffer.clone()), offset: 0, size: None }
    }
}

impl Bound {
    pub fn whole(buffer: &wgpu::Buffer) -> Self {
        Self { range: BufferRange::whole(buffer), start_bytes: 0, stride_bytes: 0 }
    }

    /// Where the first column starts, and the stride, in units of `unit_bytes`.
    pub fn start_and_stride(&self, unit_bytes: usize) -> [u32; 2] {
        [self.start_bytes, self.stride_bytes].map(|bytes| bytes / unit_bytes as u32)
    }
}

impl Operand<'_> {
    /// The bytes from the start of one column to the last word of the `count`-th.
    pub(super) fn span(&self, count: u32) -> u64 {
        if count == 0 || self.column_bytes == 0 {
            return 0;
        }
        self.stride_bytes.saturating_mul(u64::from(count - 1)).saturating_add(self.column_bytes).saturating_add(3) & !3
    }

    pub fn bytes(&self) -> Range<u64> {
        self.offset..self.offset + self.span(self.count)
    }

    /// Refuses an `other` that this output would overwrite.
    pub fn ensure_apart_from(&self, other: &Operand<'_>) -> Result<()> {
        let (output_bytes, other_bytes) = (self.bytes(), other.bytes());
        let overlaps = output_bytes.start.max(other_bytes.start) < output_bytes.end.min(other_bytes.end);
        if self.buffer == other.buffer && overlaps {
            return Err(Error::Overlap { output: self.name, output_bytes, other: other.name, other_bytes });
        }
        Ok(())
    }

    /// Refuses an `other` output that shares a byte with this one. Their columns may interleave, at one stride.
    pub fn ensure_apart_from_output(&self, other: &Operand<'_>) -> Result<()> {
        let (low, high) = if self.offset <= other.offset { (self, other) } else { (other, self) };
        let interleaves = (high.offset - low.offset)
            .checked_rem(low.stride_bytes)
            .is_some_and(|start| low.column_bytes <= start && start + high.column_bytes <= low.stride_bytes);
        if interleaves && low.stride_bytes == high.stride_bytes { Ok(()) } else { self.ensure_apart_from(other) }
    }

    /// Whether each column starts where the same column of `other` does.
    pub fn starts_as(&self, other: &Operand<'_>) -> bool {
        let has_same_stride = self.stride_bytes == other.stride_bytes || self.count <= 1;
        self.buffer == other.buffer && self.offset == other.offset && has_same_stride
    }

    /// Whether binding both in one dispatch, one of them as an output, would take [staging](super::staging).
    pub fn shares_buffer_with<'a>(&self, others: impl IntoIterator<Item = &'a Operand<'a>>) -> bool {
        others.into_iter().any(|other| other.buffer == self.buffer)
    }

    pub fn columns(&self, columns: &Range<u32>) -> Self {
        let offset = self.offset.wrapping_add(u64::from(columns.start).wrapping_mul(self.stride_bytes));
        Self { offset, count: columns.len() as u32, ..*self }
    }

    /// The bytes `bytes` of every column.
    pub fn within_columns(&self, bytes: Range<u64>) -> Self {
        Self { offset: self.offset + bytes.start, column_bytes: bytes.end - bytes.start, ..*self }
    }

    /// How many columns one binding holds: at least one.
    pub fn columns_per_binding(&self, device: &DeviceTraits) -> Result<u32> {
        ensure_at_most("a column, in bytes,", self.column_bytes, device.bindable_bytes())?;
        Ok(((device.bindable_bytes() - self.column_bytes) / self.stride_bytes.max(1) + 1).min(u32::MAX.into()) as u32)
    }

    pub fn bind_all(&self, device: &DeviceTraits) -> Bound {
        self.bind(0..self.count, device)
    }

    /// `columns` must not be empty, nor more than [`Self::columns_per_binding`].
    pub fn bind(&self, columns: Range<u32>, device: &DeviceTraits) -> Bound {
        let count = columns.end - columns.start;
        let start = self.offset + u64::from(columns.start) * self.stride_bytes;
        let end = (start + u64::from(count - 1) * self.stride_bytes + self.column_bytes).next_multiple_of(4);
        let offset = start - start % device.binding_alignment;
        let buffer = match self.buffer {
            Storage::Buffer(buffer) => Storage::Buffer(buffer.clone()),
            Storage::Workspace(area) => Storage::Workspace(area),
        };
        Bound {
            range: BufferRange { buffer, offset, size: NonZeroU64::new(end - offset) },
            start_bytes: (start - offset) as u32,
            stride_bytes: if count > 1 { self.stride_bytes as u32 } else { 0 },
        }
    }
}
