//! Sign bits for codebooks that hold magnitudes, rearranged so that one shift and mask serves four weights.
//! signs.wgsl applies what this module writes.

/// Completes seven sign bits with an eighth that makes the number of set bits even.
#[inline]
pub const fn with_parity(seven: u32) -> u32 {
    seven | (seven.count_ones() & 1) << 7
}

/// The sign word of a chunk whose first group has these eight signs, and the same for seven with their parity.
static OF_EIGHT: [u32; 256] = first_groups();
static OF_SEVEN: [u32; 128] = first_groups();

const fn first_groups<const COUNT: usize>() -> [u32; COUNT] {
    const fn spread(four: u32) -> u32 {
        (four * 0x0020_4081) & 0x0101_0101
    }
    let (mut words, mut index) = ([0; COUNT], 0);
    while index < COUNT {
        let signs = if COUNT == 128 { with_parity(index as u32) } else { index as u32 };
        words[index] = spread(signs & 15) | spread(signs >> 4) << 4;
        index += 1;
    }
    words
}

/// A chunk's sign word, from the eight signs of each of its four groups.
/// The sign of weight `8 * group + 4 * half + byte` goes to bit `8 * byte + 4 * half + group`.
#[inline]
pub fn transposed(signs_of: impl Fn(usize) -> u32) -> u32 {
    (0..4).fold(0, |word, group| word | OF_EIGHT[signs_of(group) as usize] << group)
}

/// The sign word for groups that store seven signs. The eighth is their parity, so the word's nibbles XOR to zero, and
/// it can carry four `extra` bits in no more space.
#[inline]
pub fn transposed_with_extra(seven_signs_of: impl Fn(usize) -> u32, extra: u32) -> u32 {
    (0..4).fold(extra << 28, |word, group| word ^ OF_SEVEN[seven_signs_of(group) as usize] << group)
}
