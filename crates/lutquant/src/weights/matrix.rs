use std::borrow::Cow;
use std::ops::Range;

use super::Descriptor;
use crate::error::{Result, ensure_at_most, ensure_equal};
use crate::{Error, Format};

/// Quantized weights on the host: a matrix or a batch of them, which borrows its bytes.
#[derive(Clone)]
pub struct Matrix<'a> {
    descriptor: Descriptor,
    source: Source<'a>,
}

/// What can be uploaded: a [`Matrix`], or a tensor of a file.
pub trait AsMatrix {
    /// The weights, with their scales attached.
    fn as_matrix(&self) -> Result<Matrix<'_>>;
}

#[derive(Clone)]
pub(super) enum Source<'a> {
    Bytes(&'a [u8]),
    #[cfg(feature = "files")]
    File(&'a lutquant_files::Tensor<'a>),
    /// The rows of each matrix come from those of the same matrix in `pieces`.
    Joined {
        pieces: Vec<Matrix<'a>>,
        order: Order,
    },
}

#[derive(Clone, Copy)]
pub(super) enum Order {
    /// One piece after another, leaving out the first `skipped` rows.
    Stacked {
        skipped: usize,
    },
    Alternating,
}

impl<'a> Matrix<'a> {
    /// Rows of blocks as a GGUF file holds them, at any address. See [`Descriptor::new`] for `shape`.
    pub fn new(format: Format, shape: &[usize], bytes: &'a [u8]) -> Result<Self> {
        let descriptor = Descriptor::new(format, shape)?;
        ensure_equal("the size of the weights, in bytes,", bytes.len(), descriptor.size_in_bytes())?;
        Ok(Self::of(descriptor, Source::Bytes(bytes)))
    }

    /// See [`Descriptor::with_scales`].
    pub fn with_scales(self, scales: &[f32]) -> Result<Self> {
        Ok(Self { descriptor: self.descriptor.with_scales(scales)?, ..self })
    }

    /// The rows of `pieces`, one piece after another, so that one matmul computes them all: Q, K and V, say.
    /// They must agree in format, row length and number of matrices, and the result has the first one's batch shape.
    /// Nothing is copied yet.
    pub fn stack<Piece: AsMatrix + 'a>(pieces: impl IntoIterator<Item = &'a Piece>) -> Result<Self> {
        let pieces = pieces.into_iter().map(AsMatrix::as_matrix).collect::<Result<Vec<_>>>()?;
        let rows = pieces.iter().fold(0usize, |rows, piece| rows.saturating_add(piece.descriptor.rows()));
        Self::join(pieces, rows, Order::Stacked { skipped: 0 })
    }

    /// The rows of `gate` and `up` in turn, as a [`Gate`](crate::Gate) wants them. They must agree in format and shape.
    pub fn gate_and_up(gate: &'a impl AsMatrix, up: &'a impl AsMatrix) -> Result<Self> {
        let (gate, up) = (gate.as_matrix()?, up.as_matrix()?);
        let rows = gate.descriptor.rows();
        ensure_equal("the number of rows of up", up.descriptor.rows(), rows)?;
        ensure_equal("the number of matrices of up", up.descriptor.matrices(), gate.descriptor.matrices())?;
        let [up_outer, outer] = [&up, &gate].map(|matrix| matrix.descriptor.batch_shape()[0]);
        ensure_equal("the outer number of matrices of up", up_outer, outer)?;
        Self::join(vec![gate, up], 2 * rows, Order::Alternating)
    }

    /// The rows `rows` of each matrix of `whole`: one half of a fused gate and up, say.
    pub fn rows_of(whole: &'a impl AsMatrix, rows: Range<usize>) -> Result<Self> {
        let whole = whole.as_matrix()?;
        ensure_at_most("the end of the rows", rows.end, whole.descriptor.rows())?;
        ensure_at_most("the start of the rows", rows.start, rows.end)?;
        Self::join(vec![whole], rows.len(), Order::Stacked { skipped: rows.start })
    }

    /// The format and the shape.
    pub fn descriptor(&self) -> &Descriptor {
        &self.descriptor
    }

    pub(super) fn of(descriptor: Descriptor, source: Source<'a>) -> Self {
        Self { descriptor, source }
    }

    /// The blocks of some rows, counted through all matrices.
    pub(crate) fn blocks(&self, rows: Range<usize>) -> Result<Cow<'a, [u8]>> {
        let row_bytes = self.descriptor.row_bytes();
        match &self.source {
            Source::Bytes(bytes) => Ok(Cow::Borrowed(&bytes[rows.start * row_bytes..rows.end * row_bytes])),
            #[cfg(feature = "files")]
            Source::File(tensor) => Ok(tensor.rows(rows.start as u64..rows.end as u64)?),
            Source::Joined { pieces, order } => {
                let mut bytes = Vec::with_capacity(rows.len() * row_bytes);
                for row in rows {
                    let (piece, row) = order.origin(pieces, self.descriptor.rows(), row);
                    bytes.extend_from_slice(&piece.blocks(row..row + 1)?);
                }
                Ok(Cow::Owned(bytes))
            }
        }
    }

    fn join(pieces: Vec<Self>, rows: usize, order: Order) -> Result<Self> {
        let no_pieces = || Error::Unsupported { reason: "a stack of no matrices".into() };
        let first = &pieces.first().ok_or_else(no_pieces)?.descriptor;
        for other in pieces.iter().map(Self::descriptor) {
            if other.format() != first.format() {
                return Err(Error::MixedFormats { first: first.format(), other: other.format() });
            }
            ensure_equal("the row length of a joined matrix", other.row_length(), first.row_length())?;
            ensure_equal("the number of matrices in a joined tensor", other.matrices(), first.matrices())?;
        }
        let mut descriptor = first.with_rows(rows)?;
        if pieces.iter().any(|piece| piece.descriptor.has_scales()) {
            let origins = (0..descriptor.total_rows()).map(|row| order.origin(&pieces, rows, row));
            descriptor =
                descriptor.with_row_scales(origins.map(|(piece, row)| piece.descriptor.scale_of(row)).collect());
        }
        Ok(Self::of(descriptor, Source::Joined { pieces, order }))
    }
}

impl Order {
    /// The piece that `row` of the joined tensor comes from, and its row there. Both count through all matrices.
    fn origin<'p, 'a>(self, pieces: &'p [Matrix<'a>], rows: usize, row: usize) -> (&'p Matrix<'a>, usize) {
        let (mut piece, mut within) = match self {
            Self::Stacked { skipped } => (0, skipped + row % rows),
            Self::Alternating => (row % 2, row % rows / 2),
        };
        while within >= pieces[piece].descriptor.rows() {
            within -= pieces[piece].descriptor.rows();
            piece += 1;
        }
        (&pieces[piece], row / rows * pieces[piece].descriptor.rows() + within)
    }
}

impl AsMatrix for Matrix<'_> {
    fn as_matrix(&self) -> Result<Matrix<'_>> {
        Ok(self.clone())
    }
}

impl std::fmt::Debug for Matrix<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Matrix").field("descriptor", &self.descriptor).finish_non_exhaustive()
    }
}
