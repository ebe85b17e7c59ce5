//! Splits a tensor into segments that each fit one binding: whole matrices where one fits, else ranges of one's rows.

use lutquant_block::layout::TILE_ROWS;

use super::Descriptor;
use crate::call::windows;
use crate::device::DeviceTraits;
use crate::error::{Result, ensure_at_most};

const TILE: u32 = TILE_ROWS as u32;

/// A segment's buffer holds its tiles, matrix by matrix, and then one exponent byte for each of their rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SegmentPlan {
    pub first_matrix: u32,
    pub matrices: u32,
    /// A multiple of the rows in a tile.
    pub first_row: u32,
    pub rows: u32,
    pub tile_bytes: u64,
}

impl SegmentPlan {
    pub fn split(descriptor: &Descriptor, traits: &DeviceTraits) -> Result<Vec<Self>> {
        let row = descriptor.row_format();
        let tile_bytes = 4 * u64::from(TILE) * row.decoder().row_words(row.chunks as usize) as u64;
        ensure_at_most("the size of 16 rows, in bytes,", tile_bytes + u64::from(TILE), traits.binding_bytes)?;
        let tiles_per_binding = (traits.binding_bytes / (tile_bytes + u64::from(TILE))) as u32;
        // A segment's rows must also fit one dimension of a dispatch. Their outputs fit a binding if their tiles do.
        let most_rows = TILE * tiles_per_binding.min(traits.max_workgroups);
        let (matrices, rows) = (descriptor.matrices() as u32, descriptor.rows() as u32);
        let most_matrices = if rows <= most_rows { tiles_per_binding / rows.div_ceil(TILE).max(1) } else { 1 };

        let segments = windows(0..if rows == 0 { 0 } else { matrices }, most_matrices).flat_map(|matrices| {
            windows(0..rows, most_rows).map(move |rows| Self {
                first_matrix: matrices.start,
                matrices: matrices.end - matrices.start,
                first_row: rows.start,
                rows: rows.end - rows.start,
                tile_bytes,
            })
        });
        Ok(segments.collect())
    }

    pub fn tiles_per_matrix(&self) -> u32 {
        self.rows.div_ceil(TILE)
    }

    pub fn tiles(&self) -> u32 {
        self.matrices * self.tiles_per_matrix()
    }

    pub fn exponents_offset(&self) -> u64 {
        u64::from(self.tiles()) * self.tile_bytes
    }

    pub fn bytes(&self) -> u64 {
        self.exponents_offset() + u64::from(self.tiles() * TILE)
    }

    /// The rows of the tensor, counted through all of its matrices of `matrix_rows`, that one of the tiles holds.
    pub fn rows_of_tile(&self, tile: u32, matrix_rows: usize) -> std::ops::Range<usize> {
        let (matrix, row) = (self.first_matrix + tile / self.tiles_per_matrix(), tile % self.tiles_per_matrix() * TILE);
        let start = matrix as usize * matrix_rows + (self.first_row + row) as usize;
        start..start + TILE.min(self.rows - row) as usize
    }
}

#[cfg(all(test, feature = "iq4"))]
mod tests {
    use super::*;
    use crate::Format;

    fn split(shape: &[usize], binding_bytes: u64) -> Vec<SegmentPlan> {
        let traits = DeviceTraits { binding_bytes, ..DeviceTraits::baseline(&wgpu::Limits::default()) };
        let segments = SegmentPlan::split(&Descriptor::new(Format::Iq4Nl, shape).unwrap(), &traits).unwrap();
        let tiles =
            segments.iter().flat_map(|segment| (0..segment.tiles()).map(|tile| segment.rows_of_tile(tile, shape[1])));
        let covered = tiles.fold(0, |covered, rows| {
            assert_eq!(rows.start, covered);
            rows.end
        });
        assert_eq!(covered, shape[0] * shape[1]);
        assert!(segments.iter().all(|segment| segment.bytes() <= binding_bytes && segment.tiles_per_matrix() <= 65535));
        segments
    }

    #[test]
    fn an_expert_that_starts_at_weight_two_to_the_32_gets_small_indices() {
        let segments = split(&[129, 4096, 8192], 1 << 31);
        assert_eq!(
            segments.iter().map(|segment| (segment.first_matrix, segment.matrices)).collect::<Vec<_>>(),
            [(0, 113), (113, 16)]
        );
    }

    #[test]
    fn rows_beyond_one_dispatch_dimension_are_split() {
        assert_eq!(split(&[1, 65535 * 16 + 1, 32], 128 << 20).len(), 2);
    }

    #[test]
    fn segments_cover_every_row_once_and_fit() {
        let shapes = (0..5usize, 0..700usize, 1..9usize, 3000..70000u64);
        lutquant_testkit::for_all(256, shapes, |(matrices, rows, blocks, binding_bytes)| {
            assert_eq!(split(&[matrices, rows, 32 * blocks], binding_bytes).is_empty(), matrices * rows == 0);
        });
    }
}
