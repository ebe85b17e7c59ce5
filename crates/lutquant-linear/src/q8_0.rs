use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::{into_share, u32_at};
use lutquant_block::decoder::{Decoder, Repack, Values};
use lutquant_block::{Block, Half, wgsl};

/// A Q8_0 block: 32 weights in 34 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Q8_0 {
    /// ggml's `d`. The block's scale.
    pub scale: Half,
    /// ggml's `qs`. A code for each weight.
    pub codes: [i8; 32],
}

impl Block for Q8_0 {
    const NAME: &'static str = "Q8_0";
    const GGML_ID: u32 = 8;
    const WEIGHTS: usize = 32;

    #[inline]
    fn weight(&self, i: usize) -> f32 {
        self.scale.to_f32() * f32::from(self.codes[i])
    }
}

impl Repack for Q8_0 {
    const DECODER: Decoder = Decoder {
        spans: &[1, 1, 1, 1, 1, 1, 1, 1, 2],
        values: Values::ONE_SCALE,
        table: None,
        sources: &[wgsl!("q8_0")],
    };
    type Words = [u32; 9];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        let quad = |quad| u32_at(bytemuck::bytes_of(&row[chunk].codes), quad);
        let scale = into_share(row[chunk].scale.to_bits().into(), chunk, 2);
        [quad(0), quad(1), quad(2), quad(3), quad(4), quad(5), quad(6), quad(7), scale]
    }

    fn bound(&self) -> f32 {
        self.scale.to_f32().abs() * 128.0
    }

    fn set_scale(&mut self, scale: f32) {
        self.scale = Half::from_f32(scale);
    }
}
