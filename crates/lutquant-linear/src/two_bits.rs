//! What Q2_0 and TQ2_0 have in common: codes of two bits, for −1 to 2.

use crate::quads::Quads;

/// What two_bits.wgsl reads. Negated, the four values are two's complement.
#[inline]
pub fn negated_words(codes: Quads) -> [u32; 2] {
    let negated = codes.map(|quad| (0x0505_0505 - quad) & 0x0303_0303);
    [0, 4].map(|first| negated[first..first + 4].iter().fold(0, |word, quad| word << 2 | quad))
}
