use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::{split_nibble, u32_at};
use lutquant_block::decoder::{Decoder, Repack};
use lutquant_block::{Block, Half, wgsl};

use crate::unsigned::{ONE_OFFSET, half_pair};

/// A Q4_1 block: 32 weights in 20 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Q4_1 {
    /// ggml's `d`. The block's scale.
    pub scale: Half,
    /// ggml's `m`. The weight that code 0 stands for.
    pub offset: Half,
    /// ggml's `qs`. The codes of the first 16 weights in the low nibbles, and of the rest in the high nibbles.
    pub codes: [u8; 16],
}

impl Block for Q4_1 {
    const NAME: &'static str = "Q4_1";
    const GGML_ID: u32 = 3;
    const WEIGHTS: usize = 32;

    #[inline]
    fn weight(&self, i: usize) -> f32 {
        self.scale.to_f32() * split_nibble(&self.codes, i) as f32 + self.offset.to_f32()
    }
}

impl Repack for Q4_1 {
    const DECODER: Decoder =
        Decoder { spans: &[1; 5], values: ONE_OFFSET, table: None, sources: &[wgsl!("q4_1"), wgsl!("four_bits")] };
    type Words = [u32; 5];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        let Self { scale, offset, codes } = &row[chunk];
        [u32_at(codes, 0), u32_at(codes, 1), u32_at(codes, 2), u32_at(codes, 3), half_pair(*scale, *offset)]
    }

    fn bound(&self) -> f32 {
        self.scale.to_f32().abs() * 15.0 + self.offset.to_f32().abs()
    }

    fn set_scale(&mut self, scale: f32) {
        (self.scale, self.offset) = (Half::from_f32(scale), Half::from_f32(scale * -7.5));
    }
}
