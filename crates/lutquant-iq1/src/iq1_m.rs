use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::{bits, field, into_share, join_indices, sign, u16_at};
use lutquant_block::decoder::{Decoder, Repack, Values, block_of};
use lutquant_block::{Block, Half, wgsl};

use crate::{CODEBOOK, LARGEST_LEVEL, TABLE};

/// An IQ1_M block: 256 weights in 56 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Iq1M {
    /// ggml's `qs`. The low byte of each group's codebook index.
    pub index_lows: [u8; 32],
    /// ggml's `qh`. A nibble for each group: the top 3 bits of its index and the sign of its shift.
    pub details: [u8; 16],
    /// ggml's `scales`. A `u16` for each 64 weights: four 3-bit sub-scales, then one nibble of the block's f16 scale.
    pub scales: [u8; 8],
}

impl Iq1M {
    #[inline]
    fn scale(&self) -> Half {
        Half::from_bits((0..4).map(|place| field(&self.scales, 4, 4 * place + 3) << (4 * place)).sum::<u32>() as u16)
    }

    #[inline]
    fn index(&self, group: usize) -> u32 {
        u32::from(self.index_lows[group]) + 256 * bits(field(&self.details, 4, group), 0, 3)
    }

    #[inline]
    fn shift_down(&self, group: usize) -> u32 {
        bits(field(&self.details, 4, group), 3, 1)
    }
}

impl Block for Iq1M {
    const NAME: &'static str = "IQ1_M";
    const GGML_ID: u32 = 29;
    const WEIGHTS: usize = 256;

    #[inline]
    fn weight(&self, i: usize) -> f32 {
        let sub_scale = bits(u16_at(&self.scales, i / 64), 3 * (i / 16 % 4), 3);
        let scale = self.scale().to_f32() * (2 * sub_scale + 1) as f32;
        let value = f32::from(CODEBOOK[self.index(i / 8) as usize][i % 8]);
        scale * (value + 0.125 * sign(self.shift_down(i / 8)))
    }
}

impl Repack for Iq1M {
    const DECODER: Decoder = Decoder {
        spans: &[1, 2, 8, 8],
        values: Values::TWO_SCALES,
        table: Some(TABLE),
        sources: &[wgsl!("iq1_m"), wgsl!("ternary")],
    };
    type Words = [u32; 4];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        let (block, s) = block_of(row, chunk);
        let (indices, spill) = join_indices(11, |group| block.index(4 * s + group));
        let shifts: u32 = (0..4).map(|group| block.shift_down(4 * s + group) << group).sum();
        let details = into_share(spill | shifts << 12, chunk, 2);
        if s > 0 {
            return [indices, details, 0, 0];
        }
        let sub_scales: u64 = (0..4).map(|at| u64::from(bits(u16_at(&block.scales, at), 0, 12)) << (12 * at)).sum();
        let scale = u32::from(block.scale().to_bits());
        let (first, second) = (bits(sub_scales as u32, 0, 24), (sub_scales >> 24) as u32);
        [indices, details, first | scale << 24, second | (scale >> 8) << 24]
    }

    fn bound(&self) -> f32 {
        self.scale().to_f32().abs() * LARGEST_LEVEL
    }

    fn set_scale(&mut self, scale: f32) {
        let scale = Half::from_f32(scale).to_bits();
        for place in 0..4 {
            let byte = &mut self.scales[2 * place + 1];
            *byte = *byte & 15 | ((scale >> (4 * place)) as u8) << 4;
        }
    }
}
