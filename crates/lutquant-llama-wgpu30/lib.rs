//! `lutquant-llama`, built on wgpu 30. It has the same source and API, but not the command.
//!
//! ```toml
//! lutquant-llama = { package = "lutquant-llama-wgpu30", version = "0.1" }
//! ```
//!
//! Start at [`ModelFile`]. The documentation of `lutquant-llama` has an introduction.
// The unit tests run in lutquant-llama.
#![cfg(not(test))]

#[cfg_attr(has_link, path = "source/lib.rs")]
#[cfg_attr(not(has_link), path = "../lutquant-llama/src/lib.rs")]
mod source;

pub use source::*;
