use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::{bits, sign, u32_at};
use lutquant_block::decoder::{Decoder, Repack, Table, Values, block_of};
use lutquant_block::{Block, Half, codebook, signs, wgsl};

static CODEBOOK: [[i8; 4]; 256] = codebook::parse(include_str!("../codebooks/iq3_xxs.txt"));

/// An IQ3_XXS block: 256 weights in 98 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Iq3Xxs {
    /// ggml's `d`. The block's scale.
    pub scale: Half,
    /// The start of ggml's `qs`. A codebook index for each 4 weights.
    pub indices: [u8; 64],
    /// The rest of ggml's `qs`. A `u32` for each 32 weights: four times 7 signs, then a 4-bit sub-scale.
    pub details: [u8; 32],
}

impl Block for Iq3Xxs {
    const NAME: &'static str = "IQ3_XXS";
    const GGML_ID: u32 = 18;
    const WEIGHTS: usize = 256;

    #[inline]
    fn weight(&self, i: usize) -> f32 {
        let details = u32_at(&self.details, i / 32);
        let signs = signs::with_parity(bits(details, 7 * (i / 8 % 4), 7));
        let scale = self.scale.to_f32() * (bits(details, 28, 4) as f32 + 0.5) * 0.5;
        scale * f32::from(CODEBOOK[usize::from(self.indices[i / 4])][i % 4]) * sign(bits(signs, i % 8, 1))
    }
}

impl Repack for Iq3Xxs {
    const DECODER: Decoder = Decoder {
        spans: &[1, 1, 1, 8],
        values: Values::ONE_SCALE,
        table: Some(Table { entries: 256, entry_words: 1, words: || codebook::packed(&CODEBOOK) }),
        sources: &[wgsl!("iq3_xxs")],
    };
    type Words = [u32; 4];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        let (block, s) = block_of(row, chunk);
        let details = u32_at(&block.details, s);
        let signs = signs::transposed_with_extra(|group| bits(details, 7 * group, 7), bits(details, 28, 4));
        [u32_at(&block.indices, 2 * s), u32_at(&block.indices, 2 * s + 1), signs, block.scale.to_f32().to_bits()]
    }

    fn bound(&self) -> f32 {
        self.scale.to_f32().abs() * (15.5 * 0.5 * 62.0)
    }

    fn set_scale(&mut self, scale: f32) {
        self.scale = Half::from_f32(scale);
    }
}
