//! A chunk's 32 codes at a byte each, so that repacking moves four of them in one operation.

use std::array::from_fn;

use lutquant_block::bits::{bits, u32_at};

/// Codes in weight order, four to a word.
pub type Quads = [u32; 8];

const EACH_BYTE: u32 = 0x0101_0101;

/// The `count` bits of each of 32 bytes that begin at bit `start`.
#[inline]
pub fn from_bytes(bytes: &[u8; 32], start: usize, count: usize) -> Quads {
    from_fn(|quad| (u32_at(bytes, quad) >> start) & (EACH_BYTE * ((1 << count) - 1)))
}

/// Codes of one bit, packed low bits first.
#[inline]
pub fn from_bits(bytes: &[u8; 4]) -> Quads {
    from_fn(|quad| (bits(u32_at(bytes, 0), 4 * quad, 4) * 0x0020_4081) & EACH_BYTE)
}

/// Codes of two bits, packed low bits first.
#[inline]
pub fn from_bit_pairs(bytes: &[u8; 8]) -> Quads {
    bytes.map(u32::from).map(|four| (four | four << 6 | four << 12 | four << 18) & (3 * EACH_BYTE))
}

/// Five-bit codes, from their low nibbles in split order and a bit array of their top bits.
#[inline]
pub fn from_nibbles_and_bits(nibbles: &[u8; 16], top_bits: &[u8; 4]) -> Quads {
    let lows = from_fn(|quad| (u32_at(nibbles, quad % 4) >> (4 * (quad / 4))) & 0x0F0F_0F0F);
    joined(lows, 4, from_bits(top_bits))
}

/// Puts `highs` above `lows`, which are `low_width` bits wide.
#[inline]
pub fn joined(lows: Quads, low_width: usize, highs: Quads) -> Quads {
    from_fn(|quad| lows[quad] | highs[quad] << low_width)
}

/// Turns `width`-bit codes that are biased by half their range into two's complement at the top of each byte.
/// There a mask alone makes them int8, and the scale makes up for their being 2^(8 − `width`) times too large.
#[inline]
pub fn signed_at_top(codes: Quads, width: usize) -> Quads {
    codes.map(|quad| (quad << (8 - width)) ^ 0x8080_8080)
}
