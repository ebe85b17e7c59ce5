//! What the formats with an offset have in common. Their codes stay unsigned: moving a bias into the offset would round.

use std::array::from_fn;

use lutquant_block::Half;
use lutquant_block::decoder::Values;

use crate::quads::Quads;

pub const ONE_OFFSET: Values = Values::Integers { scale_per_half: false, offsets: true, gain: false };

/// What four_bits.wgsl reads.
#[inline]
pub fn four_bit_words(quads: Quads) -> [u32; 4] {
    from_fn(|word| quads[word] | quads[word + 4] << 4)
}

#[inline]
pub fn five_bit_words(quads: Quads) -> [u32; 5] {
    [
        quads[0] | (quads[5] & 0x1C1C_1C1C) << 3,
        quads[1] | (quads[6] & 0x1C1C_1C1C) << 3,
        quads[2] | (quads[7] & 0x1C1C_1C1C) << 3,
        quads[3] | (quads[5] & 0x0303_0303) << 5 | (quads[7] & 0x0202_0202) << 6,
        quads[4] | (quads[6] & 0x0303_0303) << 5 | (quads[7] & 0x0101_0101) << 7,
    ]
}

/// Two numbers in the order that `unpack2x16float` returns them.
#[inline]
pub fn half_pair(first: Half, second: Half) -> u32 {
    u32::from(first.to_bits()) | u32::from(second.to_bits()) << 16
}
