//! Brings some rows of an FP4 weight into row-major order, with the even weight of each pair in the low nibble.

use std::borrow::Cow;
use std::ops::Range;

use crate::{Span, TensorInfo};

pub(super) const TILE_ROWS: usize = 128;
const TILE_GROUPS: usize = 4;

/// The scales of an FP4 weight's groups, which safetensors keeps apart from their codes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct GroupScales {
    pub(crate) span: Span,
    /// How many there are, without padding. Each is one byte.
    pub(crate) count: u64,
    pub(super) arrangement: Arrangement,
}

/// The order of a weight's codes and group scales in its file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Arrangement {
    RowMajor,
    /// The even weight is in the high nibble, and the scales are swizzled into tiles of 128 rows by 4 groups.
    Tiled,
    /// Each expert's bytes are column-major, both codes and scales.
    Transposed,
}

impl GroupScales {
    /// The codes and scales of `rows`, from those of all of `tensor`. The rows must lie within it.
    pub(super) fn gather<'a>(
        &self,
        tensor: &TensorInfo,
        rows: &Range<u64>,
        codes: &'a [u8],
        scales: &'a [u8],
    ) -> [Cow<'a, [u8]>; 2] {
        // The axes of an empty tensor may be of any size. Those of any other are bounded by its bytes.
        if codes.is_empty() {
            return Default::default();
        }
        let (rows, row_count) = (rows.start as usize..rows.end as usize, tensor.row_count() as usize);
        let (row_bytes, groups) = (codes.len() / row_count, self.count as usize / row_count);
        let row_major = |bytes: &'a [u8], width: usize| &bytes[rows.start * width..rows.end * width];
        match self.arrangement {
            Arrangement::RowMajor => [row_major(codes, row_bytes).into(), row_major(scales, groups).into()],
            Arrangement::Tiled => {
                let swapped: Vec<u8> = row_major(codes, row_bytes).iter().map(|pair| pair.rotate_left(4)).collect();
                [swapped.into(), untiled(scales, groups, rows).into()]
            }
            Arrangement::Transposed => [(codes, row_bytes), (scales, groups)]
                .map(|(bytes, width)| transposed(bytes, tensor.shape[1] as usize, width, rows.clone()).into()),
        }
    }
}

fn untiled(scales: &[u8], groups: usize, rows: Range<usize>) -> Vec<u8> {
    let (tile_rows, tiles_across) = (scales.as_chunks::<TILE_GROUPS>().0, groups / TILE_GROUPS);
    let mut plain = Vec::with_capacity(rows.len() * tiles_across);
    for row in rows {
        // A tile interleaves its four quarters: rows 0, 32, 64, 96, 1, 33 and so on.
        let place = 4 * (row % 32) + row / 32 % 4;
        let first_tile = row / TILE_ROWS * tiles_across;
        plain.extend((first_tile..first_tile + tiles_across).map(|tile| tile_rows[tile * TILE_ROWS + place]));
    }
    plain.into_flattened()
}

/// `rows`, counted through all of a stack of column-major matrices of `height` rows by `width` bytes.
fn transposed(bytes: &[u8], height: usize, width: usize, rows: Range<usize>) -> Vec<u8> {
    // Going square by square keeps both the columns read and the rows written in the cache.
    const SIDE: usize = 64;

    let mut plain = vec![0; rows.len() * width];
    for (first_row, band) in rows.step_by(SIDE).zip(plain.chunks_mut(width.saturating_mul(SIDE))) {
        for first_column in (0..width).step_by(SIDE) {
            for (row, target) in (first_row..).zip(band.chunks_exact_mut(width)) {
                let first = (row / height * width + first_column) * height + row % height;
                let sources = bytes[first..].iter().step_by(height).take(SIDE);
                target[first_column..].iter_mut().zip(sources).for_each(|(target, source)| *target = *source);
            }
        }
    }
    plain
}
