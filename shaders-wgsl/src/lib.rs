//! The format-blind WGSL kernels of [lutquant](https://docs.rs/lutquant), and the composer that joins them to a
//! format's decoder.
//!
//! This crate knows nothing of wgpu. It is private to lutquant, and may change in any release.

#[doc(hidden)]
pub mod compose;
#[doc(hidden)]
pub mod cooperative;
#[doc(hidden)]
pub mod e2m1;
#[doc(hidden)]
pub mod prepare;
#[doc(hidden)]
pub mod product;
#[doc(hidden)]
pub mod rows;
#[doc(hidden)]
pub mod ssm;
#[doc(hidden)]
pub mod tiled;
mod unroll;
#[doc(hidden)]
pub mod weights;

/// The text of a file under wgsl/.
macro_rules! wgsl {
    ($path:literal) => {
        include_str!(concat!("../wgsl/", $path))
    };
}
use wgsl;
