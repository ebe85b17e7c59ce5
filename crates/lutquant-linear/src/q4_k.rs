use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::split_nibble;
use lutquant_block::decoder::{Decoder, Repack, block_of};
use lutquant_block::{Block, Half, wgsl};

use crate::unsigned::{ONE_OFFSET, four_bit_words, half_pair};
use crate::{minima, quads};

/// A Q4_K block: 256 weights in 144 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Q4K {
    /// ggml's `d`. The factor on the sub-scales.
    pub scale: Half,
    /// ggml's `dmin`. The factor on the minima, which are subtracted.
    pub minimum_scale: Half,
    /// ggml's `scales`. A 6-bit sub-scale and a 6-bit minimum for each 32 weights.
    pub details: [u8; 12],
    /// ggml's `qs`. For each 64 weights: the codes of the first 32 in the low nibbles, and of the rest in the high
    /// nibbles.
    pub codes: [[u8; 32]; 4],
}

impl Block for Q4K {
    const NAME: &'static str = "Q4_K";
    const GGML_ID: u32 = 12;
    const WEIGHTS: usize = 256;

    #[inline]
    fn weight(&self, i: usize) -> f32 {
        let (sub_scale, minimum) = minima::sub_scale_and_minimum(&self.details, i / 32);
        let code = split_nibble(&self.codes[i / 64], i % 64);
        self.scale.to_f32() * sub_scale as f32 * code as f32 - self.minimum_scale.to_f32() * minimum as f32
    }
}

impl Repack for Q4K {
    const DECODER: Decoder = Decoder {
        spans: &[1, 1, 1, 1, 2, 8],
        values: ONE_OFFSET,
        table: None,
        sources: &[wgsl!("q4_k"), wgsl!("four_bits"), wgsl!("minima")],
    };
    type Words = [u32; 6];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        let (block, s) = block_of(row, chunk);
        let [a, b, c, d] = four_bit_words(quads::from_bytes(&block.codes[s / 2], 4 * (s % 2), 4));
        [a, b, c, d, minima::repack(&block.details, s), half_pair(block.scale, block.minimum_scale)]
    }

    fn bound(&self) -> f32 {
        self.scale.to_f32().abs() * (minima::LARGEST * 15.0) + self.minimum_scale.to_f32().abs() * minima::LARGEST
    }

    fn set_scale(&mut self, scale: f32) {
        (self.scale, self.minimum_scale) = (Half::from_f32(scale), Half::from_f32(scale * 7.5));
    }
}
