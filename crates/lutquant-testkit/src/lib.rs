//! Test vectors and checks that lutquant's crates have in common. This crate knows no format and no GPU.

pub mod checks;
mod codebook;
mod fields;
mod seeded;
#[cfg(feature = "shaders")]
pub mod shaders;
mod sweep;
mod vectors;

pub use codebook::Codebook;
pub use fields::Fields;
pub use seeded::{config, for_all, random_blocks};
pub use sweep::{EDGE_SCALES, Group, Scale, Sweep};
pub use vectors::{Vector, assert_matches_ggml, vectors};

use lutquant_block::Block;

/// For each `name: Type`, a module of the tests in [`checks`].
#[macro_export]
macro_rules! format_checks {
    ($($name:ident: $block:ty),+ $(,)?) => {$(
        mod $name {
            use super::*;

            $crate::format_checks!(@tests $block:
                repacking_keeps_every_bit_that_matters
                rows_of_a_tile_stay_apart
                repacking_stays_small
                decoder_is_described_truly
                bound_covers_every_weight
                weights_follow_set_scale
            );
        }
    )+};
    (@tests $block:ty: $($check:ident)+) => {$(
        #[test]
        fn $check() {
            $crate::checks::$check::<$block>();
        }
    )+};
}

/// The CPU reference's weights for `blocks`.
pub fn weights_of<B: Block>(blocks: &[B]) -> Vec<f32> {
    blocks.iter().flat_map(|block| (0..B::WEIGHTS).map(|i| block.weight(i))).collect()
}

/// Whether two weights have the same bits. Which NaN a format gives is unspecified, so all NaNs count as the same.
#[inline]
pub fn identical(a: f32, b: f32) -> bool {
    a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()
}
