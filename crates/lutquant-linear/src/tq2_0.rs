use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::bits;
use lutquant_block::decoder::{Decoder, Repack, Values, block_of};
use lutquant_block::{Block, Half, wgsl};

use crate::quads;
use crate::two_bits::negated_words;

/// A TQ2_0 block: 256 weights in 66 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Tq2_0 {
    /// ggml's `qs`. For each 128 weights, 32 bytes: the first 32 codes in their lowest 2 bits, the next 32 above those,
    /// and so on. Codes are stored plus 1.
    pub codes: [[u8; 32]; 2],
    /// ggml's `d`. The block's scale.
    pub scale: Half,
}

impl Block for Tq2_0 {
    const NAME: &'static str = "TQ2_0";
    const GGML_ID: u32 = 35;
    const WEIGHTS: usize = 256;

    #[inline]
    fn weight(&self, i: usize) -> f32 {
        self.scale.to_f32() * (bits(self.codes[i / 128][i % 32].into(), 2 * (i / 32 % 4), 2) as f32 - 1.0)
    }
}

impl Repack for Tq2_0 {
    const DECODER: Decoder = Decoder {
        spans: &[1, 1, 8],
        values: Values::ONE_SCALE,
        table: None,
        sources: &[wgsl!("tq2_0"), wgsl!("two_bits")],
    };
    type Words = [u32; 3];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        let (block, s) = block_of(row, chunk);
        let [first, second] = negated_words(quads::from_bytes(&block.codes[s / 4], 2 * (s % 4), 2));
        [first, second, block.scale.to_bits().into()]
    }

    fn bound(&self) -> f32 {
        self.scale.to_f32().abs() * 2.0
    }

    fn set_scale(&mut self, scale: f32) {
        self.scale = Half::from_f32(scale);
    }
}
