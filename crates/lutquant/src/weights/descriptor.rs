use std::sync::Arc;

use crate::error::{MAX_COUNT, Result, checked_count, ensure_at_most, ensure_equal};
use crate::{Error, Format};

/// The format, shape and scales of a tensor, without its bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Descriptor {
    format: Format,
    /// Outer and inner matrices, rows, and the row length.
    dimensions: [usize; 4],
    rank: usize,
    scales: Scales,
}

#[derive(Clone, Debug, PartialEq)]
enum Scales {
    None,
    /// One for all matrices, or one for each.
    Matrices(Arc<[f32]>),
    /// One for each row of each matrix, as joining matrices leaves them.
    Rows(Arc<[f32]>),
}

impl Descriptor {
    /// `shape` is `[k]`, `[m, k]`, `[matrices, m, k]` or `[outer, inner, m, k]`, where `k` is a whole number of blocks.
    pub fn new(format: Format, shape: &[usize]) -> Result<Self> {
        ensure_at_most("the number of dimensions", shape.len(), 4u32)?;
        let mut dimensions = [1; 4];
        dimensions[4 - shape.len()..].copy_from_slice(shape);
        for dimension in dimensions {
            ensure_at_most("a dimension", dimension, MAX_COUNT)?;
        }
        checked_count("the number of matrices", &dimensions[..2])?;
        checked_count("the number of rows in all matrices", &dimensions[..3])?;
        checked_count("the size of a row, in bytes,", &[dimensions[3] / format.block_weights(), format.block_bytes()])?;
        if !dimensions[3].is_multiple_of(format.block_weights()) {
            return Err(Error::RowLength { format, length: dimensions[3] });
        }
        Ok(Self { format, dimensions, rank: shape.len(), scales: Scales::None })
    }

    /// Sets the factor that every op multiplies by last, such as NVFP4's per-tensor scale: none, one for the tensor,
    /// or one for each matrix.
    pub fn with_scales(self, scales: &[f32]) -> Result<Self> {
        if scales.len() > 1 {
            ensure_equal("the number of scales", scales.len(), self.matrices())?;
        }
        let scales =
            if scales.iter().all(|&scale| scale == 1.0) { Scales::None } else { Scales::Matrices(scales.into()) };
        Ok(Self { scales, ..self })
    }

    /// The format of the blocks.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The shape, slowest axis first.
    pub fn shape(&self) -> &[usize] {
        &self.dimensions[4 - self.rank..]
    }

    /// The number of matrices: experts, or members of a batch.
    pub fn matrices(&self) -> usize {
        self.dimensions[0] * self.dimensions[1]
    }

    /// `m`, the rows of one matrix.
    pub fn rows(&self) -> usize {
        self.dimensions[2]
    }

    /// `k`, the weights in a row.
    pub fn row_length(&self) -> usize {
        self.dimensions[3]
    }

    /// The bytes of one row in a file.
    pub fn row_bytes(&self) -> usize {
        self.row_length() / self.format.block_weights() * self.format.block_bytes()
    }

    /// The bytes of the whole tensor in a file.
    pub fn size_in_bytes(&self) -> u64 {
        self.total_rows() as u64 * self.row_bytes() as u64
    }

    pub(crate) fn total_rows(&self) -> usize {
        self.matrices() * self.rows()
    }

    /// The outer and the inner number of matrices.
    pub(crate) fn batch_shape(&self) -> [usize; 2] {
        [self.dimensions[0], self.dimensions[1]]
    }

    pub(crate) fn has_scales(&self) -> bool {
        self.scales != Scales::None
    }

    /// The scale of a row, counted through all matrices.
    pub(crate) fn scale_of(&self, row: usize) -> f32 {
        match &self.scales {
            Scales::None => 1.0,
            Scales::Matrices(scales) => scales[row / self.rows() % scales.len()],
            Scales::Rows(scales) => scales[row],
        }
    }

    /// This tensor with `rows` rows in each matrix, and no scales.
    pub(crate) fn with_rows(&self, rows: usize) -> Result<Self> {
        let [outer, inner, _, length] = self.dimensions;
        Self::new(self.format, &[outer, inner, rows, length][4 - self.rank.max(2)..])
    }

    pub(crate) fn with_row_scales(self, scales: Arc<[f32]>) -> Self {
        Self { scales: Scales::Rows(scales), ..self }
    }
}
