use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::{into_share, split_nibble, u32_at};
use lutquant_block::decoder::{Decoder, Repack, Values};
use lutquant_block::{Block, Half, wgsl};

/// A Q4_0 block: 32 weights in 18 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Q4_0 {
    /// ggml's `d`. The block's scale.
    pub scale: Half,
    /// ggml's `qs`. Codes, stored plus 8: the first 16 in the low nibbles, and the rest in the high nibbles.
    pub codes: [u8; 16],
}

impl Block for Q4_0 {
    const NAME: &'static str = "Q4_0";
    const GGML_ID: u32 = 2;
    const WEIGHTS: usize = 32;

    #[inline]
    fn weight(&self, i: usize) -> f32 {
        self.scale.to_f32() * (split_nibble(&self.codes, i) as f32 - 8.0)
    }
}

impl Repack for Q4_0 {
    const DECODER: Decoder =
        Decoder { spans: &[1, 1, 1, 1, 2], values: Values::ONE_SCALE, table: None, sources: &[wgsl!("q4_0")] };
    type Words = [u32; 5];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        let signed = |word| u32_at(&row[chunk].codes, word) ^ 0x8888_8888;
        [signed(0), signed(1), signed(2), signed(3), into_share(row[chunk].scale.to_bits().into(), chunk, 2)]
    }

    fn bound(&self) -> f32 {
        self.scale.to_f32().abs() * 8.0
    }

    fn set_scale(&mut self, scale: f32) {
        self.scale = Half::from_f32(scale);
    }
}
