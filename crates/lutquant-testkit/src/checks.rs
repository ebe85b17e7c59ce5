//! What must hold for every format. [`format_checks!`](crate::format_checks) makes a test of each check.

use bytemuck::{cast_slice, cast_slice_mut};
use lutquant_block::decoder::{CHUNK, Repack};
use lutquant_block::layout::{TILE_ROWS, repack_row};
use lutquant_block::spec::Spec;
use proptest::prelude::*;

use crate::{for_all, identical, random_blocks, weights_of};

type Tile = Vec<[u32; TILE_ROWS]>;

/// Flipping any one bit of a row changes the tile, if it changes a weight.
pub fn repacking_keeps_every_bit_that_matters<B: Repack>() {
    for_all(12, odd_rows::<B>(1), |row| {
        let (tile, blocks) = (tile_of::<B>(&row, 0), cast_slice::<u8, B>(&row));
        for bit in 0..8 * row.len() {
            let mut flipped = row.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            if tile_of::<B>(&flipped, 0) == tile {
                let at = bit / 8 / size_of::<B>();
                let (before, after) = (blocks[at], cast_slice::<u8, B>(&flipped)[at]);
                let harmless = (0..B::WEIGHTS).all(|i| identical(before.weight(i), after.weight(i)));
                assert!(harmless, "bit {} of byte {} is lost", bit % 8, bit / 8);
            }
        }
    });
}

/// In a full tile each row has the words that it would have alone, and alone it writes no other row's.
pub fn rows_of_a_tile_stay_apart<B: Repack>() {
    for_all(8, odd_rows::<B>(TILE_ROWS), |matrix| {
        let rows = matrix.chunks(matrix.len() / TILE_ROWS).enumerate();
        let mut full = empty_tile::<B>(matrix.len() / TILE_ROWS);
        for (index, row) in rows.clone() {
            repack_row::<B>(row, index, &mut full);
        }
        for (index, row) in rows {
            let only_this_row =
                |words: &[u32; TILE_ROWS]| std::array::from_fn(|at| if at == index { words[at] } else { 0 });
            assert!(
                tile_of::<B>(row, index) == full.iter().map(only_this_row).collect::<Tile>(),
                "row {index} differs"
            );
        }
    });
}

/// Repacked rows take at most 1.07 times the file's bytes.
pub fn repacking_stays_small<B: Repack>() {
    let growth = largest_growth::<B>();
    assert!(growth <= 1.07, "repacking takes {growth} times the bytes");
}

/// The most that repacking multiplies a row's size by, over row lengths that models have.
pub fn largest_growth<B: Repack>() -> f64 {
    let growth = |k: usize| (4 * B::DECODER.row_words(k / CHUNK)) as f64 / (k / B::WEIGHTS * size_of::<B>()) as f64;
    [256, 576, 2880, 4096, 14336].into_iter().filter(|k| k % B::WEIGHTS == 0).map(growth).fold(0.0, f64::max)
}

/// The spans are ones that kernels handle, and the table has the size that it claims.
pub fn decoder_is_described_truly<B: Repack>() {
    let decoder = Spec::of::<B>().decoder;
    assert!(decoder.spans.iter().all(|span| [1, 2, 4, 8].contains(span)), "spans are {:?}", decoder.spans);
    if let Some(table) = decoder.table {
        assert_eq!(4 * (table.words)().len(), table.bytes() as usize);
    }
}

/// No finite weight is beyond its block's bound, or its row's exponent.
pub fn bound_covers_every_weight<B: Repack>() {
    for_all(128, odd_rows::<B>(1), |row| {
        let exponent = repack_row::<B>(&row, 0, &mut empty_tile::<B>(row.len()));
        for &block in cast_slice::<u8, B>(&row) {
            for weight in weights_of(&[block]).into_iter().filter(|weight| weight.is_finite()) {
                assert!(weight.abs() <= block.bound(), "{weight:e} is beyond {:e}", block.bound());
                assert!(f64::from(weight.abs()) < 2f64.powi(i32::from(exponent) - 126), "{weight:e}, {exponent}");
            }
        }
    });
}

/// After `set_scale`, random bytes give finite weights that are in proportion to the scale and not far below the bound.
pub fn weights_follow_set_scale<B: Repack>() {
    // Every format's scale is a normal number throughout this range, so a factor of 4 is exact.
    for_all(32, (random_blocks::<B>(1024 / B::WEIGHTS), 0.03125f32..16.0), |(bytes, scale)| {
        let blocks = with_scale::<B>(&bytes, scale);
        let weights = weights_of(&blocks);
        assert!(weights.iter().all(|weight| weight.is_finite()));
        let fourfold: Vec<f32> = weights.iter().map(|weight| 4.0 * weight).collect();
        assert!(weights_of(&with_scale::<B>(&bytes, 4.0 * scale)) == fourfold, "weights are out of proportion");

        let largest = weights.iter().map(|weight| weight.abs()).fold(0.0, f32::max);
        let bound = blocks.iter().map(B::bound).fold(0.0, f32::max);
        assert!(scale / 2.0 <= largest && bound <= 16.0 * largest, "largest weight {largest}, bound {bound}");

        for tiny in [0.0, 1e-30, 1e-6] {
            assert!(weights_of(&with_scale::<B>(&bytes, tiny)).iter().all(|weight| weight.abs() < 0.01));
        }
    });
}

/// `bytes` as blocks, each after `set_scale(scale)`.
pub fn with_scale<B: Repack>(bytes: &[u8], scale: f32) -> Vec<B> {
    let mut bytes = bytes.to_vec();
    let blocks = cast_slice_mut::<u8, B>(&mut bytes);
    blocks.iter_mut().for_each(|block| block.set_scale(scale));
    blocks.to_vec()
}

/// Random rows of an odd number of blocks, which end partway through any words that blocks have in common.
fn odd_rows<B: Repack>(rows: usize) -> impl Strategy<Value = Vec<u8>> {
    (0..(160 / B::WEIGHTS).max(3)).prop_flat_map(move |pairs| random_blocks::<B>(rows * (2 * pairs + 1)))
}

fn empty_tile<B: Repack>(row_bytes: usize) -> Tile {
    let chunks = (row_bytes / size_of::<B>() * B::WEIGHTS).div_ceil(CHUNK);
    vec![[0; TILE_ROWS]; B::DECODER.row_words(chunks)]
}

fn tile_of<B: Repack>(row: &[u8], index: usize) -> Tile {
    let mut tile = empty_tile::<B>(row.len());
    repack_row::<B>(row, index, &mut tile);
    tile
}
