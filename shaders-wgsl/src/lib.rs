//! The format-blind WGSL kernels of [lutquant](https://docs.rs/lutquant), and the composer that joins a kernel to the
//! files that it names.
//!
//! This crate knows nothing of wgpu. It is private to lutquant, and may change in any release.

#[cfg(all(target_arch = "wasm32", target_os = "unknown"))]
mod chromium;
#[doc(hidden)]
mod compose;
mod evaluate;
#[doc(hidden)]
mod shader;
#[doc(hidden)]
pub mod syntax;
#[doc(hidden)]
pub mod uniform;
mod unroll;

#[doc(hidden)]
pub use compose::{Compiler, Source};
#[doc(hidden)]
pub use lutquant_block::{Wgsl, wgsl};
#[doc(hidden)]
pub use shader::{Shader, Value};

/// Every file under wgsl/.
#[doc(hidden)]
pub const FILES: &[Wgsl] = include!(concat!(env!("OUT_DIR"), "/files.rs"));
