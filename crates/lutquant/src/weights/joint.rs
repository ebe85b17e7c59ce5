//! The shape and the scales of a tensor whose rows come from others, and where each row comes from.

use std::ops::Range;

use super::Descriptor;
use crate::Error;
use crate::error::{Result, ensure_at_most, ensure_equal};

/// The rows of each matrix come from those of the same matrix in the pieces.
#[derive(Clone)]
pub(crate) struct Joint {
    pub descriptor: Descriptor,
    /// The rows of a matrix of each piece.
    piece_rows: Vec<usize>,
    order: Order,
}

#[derive(Clone, Copy)]
enum Order {
    /// One piece after another, leaving out the first `skipped` rows.
    Stacked {
        skipped: usize,
    },
    Alternating,
}

impl Joint {
    pub fn stack(pieces: Vec<Descriptor>) -> Result<Self> {
        let rows = pieces.iter().fold(0usize, |rows, piece| rows.saturating_add(piece.rows()));
        Self::new(&pieces, rows, Order::Stacked { skipped: 0 })
    }

    pub fn gate_and_up(gate: &Descriptor, up: &Descriptor) -> Result<Self> {
        ensure_equal("the number of rows of up", up.rows(), gate.rows())?;
        ensure_equal("the number of matrices of up", up.matrices(), gate.matrices())?;
        ensure_equal("the outer number of matrices of up", up.batch_shape()[0], gate.batch_shape()[0])?;
        Self::new(&[gate.clone(), up.clone()], 2 * gate.rows(), Order::Alternating)
    }

    pub fn rows_of(whole: &Descriptor, rows: Range<usize>) -> Result<Self> {
        ensure_at_most("the end of the rows", rows.end, whole.rows())?;
        ensure_at_most("the start of the rows", rows.start, rows.end)?;
        Self::new(std::slice::from_ref(whole), rows.len(), Order::Stacked { skipped: rows.start })
    }

    fn new(pieces: &[Descriptor], rows: usize, order: Order) -> Result<Self> {
        let first = pieces.first().ok_or_else(|| Error::Unsupported { reason: "a stack of no matrices".into() })?;
        for other in pieces {
            if other.format() != first.format() {
                return Err(Error::MixedFormats { first: first.format(), other: other.format() });
            }
            ensure_equal("the row length of a joined matrix", other.row_length(), first.row_length())?;
            ensure_equal("the number of matrices in a joined tensor", other.matrices(), first.matrices())?;
        }
        let piece_rows = pieces.iter().map(Descriptor::rows).collect();
        let mut joint = Self { descriptor: first.with_rows(rows)?, piece_rows, order };
        if pieces.iter().any(Descriptor::has_scales) {
            let origins = (0..joint.descriptor.total_rows()).map(|row| joint.origin(row));
            let scales = origins.map(|(piece, row)| pieces[piece].scale_of(row)).collect();
            joint.descriptor = joint.descriptor.with_row_scales(scales);
        }
        Ok(joint)
    }

    /// The piece that `row` comes from, and its row there. Both rows count through all matrices.
    pub fn origin(&self, row: usize) -> (usize, usize) {
        let rows = self.descriptor.rows();
        let (mut piece, mut within) = match self.order {
            Order::Stacked { skipped } => (0, skipped + row % rows),
            Order::Alternating => (row % 2, row % rows / 2),
        };
        while within >= self.piece_rows[piece] {
            within -= self.piece_rows[piece];
            piece += 1;
        }
        (piece, row / rows * self.piece_rows[piece] + within)
    }

    /// For each piece of a joint that skips nothing: where its first row goes, and how far apart its rows then lie.
    pub fn placements(&self) -> impl Iterator<Item = [u32; 2]> {
        self.piece_rows.iter().scan(0, |offset, &rows| {
            let (next, step) = if matches!(self.order, Order::Alternating) { (1, 2) } else { (rows as u32, 1) };
            Some([std::mem::replace(offset, *offset + next), step])
        })
    }
}
