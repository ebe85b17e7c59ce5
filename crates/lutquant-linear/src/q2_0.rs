use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::{field, into_share};
use lutquant_block::decoder::{Decoder, Repack, Values, block_of};
use lutquant_block::{Block, Half, wgsl};

use crate::quads;
use crate::two_bits::negated_words;

/// A Q2_0 block: 64 weights in 18 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Q2_0 {
    /// ggml's `d`. The block's scale.
    pub scale: Half,
    /// ggml's `qs`. Codes of two bits, stored plus 1, in weight order.
    pub codes: [u8; 16],
}

impl Block for Q2_0 {
    const NAME: &'static str = "Q2_0";
    const GGML_ID: u32 = 42;
    const WEIGHTS: usize = 64;

    #[inline]
    fn weight(&self, i: usize) -> f32 {
        self.scale.to_f32() * (field(&self.codes, 2, i) as f32 - 1.0)
    }
}

impl Repack for Q2_0 {
    const DECODER: Decoder = Decoder {
        spans: &[1, 1, 4],
        values: Values::ONE_SCALE,
        table: None,
        sources: &[wgsl!("q2_0"), wgsl!("two_bits")],
    };
    type Words = [u32; 3];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        let (block, s) = block_of(row, chunk);
        let [first, second] = negated_words(quads::from_bit_pairs(&block.codes.as_chunks().0[s]));
        [first, second, into_share(block.scale.to_bits().into(), chunk / 2, 2)]
    }

    fn bound(&self) -> f32 {
        self.scale.to_f32().abs() * 2.0
    }

    fn set_scale(&mut self, scale: f32) {
        self.scale = Half::from_f32(scale);
    }
}
