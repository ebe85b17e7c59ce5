use bytemuck::{Pod, Zeroable};
use lutquant_block::bits::{bits, field, into_share, join_indices, u16_at};
use lutquant_block::decoder::{Decoder, Repack, Table, Values, block_of};
use lutquant_block::{Block, Half, codebook, signs, wgsl};

static CODEBOOK: [[i8; 8]; 512] = codebook::parse(include_str!("../codebooks/iq2_xs.txt"));

/// An IQ2_XS block: 256 weights in 74 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Iq2Xs {
    /// ggml's `d`. The block's scale.
    pub scale: Half,
    /// ggml's `qs`. A `u16` for each group: a 9-bit codebook index, then 7 signs.
    pub groups: [u8; 64],
    /// ggml's `scales`. A nibble for each 16 weights.
    pub sub_scales: [u8; 8],
}

impl Block for Iq2Xs {
    const NAME: &'static str = "IQ2_XS";
    const GGML_ID: u32 = 17;
    const WEIGHTS: usize = 256;

    #[inline]
    fn weight(&self, i: usize) -> f32 {
        let group = u16_at(&self.groups, i / 8);
        let magnitude = CODEBOOK[bits(group, 0, 9) as usize][i % 8];
        let signs = signs::with_parity(bits(group, 9, 7));
        crate::weight(self.scale, field(&self.sub_scales, 4, i / 16), magnitude, bits(signs, i % 8, 1))
    }
}

impl Repack for Iq2Xs {
    const DECODER: Decoder = Decoder {
        spans: &[1, 1, 4, 8],
        values: Values::TWO_SCALES,
        table: Some(Table { entries: 512, entry_words: 2, words: || codebook::packed(&CODEBOOK) }),
        sources: &[wgsl!("iq2_xs"), wgsl!("groups")],
    };
    type Words = [u32; 4];

    #[inline]
    fn repack(row: &[Self], chunk: usize) -> Self::Words {
        let (block, s) = block_of(row, chunk);
        let group_at = |group: usize| u16_at(&block.groups, 4 * s + group);
        let (indices, spill) = join_indices(9, |group| bits(group_at(group), 0, 9));
        let signs = signs::transposed_with_extra(|group| bits(group_at(group), 9, 7), spill);
        [indices, signs, into_share(block.sub_scales[s].into(), chunk, 4), block.scale.to_f32().to_bits()]
    }

    fn bound(&self) -> f32 {
        crate::bound(self.scale)
    }

    fn set_scale(&mut self, scale: f32) {
        self.scale = Half::from_f32(scale);
    }
}
