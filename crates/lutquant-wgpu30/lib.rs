//! `lutquant`, built on wgpu 30. It has the same source, API, features and tuning profiles.
//!
//! ```toml
//! lutquant = { package = "lutquant-wgpu30", version = "0.1" }
//! ```
//!
//! Start at [`Context`]. The documentation of `lutquant` has an introduction.
// The unit tests run in lutquant.
#![cfg(not(test))]

#[cfg_attr(has_link, path = "source/lib.rs")]
#[cfg_attr(not(has_link), path = "../lutquant/src/lib.rs")]
mod source;

pub use source::*;
