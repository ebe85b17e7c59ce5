use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::{bits, split_nibble};
use lutquant_block::decoder::{Decoder, Repack, Values, block_of};
use lutquant_block::{Block, Half, nibbles, wgsl};

use crate::{DOUBLED, TABLE};

/// An NVFP4 block: 64 weights in 36 bytes. The scale of the whole tensor is kept elsewhere.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Nvfp4 {
    /// ggml's `d`. An unsigned E4M3 scale for each 16 weights.
    pub scales: [u8; 4],
    /// ggml's `qs`. For each 16 weights: the codes of the first 8 in the low nibbles, and of the rest in the high
    /// nibbles.
    pub codes: [[u8; 8]; 4],
}

/// The seven bits that count: ggml reads 0x7F, which is E4M3's NaN, as zero, and otherwise ignores bit 7.
#[inline]
fn magnitude_bits(scale: u8) -> u32 {
    if scale == 0x7F { 0 } else { u32::from(scale & 0x7F) }
}

#[inline]
fn half_scale(scale: u8) -> f32 {
    let (exponent, mantissa) = (bits(magnitude_bits(scale), 3, 4), bits(magnitude_bits(scale), 0, 3));
    if exponent == 0 { mantissa as f32 / 1024.0 } else { ((8 + mantissa) << exponent) as f32 / 2048.0 }
}

impl Block for Nvfp4 {
    const NAME: &'static str = "NVFP4";
    const GGML_ID: u32 = 40;
    const WEIGHTS: usize = 64;

    #[inline]
    fn weight(&self, i: usize) -> f32 {
        half_scale(self.scales[i / 16]) * f32::from(DOUBLED[split_nibble(&self.codes[i / 16], i % 16) as usize])
    }
}

impl Repack for Nvfp4 {
    const DECODER: Decoder = Decoder {
        spans: &[1, 1, 1, 1, 2],
        values: Values::TWO_SCALES,
        table: Some(TABLE),
        sources: &[wgsl!("nvfp4"), wgsl!("to_f16")],
    };
    type Words = [u32; 5];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        let (block, s) = block_of(row, chunk);
        let ([a, b], [c, d]) = (nibbles::unzip(&block.codes[2 * s]), nibbles::unzip(&block.codes[2 * s + 1]));
        // From f32's exponent bias to f16's, keeping three bits of mantissa.
        let byte = |group: usize| (half_scale(block.scales[group]).to_bits() >> 20).saturating_sub((127 - 15) << 3);
        [a, b, c, d, (byte(2 * s) | byte(2 * s + 1) << 16) << (8 * s)]
    }

    fn bound(&self) -> f32 {
        self.scales.map(half_scale).into_iter().fold(0.0, f32::max) * 12.0
    }

    fn set_scale(&mut self, scale: f32) {
        // An E4M3 number is the top of the f16 that is 256 times smaller.
        let nearest = (Half::from_f32(scale.abs() / 256.0).to_bits() + 0x40) >> 7;
        self.scales = [nearest.min(0x7E) as u8; 4];
    }
}
