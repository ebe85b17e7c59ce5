use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::{bits, u32_at};
use lutquant_block::decoder::{Decoder, Repack, Table, Values, block_of};
use lutquant_block::{Block, Half, codebook, signs, wgsl};

static CODEBOOK: [[i8; 8]; 256] = codebook::parse(include_str!("../codebooks/iq2_xxs.txt"));

/// An IQ2_XXS block: 256 weights in 66 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Iq2Xxs {
    /// ggml's `d`. The block's scale.
    pub scale: Half,
    /// ggml's `qs`. For each 32 weights: four codebook indices, then a `u32` of four times 7 signs and a 4-bit sub-
    /// scale.
    pub chunks: [[u8; 8]; 8],
}

impl Block for Iq2Xxs {
    const NAME: &'static str = "IQ2_XXS";
    const GGML_ID: u32 = 16;
    const WEIGHTS: usize = 256;

    #[inline]
    fn weight(&self, i: usize) -> f32 {
        let (chunk, group) = (&self.chunks[i / 32], i / 8 % 4);
        let details = u32_at(chunk, 1);
        let signs = signs::with_parity(bits(details, 7 * group, 7));
        crate::weight(
            self.scale,
            bits(details, 28, 4),
            CODEBOOK[usize::from(chunk[group])][i % 8],
            bits(signs, i % 8, 1),
        )
    }
}

impl Repack for Iq2Xxs {
    const DECODER: Decoder = Decoder {
        spans: &[1, 1, 8],
        values: Values::ONE_SCALE,
        table: Some(Table { entries: 256, entry_words: 2, words: || codebook::packed(&CODEBOOK) }),
        sources: &[wgsl!("iq2_xxs"), wgsl!("groups")],
    };
    type Words = [u32; 3];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        let (block, s) = block_of(row, chunk);
        let details = u32_at(&block.chunks[s], 1);
        let signs = signs::transposed_with_extra(|group| bits(details, 7 * group, 7), bits(details, 28, 4));
        [u32_at(&block.chunks[s], 0), signs, block.scale.to_f32().to_bits()]
    }

    fn bound(&self) -> f32 {
        crate::bound(self.scale)
    }

    fn set_scale(&mut self, scale: f32) {
        self.scale = Half::from_f32(scale);
    }
}
