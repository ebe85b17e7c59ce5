use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::{into_share, split_nibble};
use lutquant_block::decoder::{Decoder, Repack, Values};
use lutquant_block::{Block, nibbles, wgsl};

use crate::{DOUBLED, TABLE};

/// An MXFP4 block: 32 weights in 17 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Mxfp4 {
    /// ggml's `e`. The E8M0 scale, 2^(`exponent` − 127).
    pub exponent: u8,
    /// ggml's `qs`. The codes of the first 16 weights in the low nibbles, and of the rest in the high nibbles.
    pub codes: [u8; 16],
}

impl Mxfp4 {
    /// 2^(`exponent` − 128), which is subnormal for the two smallest exponents.
    #[inline]
    fn half_scale(&self) -> f32 {
        let exponent = u32::from(self.exponent);
        f32::from_bits(if exponent < 2 { 0x0020_0000 << exponent } else { (exponent - 1) << 23 })
    }
}

impl Block for Mxfp4 {
    const NAME: &'static str = "MXFP4";
    const GGML_ID: u32 = 39;
    const WEIGHTS: usize = 32;

    #[inline]
    fn weight(&self, i: usize) -> f32 {
        self.half_scale() * f32::from(DOUBLED[split_nibble(&self.codes, i) as usize])
    }
}

impl Repack for Mxfp4 {
    const DECODER: Decoder = Decoder {
        spans: &[1, 1, 1, 1, 4],
        values: Values::Integers { scale_per_half: false, offsets: false, gain: true },
        table: Some(TABLE),
        sources: &[wgsl!("mxfp4"), wgsl!("to_f16")],
    };
    type Words = [u32; 5];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        let [a, b, c, d] = nibbles::in_weight_order(&row[chunk].codes);
        [a, b, c, d, into_share(row[chunk].exponent.into(), chunk, 4)]
    }

    fn bound(&self) -> f32 {
        self.half_scale() * 12.0
    }

    fn set_scale(&mut self, scale: f32) {
        self.exponent = (scale.abs().log2().round() + 127.0) as u8;
    }
}
