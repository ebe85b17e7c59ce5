use lutquant_block::Block;

/// A block's bytes, written by offset so that a test owes nothing to the format's own struct or accessors.
/// Each method keeps as many low bits of its value as the field holds.
#[derive(Clone, Debug)]
pub struct Fields(Vec<u8>);

impl Fields {
    /// A block of zeros.
    pub fn of<B: Block>() -> Self {
        Self(vec![0; size_of::<B>()])
    }

    /// Sets the `count` bits that begin `start` bits after byte `offset`.
    #[inline]
    pub fn bits(&mut self, offset: usize, start: usize, count: usize, value: u32) {
        let mut mask = ((1u64 << count) - 1) << (start % 8);
        let mut value = u64::from(value) << (start % 8);
        let mut at = offset + start / 8;
        while mask != 0 {
            self.0[at] = self.0[at] & !mask as u8 | (value & mask) as u8;
            (mask, value, at) = (mask >> 8, value >> 8, at + 1);
        }
    }

    /// Sets item `index` of the array of `width`-bit items at byte `offset`.
    #[inline]
    pub fn item(&mut self, offset: usize, width: usize, index: usize, value: u32) {
        self.bits(offset, width * index, width, value);
    }

    /// Sets nibble `index` of the `length` bytes at `offset`, counting all their low nibbles before the high ones.
    #[inline]
    pub fn split_nibble(&mut self, offset: usize, length: usize, index: usize, value: u32) {
        self.bits(offset + index % length, 4 * (index / length), 4, value);
    }

    /// Sets the f16 at byte `offset`.
    #[inline]
    pub fn half(&mut self, offset: usize, scale: crate::Scale) {
        self.bits(offset, 0, 16, scale.bits);
    }

    /// The block that the bytes make.
    pub fn block<B: Block>(&self) -> &B {
        bytemuck::from_bytes(&self.0)
    }
}
