use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::{field, into_share, join_indices};
use lutquant_block::decoder::{Decoder, Repack, Table, Values, block_of};
use lutquant_block::{Block, Half, codebook, signs, wgsl};

static CODEBOOK: [[i8; 8]; 1024] = codebook::parse(include_str!("../codebooks/iq2_s.txt"));

/// An IQ2_S block: 256 weights in 82 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Iq2S {
    /// ggml's `d`. The block's scale.
    pub scale: Half,
    /// The start of ggml's `qs`. The low byte of each group's codebook index.
    pub index_lows: [u8; 32],
    /// The rest of ggml's `qs`. A bit for each weight.
    pub signs: [u8; 32],
    /// ggml's `qh`. The top 2 bits of each index.
    pub index_highs: [u8; 8],
    /// ggml's `scales`. A nibble for each 16 weights.
    pub sub_scales: [u8; 8],
}

impl Iq2S {
    #[inline]
    fn index(&self, group: usize) -> u32 {
        u32::from(self.index_lows[group]) + 256 * field(&self.index_highs, 2, group)
    }
}

impl Block for Iq2S {
    const NAME: &'static str = "IQ2_S";
    const GGML_ID: u32 = 22;
    const WEIGHTS: usize = 256;

    #[inline]
    fn weight(&self, i: usize) -> f32 {
        let magnitude = CODEBOOK[self.index(i / 8) as usize][i % 8];
        crate::weight(self.scale, field(&self.sub_scales, 4, i / 16), magnitude, field(&self.signs, 1, i))
    }
}

impl Repack for Iq2S {
    const DECODER: Decoder = Decoder {
        spans: &[1, 1, 2, 8],
        values: Values::TWO_SCALES,
        table: Some(Table { entries: 1024, entry_words: 2, words: || codebook::packed(&CODEBOOK) }),
        sources: &[wgsl!("iq2_s"), wgsl!("groups")],
    };
    type Words = [u32; 4];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        let (block, s) = block_of(row, chunk);
        let (indices, spill) = join_indices(10, |group| block.index(4 * s + group));
        let signs = signs::transposed(|group| block.signs[4 * s + group].into());
        let details = spill | u32::from(block.sub_scales[s]) << 8;
        [indices, signs, into_share(details, chunk, 2), block.scale.to_f32().to_bits()]
    }

    fn bound(&self) -> f32 {
        crate::bound(self.scale)
    }

    fn set_scale(&mut self, scale: f32) {
        self.scale = Half::from_f32(scale);
    }
}
