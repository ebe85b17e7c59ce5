use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::{bits, split_nibble};
use lutquant_block::decoder::{Decoder, Repack, block_of};
use lutquant_block::{Block, Half, wgsl};

use crate::unsigned::{ONE_OFFSET, five_bit_words, half_pair};
use crate::{minima, quads};

/// A Q5_K block: 256 weights in 176 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Q5K {
    /// ggml's `d`. The factor on the sub-scales.
    pub scale: Half,
    /// ggml's `dmin`. The factor on the minima, which are subtracted.
    pub minimum_scale: Half,
    /// ggml's `scales`. A 6-bit sub-scale and a 6-bit minimum for each 32 weights.
    pub details: [u8; 12],
    /// ggml's `qh`. The top bit of each code: the first 32 in bit 0 of these bytes, and so on.
    pub code_highs: [u8; 32],
    /// ggml's `qs`. For each 64 weights: the other bits of the first 32 codes in the low nibbles, and of the rest in
    /// the high ones.
    pub code_lows: [[u8; 32]; 4],
}

impl Block for Q5K {
    const NAME: &'static str = "Q5_K";
    const GGML_ID: u32 = 13;
    const WEIGHTS: usize = 256;

    #[inline]
    fn weight(&self, i: usize) -> f32 {
        let (sub_scale, minimum) = minima::sub_scale_and_minimum(&self.details, i / 32);
        let code = split_nibble(&self.code_lows[i / 64], i % 64) + 16 * bits(self.code_highs[i % 32].into(), i / 32, 1);
        self.scale.to_f32() * sub_scale as f32 * code as f32 - self.minimum_scale.to_f32() * minimum as f32
    }
}

impl Repack for Q5K {
    const DECODER: Decoder = Decoder {
        spans: &[1, 1, 1, 1, 1, 2, 8],
        values: ONE_OFFSET,
        table: None,
        sources: &[wgsl!("q5_k"), wgsl!("five_bits"), wgsl!("minima")],
    };
    type Words = [u32; 7];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        let (block, s) = block_of(row, chunk);
        let lows = quads::from_bytes(&block.code_lows[s / 2], 4 * (s % 2), 4);
        let [a, b, c, d, e] = five_bit_words(quads::joined(lows, 4, quads::from_bytes(&block.code_highs, s, 1)));
        [a, b, c, d, e, minima::repack(&block.details, s), half_pair(block.scale, block.minimum_scale)]
    }

    fn bound(&self) -> f32 {
        self.scale.to_f32().abs() * (minima::LARGEST * 31.0) + self.minimum_scale.to_f32().abs() * minima::LARGEST
    }

    fn set_scale(&mut self, scale: f32) {
        (self.scale, self.minimum_scale) = (Half::from_f32(scale), Half::from_f32(scale * 15.5));
    }
}
