//! What a weight format provides to [lutquant](https://docs.rs/lutquant).
//!
//! A format is a [`Block`]: the bytes as a GGUF file holds them, and the formula that gives each weight. The block
//! formats originate in [ggml](https://github.com/ggml-org/ggml) (MIT licence).
//!
//! The hidden modules hold the contract between formats and kernels, which may change in any release.

mod half_bytes;
mod wgsl;

#[doc(hidden)]
pub mod bits;
#[doc(hidden)]
pub mod codebook;
#[doc(hidden)]
pub mod decoder;
#[doc(hidden)]
pub mod layout;
#[doc(hidden)]
pub mod nibbles;
#[doc(hidden)]
pub mod signs;
#[doc(hidden)]
pub mod spec;

pub use half_bytes::Half;
#[doc(hidden)]
pub use wgsl::Wgsl;

/// One block of a weight format, byte for byte as a GGUF file holds it.
///
/// Blocks have an alignment of 1, so any byte slice of the right length casts to them, and every bit pattern decodes.
pub trait Block: bytemuck::Pod {
    /// The format's name in ggml, such as `IQ2_XXS`.
    const NAME: &'static str;
    /// The format's type id in a GGUF file.
    const GGML_ID: u32;
    /// How many weights a block holds.
    const WEIGHTS: usize;

    /// The CPU reference: weight `i` of the block, bit for bit as ggml decodes it.
    ///
    /// # Panics
    /// May panic unless `i` is below [`Self::WEIGHTS`].
    fn weight(&self, i: usize) -> f32;
}
