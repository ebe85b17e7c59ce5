//! Four-bit codes that select one of 16 levels. A table of all 256 pairs decodes two weights in a look-up.
//! nibbles.wgsl decodes what this module writes.

/// For each byte, the levels of its low and its high nibble as two int8.
pub fn pair_table(levels: &[i8; 16]) -> Vec<u32> {
    let level = |code: usize| u32::from(levels[code] as u8);
    (0..256).map(|pair| level(pair % 16) | level(pair / 16) << 8).collect()
}

/// Eight bytes in split order, as their eight low nibbles and their eight high nibbles.
#[inline]
pub fn unzip(bytes: &[u8]) -> [u32; 2] {
    let both = bytemuck::pod_read_unaligned::<u64>(bytes).to_le();
    [both, both >> 4].map(|nibbles| {
        let nibbles = nibbles & 0x0F0F_0F0F_0F0F_0F0F;
        let pairs = (nibbles | nibbles >> 4) & 0x00FF_00FF_00FF_00FF;
        let fours = (pairs | pairs >> 8) & 0x0000_FFFF_0000_FFFF;
        (fours | fours >> 16) as u32
    })
}

/// Sixteen bytes in split order, as four words in weight order.
#[inline]
pub fn in_weight_order(bytes: &[u8]) -> [u32; 4] {
    let ([first, third], [second, fourth]) = (unzip(&bytes[..8]), unzip(&bytes[8..]));
    [first, second, third, fourth]
}
