//! IQ3_XXS and IQ3_S for [lutquant](https://docs.rs/lutquant): each quad of weights is a codebook entry of four
//! magnitudes, with a sign for each weight and a scale.
//!
//! The formats and their codebooks originate in [ggml](https://github.com/ggml-org/ggml) (MIT licence).

mod iq3_s;
mod iq3_xxs;

pub use iq3_s::Iq3S;
pub use iq3_xxs::Iq3Xxs;
