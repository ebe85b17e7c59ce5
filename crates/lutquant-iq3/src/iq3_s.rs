use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::{field, into_share, join_indices, sign};
use lutquant_block::decoder::{Decoder, Repack, Table, Values, block_of};
use lutquant_block::{Block, Half, codebook, signs, wgsl};

static CODEBOOK: [[i8; 4]; 512] = codebook::parse(include_str!("../codebooks/iq3_s.txt"));

/// An IQ3_S block: 256 weights in 110 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Iq3S {
    /// ggml's `d`. The block's scale.
    pub scale: Half,
    /// ggml's `qs`. The low byte of the codebook index of each 4 weights.
    pub index_lows: [u8; 64],
    /// ggml's `qh`. The top bit of each index.
    pub index_highs: [u8; 8],
    /// ggml's `signs`. A bit for each weight.
    pub signs: [u8; 32],
    /// ggml's `scales`. A nibble for each 32 weights.
    pub sub_scales: [u8; 4],
}

impl Iq3S {
    #[inline]
    fn index(&self, quad: usize) -> u32 {
        u32::from(self.index_lows[quad]) + 256 * field(&self.index_highs, 1, quad)
    }
}

impl Block for Iq3S {
    const NAME: &'static str = "IQ3_S";
    const GGML_ID: u32 = 21;
    const WEIGHTS: usize = 256;

    #[inline]
    fn weight(&self, i: usize) -> f32 {
        let scale = self.scale.to_f32() * (2 * field(&self.sub_scales, 4, i / 32) + 1) as f32;
        scale * f32::from(CODEBOOK[self.index(i / 4) as usize][i % 4]) * sign(field(&self.signs, 1, i))
    }
}

impl Repack for Iq3S {
    const DECODER: Decoder = Decoder {
        spans: &[1, 1, 1, 4, 4],
        values: Values::ONE_SCALE,
        table: Some(Table { entries: 512, entry_words: 1, words: eightfold_magnitudes }),
        sources: &[wgsl!("iq3_s")],
    };
    type Words = [u32; 5];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        let (block, s) = block_of(row, chunk);
        let (first, first_spill) = join_indices(9, |quad| block.index(8 * s + quad));
        let (second, second_spill) = join_indices(9, |quad| block.index(8 * s + 4 + quad));
        let signs = signs::transposed(|group| block.signs[4 * s + group].into());
        let scales = u32::from(block.scale.to_bits()) | field(&block.sub_scales, 4, s) << (16 + 4 * (s % 4));
        [first, second, signs, into_share(first_spill | second_spill << 4, chunk, 4), scales]
    }

    fn bound(&self) -> f32 {
        self.scale.to_f32().abs() * (31.0 * 15.0)
    }

    fn set_scale(&mut self, scale: f32) {
        self.scale = Half::from_f32(scale);
    }
}

/// Magnitudes are at most 15, so shifting a word shifts each of its bytes.
fn eightfold_magnitudes() -> Vec<u32> {
    codebook::packed(&CODEBOOK).into_iter().map(|quad| quad << 3).collect()
}
