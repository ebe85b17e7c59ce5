use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::{bits, into_share, u16_at};
use lutquant_block::decoder::{Decoder, Repack, Values, block_of};
use lutquant_block::{Block, Half, wgsl};

use crate::quads;

/// A Q6_K block: 256 weights in 210 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Q6K {
    /// ggml's `ql`. For each 128 weights, 64 bytes: the low 4 bits of the first 64 codes in the low nibbles, the rest
    /// in the high.
    pub code_lows: [[[u8; 32]; 2]; 2],
    /// ggml's `qh`. For each 128 weights, 32 bytes: the top 2 bits of the first 32 codes, those of the next 32 above,
    /// and so on. Codes are stored plus 32.
    pub code_highs: [[u8; 32]; 2],
    /// ggml's `scales`. A sub-scale for each 16 weights.
    pub sub_scales: [i8; 16],
    /// ggml's `d`. The block's scale.
    pub scale: Half,
}

impl Block for Q6K {
    const NAME: &'static str = "Q6_K";
    const GGML_ID: u32 = 14;
    const WEIGHTS: usize = 256;

    #[inline]
    fn weight(&self, i: usize) -> f32 {
        let low = bits(self.code_lows[i / 128][i / 32 % 2][i % 32].into(), 4 * (i / 64 % 2), 4);
        let code = low + 16 * bits(self.code_highs[i / 128][i % 32].into(), 2 * (i / 32 % 4), 2);
        self.scale.to_f32() * f32::from(self.sub_scales[i / 16]) * (code as f32 - 32.0)
    }
}

impl Repack for Q6K {
    const DECODER: Decoder = Decoder {
        spans: &[1, 1, 1, 1, 1, 1, 2, 8],
        values: Values::TWO_SCALES,
        table: None,
        sources: &[wgsl!("q6_k")],
    };
    type Words = [u32; 8];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        let (block, s) = block_of(row, chunk);
        let lows = quads::from_bytes(&block.code_lows[s / 4][s % 2], 4 * (s / 2 % 2), 4);
        let highs = quads::from_bytes(&block.code_highs[s / 4], 2 * (s % 4), 2);
        let quads = quads::signed_at_top(quads::joined(lows, 4, highs), 6);
        let codes = |word: usize| quads[word] | (quads[6 + word / 3] >> (6 - 2 * (word % 3))) & 0x0303_0303;
        let sub_scales = into_share(u16_at(bytemuck::bytes_of(&block.sub_scales), s), chunk, 2);
        let scale = block.scale.to_f32() / 4.0;
        [codes(0), codes(1), codes(2), codes(3), codes(4), codes(5), sub_scales, scale.to_bits()]
    }

    fn bound(&self) -> f32 {
        self.scale.to_f32().abs() * (128.0 * 32.0)
    }

    fn set_scale(&mut self, scale: f32) {
        self.scale = Half::from_f32(scale);
    }
}
