use bytemuck::{Pod, Zeroable};
use half::f16;

/// A little-endian IEEE binary16 number at any address.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Half([u8; 2]);

impl Half {
    /// The number with this bit pattern.
    #[inline]
    pub const fn from_bits(bits: u16) -> Self {
        Self(bits.to_le_bytes())
    }

    /// The number nearest to `value`.
    #[inline]
    pub fn from_f32(value: f32) -> Self {
        Self::from_bits(f16::from_f32(value).to_bits())
    }

    /// The number's bit pattern.
    #[inline]
    pub const fn to_bits(self) -> u16 {
        u16::from_le_bytes(self.0)
    }

    /// The number, widened exactly.
    #[inline]
    pub const fn to_f32(self) -> f32 {
        f16::from_bits(self.to_bits()).to_f32_const()
    }
}
