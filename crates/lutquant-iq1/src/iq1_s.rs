use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::{bits, into_share, join_indices, sign, u16_at};
use lutquant_block::decoder::{Decoder, Repack, Values, block_of};
use lutquant_block::{Block, Half, wgsl};

use crate::{CODEBOOK, LARGEST_LEVEL, TABLE};

/// An IQ1_S block: 256 weights in 50 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Iq1S {
    /// ggml's `d`. The block's scale.
    pub scale: Half,
    /// ggml's `qs`. The low byte of each group's codebook index.
    pub index_lows: [u8; 32],
    /// ggml's `qh`. A `u16` for each 32 weights: the top 3 bits of four indices, a 3-bit sub-scale and the sign of the
    /// shift.
    pub details: [u8; 16],
}

impl Iq1S {
    #[inline]
    fn index(&self, group: usize) -> u32 {
        u32::from(self.index_lows[group]) + 256 * bits(u16_at(&self.details, group / 4), 3 * (group % 4), 3)
    }
}

impl Block for Iq1S {
    const NAME: &'static str = "IQ1_S";
    const GGML_ID: u32 = 19;
    const WEIGHTS: usize = 256;

    #[inline]
    fn weight(&self, i: usize) -> f32 {
        let details = u16_at(&self.details, i / 32);
        let scale = self.scale.to_f32() * (2 * bits(details, 12, 3) + 1) as f32;
        let value = f32::from(CODEBOOK[self.index(i / 8) as usize][i % 8]);
        scale * (value + 0.125 * sign(bits(details, 15, 1)))
    }
}

impl Repack for Iq1S {
    const DECODER: Decoder = Decoder {
        spans: &[1, 2, 8],
        values: Values::ONE_SCALE,
        table: Some(TABLE),
        sources: &[wgsl!("iq1_s"), wgsl!("ternary")],
    };
    type Words = [u32; 3];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        let (block, s) = block_of(row, chunk);
        let (indices, spill) = join_indices(11, |group| block.index(4 * s + group));
        let details = spill | u16_at(&block.details, s) & 0xF000;
        [indices, into_share(details, chunk, 2), block.scale.to_f32().to_bits()]
    }

    fn bound(&self) -> f32 {
        self.scale.to_f32().abs() * LARGEST_LEVEL
    }

    fn set_scale(&mut self, scale: f32) {
        self.scale = Half::from_f32(scale);
    }
}
