//! IQ2_XXS, IQ2_XS and IQ2_S for [lutquant](https://docs.rs/lutquant): each group of 8 weights is a codebook entry of
//! magnitudes, with a sign for each weight and a scale.
//!
//! The formats and their codebooks originate in [ggml](https://github.com/ggml-org/ggml) (MIT licence).

mod iq2_s;
mod iq2_xs;
mod iq2_xxs;

pub use iq2_s::Iq2S;
pub use iq2_xs::Iq2Xs;
pub use iq2_xxs::Iq2Xxs;

use lutquant_block::Half;
use lutquant_block::bits::sign;

/// The formula that the three formats have in common.
#[inline]
fn weight(scale: Half, sub_scale: u32, magnitude: i8, sign_bit: u32) -> f32 {
    scale.to_f32() * (sub_scale as f32 + 0.5) * 0.25 * f32::from(magnitude) * sign(sign_bit)
}

fn bound(scale: Half) -> f32 {
    weight(scale, 15, 43, 0).abs()
}
