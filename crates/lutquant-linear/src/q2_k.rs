use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::{bits, into_share, u16_at};
use lutquant_block::decoder::{Decoder, Repack, Values, block_of};
use lutquant_block::{Block, Half, wgsl};

use crate::quads;
use crate::unsigned::half_pair;

/// A Q2_K block: 256 weights in 84 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Q2K {
    /// ggml's `scales`. A byte for each 16 weights: a sub-scale in the low nibble, and a minimum in the high one.
    pub details: [u8; 16],
    /// ggml's `qs`. For each 128 weights, 32 bytes: the first 32 codes in their lowest 2 bits, the next 32 above those,
    /// and so on.
    pub codes: [[u8; 32]; 2],
    /// ggml's `d`. The factor on the sub-scales.
    pub scale: Half,
    /// ggml's `dmin`. The factor on the minima, which are subtracted.
    pub minimum_scale: Half,
}

impl Block for Q2K {
    const NAME: &'static str = "Q2_K";
    const GGML_ID: u32 = 10;
    const WEIGHTS: usize = 256;

    #[inline]
    fn weight(&self, i: usize) -> f32 {
        let code = bits(self.codes[i / 128][i % 32].into(), 2 * (i / 32 % 4), 2);
        let (sub_scale, minimum) = (self.details[i / 16] & 15, self.details[i / 16] >> 4);
        self.scale.to_f32() * f32::from(sub_scale) * code as f32 - self.minimum_scale.to_f32() * f32::from(minimum)
    }
}

impl Repack for Q2K {
    const DECODER: Decoder = Decoder {
        spans: &[1, 1, 2, 8],
        values: Values::Integers { scale_per_half: true, offsets: true, gain: false },
        table: None,
        sources: &[wgsl!("q2_k")],
    };
    type Words = [u32; 4];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        let (block, s) = block_of(row, chunk);
        let quads = quads::from_bytes(&block.codes[s / 4], 2 * (s % 4), 2);
        [
            quads[0] | quads[2] << 2 | quads[4] << 4 | quads[6] << 6,
            quads[1] | quads[3] << 2 | quads[5] << 4 | quads[7] << 6,
            into_share(u16_at(&block.details, s), chunk, 2),
            half_pair(block.scale, block.minimum_scale),
        ]
    }

    fn bound(&self) -> f32 {
        self.scale.to_f32().abs() * (15.0 * 3.0) + self.minimum_scale.to_f32().abs() * 15.0
    }

    fn set_scale(&mut self, scale: f32) {
        (self.scale, self.minimum_scale) = (Half::from_f32(scale), Half::from_f32(scale * 1.5));
    }
}
