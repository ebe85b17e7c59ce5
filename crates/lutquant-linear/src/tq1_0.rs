use std::array::from_fn;

use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::bits;
use lutquant_block::decoder::{CHUNK, Decoder, Repack, Values, block_of};
use lutquant_block::{Block, Half, wgsl};

/// A TQ1_0 block: 256 weights in 54 bytes.
///
/// A weight is a *trit*, a digit in base 3, stored plus 1. A byte is a fraction of 256, whose leading digits in base 3
/// are its trits.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Tq1_0 {
    /// ggml's `qs`. Five trits a byte: 32 bytes for the first 160 weights, and 16 for the next 80. Consecutive weights
    /// lie in consecutive bytes.
    pub fives: [u8; 48],
    /// ggml's `qh`. Four trits a byte, for the last 16 weights.
    pub fours: [u8; 4],
    /// ggml's `d`. The block's scale.
    pub scale: Half,
}

impl Tq1_0 {
    #[inline]
    fn trit(&self, i: usize) -> u32 {
        let (fraction, digit) = match i {
            ..160 => (self.fives[i % 32], i / 32),
            160..240 => (self.fives[32 + i % 16], (i - 160) / 16),
            _ => (self.fours[i % 4], (i - 240) / 4),
        };
        u32::from(fraction.wrapping_mul([1, 3, 9, 27, 81][digit])) * 3 / 256
    }
}

impl Block for Tq1_0 {
    const NAME: &'static str = "TQ1_0";
    const GGML_ID: u32 = 34;
    const WEIGHTS: usize = 256;

    #[inline]
    fn weight(&self, i: usize) -> f32 {
        self.scale.to_f32() * (self.trit(i) as f32 - 1.0)
    }
}

impl Repack for Tq1_0 {
    const DECODER: Decoder =
        Decoder { spans: &[1, 2, 4], values: Values::ONE_SCALE, table: None, sources: &[wgsl!("tq1_0")] };
    type Words = [u32; 3];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        let (block, s) = block_of(row, chunk);
        let trits: [u32; CHUNK] = from_fn(|i| block.trit(CHUNK * s + i));
        let mut words = [0, 0, u32::from(block.scale.to_bits())];
        for byte in 0..4 {
            let number =
                |quads: std::ops::Range<usize>| quads.fold(0, |number, quad| 3 * number + trits[4 * quad + byte]);
            // Rounding up keeps every digit.
            let (of_five, of_three) = ((number(0..5) * 256).div_ceil(243), (number(5..8) * 32).div_ceil(27));
            words[0] |= of_five << (8 * byte);
            words[1] |= bits(of_three, 1, 4) << (8 * byte + 4 * (chunk % 2));
            words[2] |= bits(of_three, 0, 1) << (16 + 4 * (chunk % 4) + byte);
        }
        words
    }

    fn bound(&self) -> f32 {
        self.scale.to_f32().abs()
    }

    fn set_scale(&mut self, scale: f32) {
        self.scale = Half::from_f32(scale);
    }
}
