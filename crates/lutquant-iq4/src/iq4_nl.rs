use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::{into_share, split_nibble};
use lutquant_block::decoder::{Decoder, Repack, Values};
use lutquant_block::{Block, Half, nibbles, wgsl};

use crate::{LEVELS, TABLE};

/// An IQ4_NL block: 32 weights in 18 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Iq4Nl {
    /// ggml's `d`. The block's scale.
    pub scale: Half,
    /// ggml's `qs`. The codes of the first 16 weights in the low nibbles, and of the rest in the high nibbles.
    pub codes: [u8; 16],
}

impl Block for Iq4Nl {
    const NAME: &'static str = "IQ4_NL";
    const GGML_ID: u32 = 20;
    const WEIGHTS: usize = 32;

    #[inline]
    fn weight(&self, i: usize) -> f32 {
        self.scale.to_f32() * f32::from(LEVELS[split_nibble(&self.codes, i) as usize])
    }
}

impl Repack for Iq4Nl {
    const DECODER: Decoder =
        Decoder { spans: &[1, 1, 1, 1, 2], values: Values::ONE_SCALE, table: Some(TABLE), sources: &[wgsl!("iq4_nl")] };
    type Words = [u32; 5];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        let [a, b, c, d] = nibbles::in_weight_order(&row[chunk].codes);
        [a, b, c, d, into_share(row[chunk].scale.to_bits().into(), chunk, 2)]
    }

    fn bound(&self) -> f32 {
        self.scale.to_f32().abs() * 127.0
    }

    fn set_scale(&mut self, scale: f32) {
        self.scale = Half::from_f32(scale);
    }
}
