use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::{field, into_share, split_nibble};
use lutquant_block::decoder::{Decoder, Repack, Values};
use lutquant_block::{Block, Half, wgsl};

use crate::quads;

/// A Q5_0 block: 32 weights in 22 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Q5_0 {
    /// ggml's `d`. The block's scale.
    pub scale: Half,
    /// ggml's `qh`. The top bit of each code, which is stored plus 16.
    pub code_highs: [u8; 4],
    /// ggml's `qs`. The other bits of the first 16 codes in the low nibbles, and of the rest in the high nibbles.
    pub code_lows: [u8; 16],
}

impl Block for Q5_0 {
    const NAME: &'static str = "Q5_0";
    const GGML_ID: u32 = 6;
    const WEIGHTS: usize = 32;

    #[inline]
    fn weight(&self, i: usize) -> f32 {
        let code = split_nibble(&self.code_lows, i) + 16 * field(&self.code_highs, 1, i);
        self.scale.to_f32() * (code as f32 - 16.0)
    }
}

impl Repack for Q5_0 {
    const DECODER: Decoder =
        Decoder { spans: &[1, 1, 1, 1, 1, 2], values: Values::ONE_SCALE, table: None, sources: &[wgsl!("q5_0")] };
    type Words = [u32; 6];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        let block = &row[chunk];
        let quads = quads::signed_at_top(quads::from_nibbles_and_bits(&block.code_lows, &block.code_highs), 5);
        [
            quads[0] | (quads[5] & 0xE0E0_E0E0) >> 5,
            quads[1] | (quads[6] & 0xE0E0_E0E0) >> 5,
            quads[2] | (quads[7] & 0xE0E0_E0E0) >> 5,
            quads[3] | (quads[5] & 0x1818_1818) >> 3 | (quads[7] & 0x1010_1010) >> 2,
            quads[4] | (quads[6] & 0x1818_1818) >> 3 | (quads[7] & 0x0808_0808) >> 1,
            into_share(block.scale.to_bits().into(), chunk, 2),
        ]
    }

    fn bound(&self) -> f32 {
        self.scale.to_f32().abs() * 16.0
    }

    fn set_scale(&mut self, scale: f32) {
        self.scale = Half::from_f32(scale);
    }
}
