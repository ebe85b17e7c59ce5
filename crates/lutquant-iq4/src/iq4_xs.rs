use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::{field, split_nibble, u16_at, u32_at};
use lutquant_block::decoder::{Decoder, Repack, Values, block_of};
use lutquant_block::{Block, Half, nibbles, wgsl};

use crate::{LEVELS, TABLE};

/// An IQ4_XS block: 256 weights in 136 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Iq4Xs {
    /// ggml's `d`. The block's scale.
    pub scale: Half,
    /// ggml's `scales_h`. The top 2 bits of the sub-scale of each 32 weights, which is stored plus 32.
    pub sub_scale_highs: [u8; 2],
    /// ggml's `scales_l`. The low nibble of each sub-scale.
    pub sub_scale_lows: [u8; 4],
    /// ggml's `qs`. For each 32 weights: the codes of the first 16 in the low nibbles, and of the rest in the high
    /// nibbles.
    pub codes: [[u8; 16]; 8],
}

impl Block for Iq4Xs {
    const NAME: &'static str = "IQ4_XS";
    const GGML_ID: u32 = 23;
    const WEIGHTS: usize = 256;

    #[inline]
    fn weight(&self, i: usize) -> f32 {
        let sub_scale = field(&self.sub_scale_lows, 4, i / 32) + 16 * field(&self.sub_scale_highs, 2, i / 32);
        let level = LEVELS[split_nibble(&self.codes[i / 32], i % 32) as usize];
        self.scale.to_f32() * (sub_scale as f32 - 32.0) * f32::from(level)
    }
}

impl Repack for Iq4Xs {
    const DECODER: Decoder = Decoder {
        spans: &[1, 1, 1, 1, 8, 8],
        values: Values::ONE_SCALE,
        table: Some(TABLE),
        sources: &[wgsl!("iq4_xs")],
    };
    type Words = [u32; 6];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        let (block, s) = block_of(row, chunk);
        let [a, b, c, d] = nibbles::in_weight_order(&block.codes[s]);
        let scale_and_highs = u32::from(block.scale.to_bits()) | u16_at(&block.sub_scale_highs, 0) << 16;
        [a, b, c, d, scale_and_highs, u32_at(&block.sub_scale_lows, 0)]
    }

    fn bound(&self) -> f32 {
        self.scale.to_f32().abs() * (32.0 * 127.0)
    }

    fn set_scale(&mut self, scale: f32) {
        self.scale = Half::from_f32(scale);
    }
}
