use std::ops::Range;

use crate::error::malformed;
use crate::safetensors::GroupScales;
use crate::scale::ScaleSource;
use crate::{ElementType, ErrorKind};

/// What a file's header says about one tensor.
#[derive(Clone, Debug, PartialEq)]
pub struct TensorInfo {
    pub(crate) name: String,
    pub(crate) shape: Vec<u64>,
    pub(crate) element_type: ElementType,
    /// The blocks; or, with `group_scales`, the codes alone.
    pub(crate) data: Span,
    /// Set for safetensors FP4, which keeps the scales of its blocks apart from their codes.
    pub(crate) group_scales: Option<GroupScales>,
    pub(crate) scale: Option<Box<ScaleSource>>,
    pub(crate) refusal: Option<Box<ErrorKind>>,
}

impl TensorInfo {
    /// The name, as the file spells it, with bytes that are not UTF-8 written as `\xNN`.
    /// Print it through [`Escaped`](crate::Escaped).
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The number of weights along each axis, slowest first as in NumPy: `[experts, rows, row length]`.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The format of the bytes that [`Tensor::rows`](crate::Tensor::rows) gives.
    pub fn element_type(&self) -> ElementType {
        self.element_type
    }

    /// The size of all rows together. For a GGUF tensor whose size cannot be worked out, the room up to the next one.
    pub fn size_in_bytes(&self) -> u64 {
        self.data.len() + self.group_scales.map_or(0, |scales| scales.count)
    }

    /// The number of weights in a row, which is the last axis.
    pub fn row_length(&self) -> u64 {
        self.shape.last().copied().unwrap_or(1)
    }

    /// The number of rows, counted through all axes but the last.
    pub fn row_count(&self) -> u64 {
        self.shape.iter().rev().skip(1).product()
    }

    /// Why the tensor is listed but cannot be used, if the header alone shows that.
    pub fn refusal(&self) -> Option<&ErrorKind> {
        self.refusal.as_deref()
    }

    /// Describes a tensor that is stored in one piece. The product of any of its axes will fit an `i64`.
    pub(crate) fn new(name: String, shape: Vec<u64>, element_type: ElementType, data: Span) -> Result<Self, ErrorKind> {
        // An empty axis must not hide an overflow of the others.
        let weights = shape.iter().try_fold(1i64, |product, &axis| product.checked_mul(axis.max(1).try_into().ok()?));
        if weights.is_none() {
            return Err(malformed!("tensor '{name}' has the impossibly large shape {shape:?}"));
        }
        let mut info = Self { name, shape, element_type, data, group_scales: None, scale: None, refusal: None };
        let row_length = info.row_length();
        if let Some((block, _)) = element_type.block().filter(|(block, _)| !row_length.is_multiple_of(*block)) {
            info.refuse_layout(format!(
                "rows of {row_length} weights are not a whole number of {element_type} blocks of {block}"
            ));
        }
        Ok(info)
    }

    pub(crate) fn weight_count(&self) -> u64 {
        self.shape.iter().product()
    }

    /// The name, type and shape, for an error message.
    pub(crate) fn summary(&self) -> String {
        format!("'{}' ({} {:?})", self.name, self.element_type, self.shape)
    }

    /// Keeps the first reason, which is the most basic one.
    pub(crate) fn refuse(&mut self, kind: ErrorKind) {
        self.refusal.get_or_insert(Box::new(kind));
    }

    pub(crate) fn refuse_layout(&mut self, reason: String) {
        self.refuse(ErrorKind::UnsupportedLayout { tensor: self.name.clone(), reason });
    }

    pub(crate) fn refuse_type(&mut self, stored_as: String) {
        self.refuse(ErrorKind::UnknownType { tensor: self.name.clone(), stored_as });
    }

    /// The part of `whole`, which has the same number of bytes for each row, that belongs to `rows`.
    pub(crate) fn rows_of(&self, whole: Span, rows: &Range<u64>) -> Result<Span, ErrorKind> {
        let count = self.row_count();
        if rows.start > rows.end || rows.end > count {
            return Err(ErrorKind::RowsOutOfRange { tensor: self.name.clone(), rows: rows.clone(), count });
        }
        let row_bytes = whole.len().checked_div(count).unwrap_or(0);
        Ok(Span { start: whole.start + rows.start * row_bytes, end: whole.start + rows.end * row_bytes, ..whole })
    }
}

/// A run of bytes in one of a model's files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub(crate) file: usize,
    pub(crate) start: u64,
    pub(crate) end: u64,
}

impl Span {
    /// Which file: its position in the list given to [`GgufHeader::join`](crate::GgufHeader::join), or else 0.
    pub fn file(self) -> usize {
        self.file
    }

    /// The bytes, counted from the start of that file.
    pub fn range(self) -> Range<u64> {
        self.start..self.end
    }

    pub(crate) fn len(self) -> u64 {
        self.end - self.start
    }

    /// Its bytes in `file`. [`check_placement`] has seen to it that they are there; an empty span may lie anywhere.
    pub(crate) fn of(self, file: &[u8]) -> &[u8] {
        if self.len() == 0 { &[] } else { &file[self.start as usize..self.end as usize] }
    }
}

/// Checks that one file's tensors lie within it and do not overlap, which a wrong type or offset would cause.
pub(crate) fn check_placement<'a>(
    tensors: impl Iterator<Item = &'a TensorInfo>,
    file_length: u64,
) -> Result<(), ErrorKind> {
    let mut tensors: Vec<_> = tensors.filter(|tensor| tensor.data.len() > 0).collect();
    tensors.sort_by_key(|tensor| tensor.data);
    if let Some([first, second]) = tensors.windows(2).find(|pair| pair[0].data.end > pair[1].data.start) {
        let (first_bytes, second_bytes) = (first.data.range(), second.data.range());
        return Err(malformed!(
            "tensors '{}' (bytes {first_bytes:?}) and '{}' (bytes {second_bytes:?}) overlap",
            first.name,
            second.name
        ));
    }
    match tensors.last() {
        Some(last) if last.data.end > file_length => {
            Err(ErrorKind::Truncated { what: "its tensors", needed: last.data.end, actual: file_length })
        }
        _ => Ok(()),
    }
}
