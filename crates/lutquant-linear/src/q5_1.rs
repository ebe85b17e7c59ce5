use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::{field, split_nibble};
use lutquant_block::decoder::{Decoder, Repack};
use lutquant_block::{Block, Half, wgsl};

use crate::quads;
use crate::unsigned::{ONE_OFFSET, five_bit_words, half_pair};

/// A Q5_1 block: 32 weights in 24 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Q5_1 {
    /// ggml's `d`. The block's scale.
    pub scale: Half,
    /// ggml's `m`. The weight that code 0 stands for.
    pub offset: Half,
    /// ggml's `qh`. The top bit of each code.
    pub code_highs: [u8; 4],
    /// ggml's `qs`. The other bits of the first 16 codes in the low nibbles, and of the rest in the high nibbles.
    pub code_lows: [u8; 16],
}

impl Block for Q5_1 {
    const NAME: &'static str = "Q5_1";
    const GGML_ID: u32 = 7;
    const WEIGHTS: usize = 32;

    #[inline]
    fn weight(&self, i: usize) -> f32 {
        let code = split_nibble(&self.code_lows, i) + 16 * field(&self.code_highs, 1, i);
        self.scale.to_f32() * code as f32 + self.offset.to_f32()
    }
}

impl Repack for Q5_1 {
    const DECODER: Decoder =
        Decoder { spans: &[1; 6], values: ONE_OFFSET, table: None, sources: &[wgsl!("q5_1"), wgsl!("five_bits")] };
    type Words = [u32; 6];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        let block = &row[chunk];
        let [a, b, c, d, e] = five_bit_words(quads::from_nibbles_and_bits(&block.code_lows, &block.code_highs));
        [a, b, c, d, e, half_pair(block.scale, block.offset)]
    }

    fn bound(&self) -> f32 {
        self.scale.to_f32().abs() * 31.0 + self.offset.to_f32().abs()
    }

    fn set_scale(&mut self, scale: f32) {
        (self.scale, self.offset) = (Half::from_f32(scale), Half::from_f32(scale * -15.5));
    }
}
