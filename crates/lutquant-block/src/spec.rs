//! A format with its block type erased, so that the core can keep all formats in one list.

use crate::decoder::{Decoder, Repack};
use crate::layout::{TILE_ROWS, repack_row};

#[derive(Clone, Copy, Debug)]
pub struct Spec {
    pub name: &'static str,
    pub ggml_id: u32,
    pub block_weights: usize,
    pub block_bytes: usize,
    pub decoder: Decoder,
    /// Decodes whole blocks into as many weights.
    pub dequantize: fn(&[u8], &mut [f32]),
    /// See [`repack_row`].
    pub repack_row: fn(&[u8], usize, &mut [[u32; TILE_ROWS]]) -> u8,
    /// See [`Repack::set_scale`]. Takes one block.
    pub set_scale: fn(&mut [u8], f32),
}

impl Spec {
    pub const fn of<B: Repack>() -> Self {
        assert!(align_of::<B>() == 1 && size_of::<B::Words>() == 4 * B::DECODER.spans.len());
        Self {
            name: B::NAME,
            ggml_id: B::GGML_ID,
            block_weights: B::WEIGHTS,
            block_bytes: size_of::<B>(),
            decoder: B::DECODER,
            dequantize: dequantize::<B>,
            repack_row: repack_row::<B>,
            set_scale: |block, scale| bytemuck::from_bytes_mut::<B>(block).set_scale(scale),
        }
    }
}

fn dequantize<B: Repack>(bytes: &[u8], weights: &mut [f32]) {
    for (block, weights) in bytemuck::cast_slice::<u8, B>(bytes).iter().zip(weights.chunks_exact_mut(B::WEIGHTS)) {
        for (i, weight) in weights.iter_mut().enumerate() {
            *weight = block.weight(i);
        }
    }
}
