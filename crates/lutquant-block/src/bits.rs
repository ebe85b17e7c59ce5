//! The bit fields that the formats' formulas are written in. Everything is little-endian.

/// The `count` bits of `word` that begin at bit `start`.
#[inline]
pub const fn bits(word: u32, start: usize, count: usize) -> u32 {
    (word >> start) & ((1 << count) - 1)
}

/// Item `index` of an array of `width`-bit items, packed low bits first. `width` divides 8.
#[inline]
pub fn field(bytes: &[u8], width: usize, index: usize) -> u32 {
    bits(bytes[index * width / 8].into(), index * width % 8, width)
}

/// Nibble `index` in split order: the low nibbles of `bytes` come first, then the high ones.
#[inline]
pub fn split_nibble(bytes: &[u8], index: usize) -> u32 {
    bits(bytes[index % bytes.len()].into(), 4 * (index / bytes.len()), 4)
}

#[inline]
pub fn u16_at(bytes: &[u8], index: usize) -> u32 {
    u16::from_le_bytes([bytes[2 * index], bytes[2 * index + 1]]).into()
}

#[inline]
pub fn u32_at(bytes: &[u8], index: usize) -> u32 {
    bytemuck::pod_read_unaligned::<u32>(&bytes[4 * index..4 * index + 4]).to_le()
}

/// 1 for a clear bit, −1 for a set one.
#[inline]
pub const fn sign(bit: u32) -> f32 {
    1.0 - 2.0 * bit as f32
}

/// Joins four `width`-bit indices into one bit string: its first word, and the bits that spill over.
/// `index_of` in decoder.wgsl reads them back.
#[inline]
pub fn join_indices(width: usize, index: impl Fn(usize) -> u32) -> (u32, u32) {
    let joined = (0..4).fold(0u64, |joined, which| joined | u64::from(index(which)) << (width * which));
    (joined as u32, (joined >> 32) as u32)
}

/// Moves `value` to `chunk`'s equal share of a word that `span` chunks have in common.
/// `share_of` in decoder.wgsl reads it back.
#[inline]
pub const fn into_share(value: u32, chunk: usize, span: usize) -> u32 {
    value << (32 / span * (chunk % span))
}
