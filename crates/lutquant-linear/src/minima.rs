//! The 6-bit sub-scale and minimum that Q4_K and Q5_K give each 32 weights.

use lutquant_block::bits::{bits, into_share};

pub const LARGEST: f32 = 63.0;

/// The sub-scale and minimum of chunk `s`. The first four of each fill the low 6 bits of bytes 0 to 7.
/// The rest have their low nibbles in bytes 8 to 11, and their top 2 bits above the first four.
#[inline]
pub fn sub_scale_and_minimum(packed: &[u8; 12], s: usize) -> (u32, u32) {
    let byte = |at: usize| u32::from(packed[at]);
    if s < 4 {
        (bits(byte(s), 0, 6), bits(byte(s + 4), 0, 6))
    } else {
        (bits(byte(s + 4), 0, 4) + 16 * bits(byte(s - 4), 6, 2), bits(byte(s + 4), 4, 4) + 16 * bits(byte(s), 6, 2))
    }
}

/// Chunk `s`'s half of a word: a byte for its sub-scale, and one for its minimum. minima.wgsl reads it.
#[inline]
pub fn repack(packed: &[u8; 12], s: usize) -> u32 {
    let (sub_scale, minimum) = sub_scale_and_minimum(packed, s);
    into_share(sub_scale | minimum << 8, s, 2)
}
