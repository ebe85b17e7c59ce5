use std::borrow::Cow;
use std::ops::Range;

use super::{Descriptor, Joint};
use crate::Format;
use crate::error::{Result, ensure_equal};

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
    Joined {
        pieces: Vec<Matrix<'a>>,
        joint: Joint,
    },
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
    /// Nothing is copied yet. For tensors that are streamed, see [`Context::stack`](crate::Context::stack).
    pub fn stack<Piece: AsMatrix + 'a>(pieces: impl IntoIterator<Item = &'a Piece>) -> Result<Self> {
        let pieces = pieces.into_iter().map(AsMatrix::as_matrix).collect::<Result<Vec<_>>>()?;
        Ok(Self::join(Joint::stack(pieces.iter().map(Self::descriptor).cloned().collect())?, pieces))
    }

    /// The rows of `gate` and `up` in turn, as a [`gate`](crate::ProductBuilder::gate) wants them. They must
    /// agree in format and shape.
    pub fn gate_and_up(gate: &'a impl AsMatrix, up: &'a impl AsMatrix) -> Result<Self> {
        let (gate, up) = (gate.as_matrix()?, up.as_matrix()?);
        Ok(Self::join(Joint::gate_and_up(&gate.descriptor, &up.descriptor)?, vec![gate, up]))
    }

    /// The rows `rows` of each matrix of `whole`: one half of a fused gate and up, say.
    pub fn rows_of(whole: &'a impl AsMatrix, rows: Range<usize>) -> Result<Self> {
        let whole = whole.as_matrix()?;
        Ok(Self::join(Joint::rows_of(&whole.descriptor, rows)?, vec![whole]))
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
            Source::Joined { pieces, joint } => {
                let mut bytes = Vec::with_capacity(rows.len() * row_bytes);
                for row in rows {
                    let (piece, row) = joint.origin(row);
                    bytes.extend_from_slice(&pieces[piece].blocks(row..row + 1)?);
                }
                Ok(Cow::Owned(bytes))
            }
        }
    }

    fn join(joint: Joint, pieces: Vec<Self>) -> Self {
        Self::of(joint.descriptor.clone(), Source::Joined { pieces, joint })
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
