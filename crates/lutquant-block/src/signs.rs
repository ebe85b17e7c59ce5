//! Sign bits for codebooks that hold magnitudes, rearranged so that one shift and mask serves four weights.
//! signs.wgsl applies what this module writes.

/// Completes seven sign bits with an eighth that makes the number of set bits even.
#[inline]
pub const fn with_parity(seven: u32) -> u32 {
    seven | (seven.count_ones() & 1) << 7
}

/// A chunk's sign word, from the eight signs of each of its four groups.
/// The sign of weight `8 * group + 4 * half + byte` goes to bit `8 * byte + 4 * half + group`.
#[inline]
pub fn transposed(signs_of: impl Fn(usize) -> u32) -> u32 {
    let spread = |four: u32| (four * 0x0020_4081) & 0x0101_0101;
    (0..4).fold(0, |word, group| {
        let signs = signs_of(group);
        word | (spread(signs & 15) | spread(signs >> 4) << 4) << group
    })
}

/// The sign word for groups that store seven signs. The eighth is their parity, so the word's nibbles XOR to zero, and
/// it can carry four `extra` bits in no more space.
#[inline]
pub fn transposed_with_extra(seven_signs_of: impl Fn(usize) -> u32, extra: u32) -> u32 {
    transposed(|group| with_parity(seven_signs_of(group))) ^ extra << 28
}
