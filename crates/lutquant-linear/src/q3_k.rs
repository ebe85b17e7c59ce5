use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::{bits, split_nibble};
use lutquant_block::decoder::{Decoder, Repack, Values, block_of};
use lutquant_block::{Block, Half, wgsl};

use crate::quads;

/// A Q3_K block: 256 weights in 110 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Q3K {
    /// ggml's `hmask`. The top bit of each code, which is stored plus 4: the first 32 in bit 0 of these bytes, and so
    /// on.
    pub code_highs: [u8; 32],
    /// ggml's `qs`. For each 128 weights, 32 bytes: the low 2 bits of the first 32 codes, those of the next 32 above,
    /// and so on.
    pub code_lows: [[u8; 32]; 2],
    /// The start of ggml's `scales`. The low nibble of the sub-scale of each 16 weights, which is stored plus 32: the
    /// first 8 in the low nibbles.
    pub sub_scale_lows: [u8; 8],
    /// The rest of ggml's `scales`. The top 2 bits of the first four sub-scales, those of the next four above, and so
    /// on.
    pub sub_scale_highs: [u8; 4],
    /// ggml's `d`. The block's scale.
    pub scale: Half,
}

impl Q3K {
    #[inline]
    fn biased_sub_scale(&self, h: usize) -> u32 {
        split_nibble(&self.sub_scale_lows, h) + 16 * bits(self.sub_scale_highs[h % 4].into(), 2 * (h / 4), 2)
    }
}

impl Block for Q3K {
    const NAME: &'static str = "Q3_K";
    const GGML_ID: u32 = 11;
    const WEIGHTS: usize = 256;

    #[inline]
    fn weight(&self, i: usize) -> f32 {
        let low = bits(self.code_lows[i / 128][i % 32].into(), 2 * (i / 32 % 4), 2);
        let code = low + 4 * bits(self.code_highs[i % 32].into(), i / 32, 1);
        self.scale.to_f32() * (self.biased_sub_scale(i / 16) as f32 - 32.0) * (code as f32 - 4.0)
    }
}

impl Repack for Q3K {
    const DECODER: Decoder =
        Decoder { spans: &[1, 1, 1, 4, 4], values: Values::TWO_SCALES, table: None, sources: &[wgsl!("q3_k")] };
    type Words = [u32; 5];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        let (block, s) = block_of(row, chunk);
        let lows = quads::from_bytes(&block.code_lows[s / 4], 2 * (s % 4), 2);
        let quads = quads::signed_at_top(quads::joined(lows, 2, quads::from_bytes(&block.code_highs, s, 1)), 3);
        let scales = |half: usize| {
            let sub_scale = block.biased_sub_scale(2 * s + half) ^ 32;
            sub_scale << (26 - 6 * (s % 4)) | bits(block.scale.to_bits().into(), 8 * half, 8)
        };
        [
            quads[0] | quads[3] >> 3 | (quads[6] & 0xC0C0_C0C0) >> 6,
            quads[1] | quads[4] >> 3 | (quads[7] & 0xC0C0_C0C0) >> 6,
            quads[2] | quads[5] >> 3 | (quads[6] & 0x2020_2020) >> 5 | (quads[7] & 0x2020_2020) >> 4,
            scales(0),
            scales(1),
        ]
    }

    fn bound(&self) -> f32 {
        self.scale.to_f32().abs() * (32.0 * 4.0)
    }

    fn set_scale(&mut self, scale: f32) {
        self.scale = Half::from_f32(scale);
    }
}
