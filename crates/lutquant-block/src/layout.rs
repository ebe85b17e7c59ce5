//! The one layout that weights have on the GPU.
//!
//! Rows are grouped in *tiles* of [`TILE_ROWS`]. A tile holds a *plane* for each word of a chunk, and a plane holds that
//! word for every chunk, with the tile's rows side by side: `[plane][chunk / span][row]`. So one `vec4<u32>` is the same
//! word of four rows, and neighbouring threads read neighbouring vectors.

use crate::decoder::{CHUNK, Decoder, Repack};

pub const TILE_ROWS: usize = 16;

impl Decoder {
    /// Where each plane starts among a row's words, and last the number of those words.
    pub fn plane_starts(&self, chunks: usize) -> impl Iterator<Item = usize> + use<> {
        let ends = self.spans.iter().scan(0, move |end, &span| {
            *end += chunks.div_ceil(span as usize);
            Some(*end)
        });
        std::iter::once(0).chain(ends)
    }

    /// The words that one row takes in a tile.
    pub fn row_words(&self, chunks: usize) -> usize {
        self.plane_starts(chunks).last().unwrap_or(0)
    }
}

/// Repacks `bytes`, a row of blocks, as row `row` of `tile`, which starts out as zeros.
/// Returns the biased f32 exponent of a bound on the row's weights.
pub fn repack_row<B: Repack>(bytes: &[u8], row: usize, tile: &mut [[u32; TILE_ROWS]]) -> u8 {
    let blocks: &[B] = bytemuck::cast_slice(bytes);
    let chunks = (blocks.len() * B::WEIGHTS).div_ceil(CHUNK);
    for chunk in 0..chunks {
        let words = B::repack(blocks, chunk);
        let mut plane_start = 0;
        for (word, &span) in words.as_ref().iter().zip(B::DECODER.spans) {
            // Spans are powers of two, and a shift stays cheap even where the loop is not unrolled.
            let shift = span.trailing_zeros();
            tile[plane_start + (chunk >> shift)][row] |= word;
            plane_start += (chunks + span as usize - 1) >> shift;
        }
    }
    let bound = blocks.iter().map(B::bound).fold(0.0, f32::max);
    (bound.to_bits() >> 23) as u8
}
