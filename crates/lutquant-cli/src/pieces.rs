//! Arrays pass through the GPU in pieces, so that none has to fit one buffer.

use std::ops::Range;

/// A quarter of the largest buffer that WebGPU's default limits allow.
const PIECE_BYTES: usize = 64 << 20;

/// How many items of `numbers` 4-byte numbers make a piece: at least one.
pub fn items_per_piece(numbers: usize) -> usize {
    (PIECE_BYTES / 4 / numbers.max(1)).max(1)
}

/// Cuts `0..count` into ranges of at most `most`.
pub fn ranges(count: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count).step_by(most).map(move |start| start..count.min(start.saturating_add(most)))
}
