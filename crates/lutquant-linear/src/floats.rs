//! Plain floats, as blocks of one weight. A row may have any length.

use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::u32_at;
use lutquant_block::decoder::{CHUNK, Decoder, Repack, Values};
use lutquant_block::{Block, Half, Wgsl, wgsl};

/// An F16 weight: an IEEE binary16 number.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct F16(pub Half);

/// A BF16 weight: the upper two bytes of a little-endian IEEE binary32 number.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Bf16(pub [u8; 2]);

/// An F32 weight: a little-endian IEEE binary32 number.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct F32(pub [u8; 4]);

impl Block for F16 {
    const NAME: &'static str = "F16";
    const GGML_ID: u32 = 1;
    const WEIGHTS: usize = 1;

    #[inline]
    fn weight(&self, _: usize) -> f32 {
        self.0.to_f32()
    }
}

impl Repack for F16 {
    const DECODER: Decoder = decoder(&[1; 16], &[wgsl!("f16")]);
    type Words = [u32; 16];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        padded_words(row, chunk)
    }

    /// This runs for every weight, so it only moves the exponent. That overstates subnormals, and is otherwise exact.
    #[inline]
    fn bound(&self) -> f32 {
        f32::from_bits((u32::from(self.0.to_bits() & 0x7FFF) << 13) + ((127 - 15) << 23))
    }

    fn set_scale(&mut self, scale: f32) {
        let bits = u32::from(self.0.to_bits());
        self.0 = Half::from_f32(with_exponent_of(scale, (bits & 0x8000) << 16 | (bits & 0x03FF) << 13));
    }
}

impl Block for Bf16 {
    const NAME: &'static str = "BF16";
    const GGML_ID: u32 = 30;
    const WEIGHTS: usize = 1;

    #[inline]
    fn weight(&self, _: usize) -> f32 {
        f32::from_bits(u32::from(u16::from_le_bytes(self.0)) << 16)
    }
}

impl Repack for Bf16 {
    const DECODER: Decoder = decoder(&[1; 16], &[wgsl!("bf16")]);
    type Words = [u32; 16];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        padded_words(row, chunk)
    }

    #[inline]
    fn bound(&self) -> f32 {
        self.weight(0).abs()
    }

    fn set_scale(&mut self, scale: f32) {
        let [_, _, upper @ ..] = with_exponent_of(scale, self.weight(0).to_bits()).to_le_bytes();
        self.0 = upper;
    }
}

impl Block for F32 {
    const NAME: &'static str = "F32";
    const GGML_ID: u32 = 0;
    const WEIGHTS: usize = 1;

    #[inline]
    fn weight(&self, _: usize) -> f32 {
        f32::from_le_bytes(self.0)
    }
}

impl Repack for F32 {
    const DECODER: Decoder = decoder(&[1; 32], &[wgsl!("f32")]);
    type Words = [u32; 32];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        padded_words(row, chunk)
    }

    #[inline]
    fn bound(&self) -> f32 {
        self.weight(0).abs()
    }

    fn set_scale(&mut self, scale: f32) {
        self.0 = with_exponent_of(scale, u32::from_le_bytes(self.0)).to_le_bytes();
    }
}

const fn decoder(spans: &'static [u32], sources: &'static [Wgsl]) -> Decoder {
    Decoder { spans, values: Values::Floats, table: None, sources }
}

/// The chunk's own bytes, and zeros where the row ends within it.
#[inline]
fn padded_words<B: Block, const WORDS: usize>(row: &[B], chunk: usize) -> [u32; WORDS] {
    let words_of = |weights: &[B; CHUNK]| std::array::from_fn(|word| u32_at(bytemuck::bytes_of(weights), word));
    let rest = &row[CHUNK * chunk..];
    match rest.first_chunk() {
        Some(whole) => words_of(whole),
        None => words_of(&std::array::from_fn(|i| rest.get(i).copied().unwrap_or_else(B::zeroed))),
    }
}

/// The f32 with the sign and mantissa of `bits`, and the exponent of `scale`.
fn with_exponent_of(scale: f32, bits: u32) -> f32 {
    const EXPONENT: u32 = 0x7F80_0000;
    f32::from_bits(bits & !EXPONENT | scale.to_bits() & EXPONENT)
}
