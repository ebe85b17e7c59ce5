use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::{field, into_share};
use lutquant_block::decoder::{Decoder, Repack, Values, block_of};
use lutquant_block::{Block, Half, wgsl};

use crate::quads;

/// A Q1_0 block: 128 weights in 18 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Q1_0 {
    /// ggml's `d`. The magnitude of every weight.
    pub scale: Half,
    /// ggml's `qs`. A bit for each weight, which is clear where the scale is negated.
    pub signs: [u8; 16],
}

impl Block for Q1_0 {
    const NAME: &'static str = "Q1_0";
    const GGML_ID: u32 = 41;
    const WEIGHTS: usize = 128;

    #[inline]
    fn weight(&self, i: usize) -> f32 {
        if field(&self.signs, 1, i) == 1 { self.scale.to_f32() } else { -self.scale.to_f32() }
    }
}

impl Repack for Q1_0 {
    const DECODER: Decoder =
        Decoder { spans: &[1, 8], values: Values::ONE_SCALE, table: None, sources: &[wgsl!("q1_0")] };
    type Words = [u32; 2];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        let (block, s) = block_of(row, chunk);
        let quads = quads::from_bits(&block.signs.as_chunks().0[s]);
        let positive = quads.into_iter().fold(0, |word, quad| word << 1 | quad);
        [!positive, into_share(block.scale.to_bits().into(), chunk / 4, 2)]
    }

    fn bound(&self) -> f32 {
        self.scale.to_f32().abs()
    }

    fn set_scale(&mut self, scale: f32) {
        self.scale = Half::from_f32(scale);
    }
}
