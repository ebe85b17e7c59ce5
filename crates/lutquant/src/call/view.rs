use super::{Operand, Storage};
use crate::Error;
use crate::error::Result;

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
            buffer: Storage::Buffer(self.buffer),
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
    pub(crate) fn contiguous(self, name: &'static str, bytes: u64) -> Result<Operand<'a>> {
        self.ensure_usage(name, wgpu::BufferUsages::STORAGE)?;
        let (buffer, offset) = (Storage::Buffer(self.buffer), self.offset);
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

/// A view that an op holds on to, until it is bound.
#[derive(Clone, Debug)]
pub(crate) struct KeptView {
    buffer: wgpu::Buffer,
    offset: u64,
    size: u64,
    stride: Option<usize>,
}

impl KeptView {
    pub fn new<'a>(view: impl Into<View<'a>>) -> Self {
        let View { buffer, offset, size, stride } = view.into();
        Self { buffer: buffer.clone(), offset, size, stride }
    }

    /// Checks what `with_gates` gave an op, whose `count` columns take `length` gates each, if it has a gate.
    pub fn gates(kept: Option<&Self>, count: u32, length: Option<u32>) -> Result<Option<Operand<'_>>> {
        let reason = match (kept, length) {
            (Some(&Self { ref buffer, offset, size, stride }), Some(length)) => {
                return View { buffer, offset, size, stride }.input("gates", count, length, 4).map(Some);
            }
            (None, None) => return Ok(None),
            (None, Some(_)) => "binding an op that reads gates without them (see `with_gates`)",
            (Some(_), None) => "gates for an op that was not prepared to read any",
        };
        Err(Error::Unsupported { reason: reason.into() })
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
