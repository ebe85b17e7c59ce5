use std::num::NonZeroU64;
use std::ops::Range;

use crate::Error;
use crate::device::DeviceTraits;
use crate::error::{Result, ensure_at_most};

/// Where an op finds an operand: a range of one of the caller's buffers, and the stride of the columns in it.
///
/// A `&Buffer` or a `BufferSlice` converts into a view whose columns follow each other. The buffer needs the `STORAGE`
/// usage, and the range may start at any multiple of 4 bytes. Operands may share a buffer, as long as no output
/// lies between the first and the last byte of an input.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    pub(crate) buffer: &'a wgpu::Buffer,
    pub(crate) offset: u64,
    pub(crate) size: u64,
    pub(crate) stride: Option<usize>,
}

impl<'a> View<'a> {
    /// Columns that start `stride` numbers apart. What lies between them is left alone.
    pub fn strided(range: impl Into<View<'a>>, stride: usize) -> Self {
        Self { stride: Some(stride), ..range.into() }
    }

    /// Checks that the view holds `count` columns of `length` numbers, of `number_bytes` each.
    pub(crate) fn input(self, name: &'static str, count: u32, length: u32, number_bytes: usize) -> Result<Operand<'a>> {
        self.ensure_usage(name, wgpu::BufferUsages::STORAGE)?;
        let (length, number_bytes) = (u64::from(length), number_bytes as u64);
        let stride = self.stride.map_or(length, |stride| stride as u64);
        if stride < length {
            return Err(Error::StrideTooShort { operand: name, stride, length });
        }
        // One column has no use for a stride, however large or odd.
        let stride = if count > 1 { stride } else { length.next_multiple_of(16) };
        self.holding(Operand {
            name,
            buffer: self.buffer,
            offset: self.offset,
            count,
            column_bytes: length * number_bytes,
            stride_bytes: stride.saturating_mul(number_bytes),
        })
    }

    /// As [`Self::input`]. Threads write whole words, so no word may lie in two columns.
    pub(crate) fn output(
        self,
        name: &'static str,
        count: u32,
        length: u32,
        number_bytes: usize,
    ) -> Result<Operand<'a>> {
        let operand = self.input(name, count, length, number_bytes)?;
        ensure_whole_words(name, "stride", operand.stride_bytes)?;
        Ok(operand)
    }

    /// Checks that the view holds `bytes`, as one column of any length.
    #[cfg(feature = "fp4")]
    pub(crate) fn run(self, name: &'static str, bytes: u64) -> Result<Operand<'a>> {
        self.ensure_usage(name, wgpu::BufferUsages::STORAGE)?;
        let Self { buffer, offset, .. } = self;
        self.holding(Operand { name, buffer, offset, count: 1, column_bytes: bytes, stride_bytes: 0 })
    }

    fn holding(&self, operand: Operand<'a>) -> Result<Operand<'a>> {
        let (needed, available) = (operand.span(operand.count), self.size);
        if needed > available {
            return Err(Error::BufferTooShort { operand: operand.name, needed, available });
        }
        Ok(operand)
    }

    pub(crate) fn ensure_usage(&self, name: &'static str, usage: wgpu::BufferUsages) -> Result<()> {
        if !self.buffer.usage().contains(usage) {
            return Err(Error::BufferUsage { operand: name, missing: usage });
        }
        ensure_whole_words(name, "offset", self.offset)
    }
}

impl<'a> From<wgpu::BufferSlice<'a>> for View<'a> {
    fn from(slice: wgpu::BufferSlice<'a>) -> Self {
        Self { buffer: slice.buffer(), offset: slice.offset(), size: slice.size(), stride: None }
    }
}

impl<'a> From<&'a wgpu::Buffer> for View<'a> {
    fn from(buffer: &'a wgpu::Buffer) -> Self {
        Self { buffer, offset: 0, size: buffer.size(), stride: None }
    }
}

pub(crate) fn ensure_whole_words(operand: &'static str, what: &'static str, bytes: u64) -> Result<()> {
    if bytes.is_multiple_of(4) { Ok(()) } else { Err(Error::Misaligned { operand, what, bytes }) }
}

/// A view that has been checked against its shape.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand<'a> {
    pub name: &'static str,
    pub buffer: &'a wgpu::Buffer,
    pub offset: u64,
    pub count: u32,
    pub column_bytes: u64,
    pub stride_bytes: u64,
}

/// Some columns of an operand, as a shader reaches them.
#[derive(Clone, Debug)]
pub(crate) struct Bound<'a> {
    pub binding: wgpu::BufferBinding<'a>,
    /// Bindings start at coarser offsets than operands do, so the first column lies this far in.
    start_bytes: u32,
    stride_bytes: u32,
}

impl<'a> Bound<'a> {
    pub fn whole(buffer: &'a wgpu::Buffer) -> Self {
        Self { binding: buffer.as_entire_buffer_binding(), start_bytes: 0, stride_bytes: 0 }
    }

    /// Where the first column starts, and the stride, in units of `unit_bytes`.
    pub fn start_and_stride(&self, unit_bytes: usize) -> [u32; 2] {
        [self.start_bytes, self.stride_bytes].map(|bytes| bytes / unit_bytes as u32)
    }
}

impl<'a> Operand<'a> {
    /// The bytes from the start of one column to the last word of the `count`-th.
    fn span(&self, count: u32) -> u64 {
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

    /// Refuses an `other` output that shares a byte with this one. Their columns may take turns, at one stride.
    pub fn ensure_apart_from_output(&self, other: &Operand<'_>) -> Result<()> {
        let (low, high) = if self.offset <= other.offset { (self, other) } else { (other, self) };
        let takes_turns = (high.offset - low.offset)
            .checked_rem(low.stride_bytes)
            .is_some_and(|start| low.column_bytes <= start && start + high.column_bytes <= low.stride_bytes);
        if takes_turns && low.stride_bytes == high.stride_bytes { Ok(()) } else { self.ensure_apart_from(other) }
    }

    /// The bytes `bytes` of every column.
    pub fn within_columns(&self, bytes: Range<u64>) -> Self {
        Self { offset: self.offset + bytes.start, column_bytes: bytes.end - bytes.start, ..*self }
    }

    /// How many columns one binding reaches: at least one.
    pub fn columns_per_binding(&self, traits: &DeviceTraits) -> Result<u32> {
        ensure_at_most("a column, in bytes,", self.column_bytes, traits.reach())?;
        Ok(((traits.reach() - self.column_bytes) / self.stride_bytes.max(1) + 1).min(u32::MAX.into()) as u32)
    }

    /// `columns` must not be empty, nor more than [`Self::columns_per_binding`].
    pub fn bind(&self, columns: Range<u32>, traits: &DeviceTraits) -> Bound<'a> {
        let count = columns.end - columns.start;
        let start = self.offset + u64::from(columns.start) * self.stride_bytes;
        let end = (start + u64::from(count - 1) * self.stride_bytes + self.column_bytes).next_multiple_of(4);
        let offset = start - start % traits.binding_alignment;
        Bound {
            binding: wgpu::BufferBinding { buffer: self.buffer, offset, size: NonZeroU64::new(end - offset) },
            start_bytes: (start - offset) as u32,
            stride_bytes: if count > 1 { self.stride_bytes as u32 } else { 0 },
        }
    }
}
