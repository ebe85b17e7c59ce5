//! Runs a GGUF language model on any wgpu device, natively or in a browser, on lutquant's kernels.
//!
//! ```no_run
//! use lutquant_llama::{Chat, Model, ModelFile, Piece, Sampling, lutquant};
//!
//! # pollster::block_on(async {
//! let gpu = lutquant::Context::request().await?; // or Context::new, on the app's own device
//! let file = ModelFile::open("model.gguf").await?; // or ModelFile::from_sources, as in a browser
//! let mut chat = Chat::new(&file).await?;
//! let mut model = Model::builder(&gpu, &file).context(8192).load().await?;
//!
//! let mut reply = chat.reply(&mut model, "Why is the sky blue?", 500, Sampling::default()).await?;
//! while let Some(piece) = reply.next().await? {
//!     if let Piece::Answer(text) = piece {
//!         print!("{text}");
//!     }
//! }
//! # Ok::<(), lutquant_llama::Error>(()) });
//! ```
//!
//! No future waits inside `poll` for the GPU, a compiler or a disk, so a frame loop can poll them. Natively they are
//! `Send`, and `pollster::block_on` is all that they need.
//!
//! | For | Use |
//! |---|---|
//! | A conversation | `Chat`, with the feature `chat` |
//! | Continuing tokens | [`Model::generate`] and [`Sampling`]; `ModelFile::tokenizer` turns text into them |
//! | A sampler of your own | [`Model::logits`] |
//! | Calls that block, natively | `Llama` |
//!
//! It runs the architectures `llama`, `qwen2`, `qwen3`, `qwen3moe`, `granitehybrid`, `gpt-oss`, `qwen35` and `qwen35moe`,
//! in any mix of lutquant's formats, and refuses by name what it cannot run.
#![cfg_attr(target_family = "wasm", allow(clippy::arc_with_non_send_sync, reason = "shared natively"))]

pub(crate) mod architectures;
pub(crate) mod attention;
pub(crate) mod blocks;
pub(crate) mod blueprint;
#[cfg(feature = "test-hooks")]
#[doc(hidden)]
pub mod catalogue;
pub(crate) mod config;
pub(crate) mod error;
pub(crate) mod file;
pub(crate) mod gpu;
#[cfg(not(target_family = "wasm"))]
pub(crate) mod llama;
pub(crate) mod load;
pub(crate) mod model;
#[cfg(not(target_family = "wasm"))]
pub(crate) mod perplexity;
pub(crate) mod sampler;
pub(crate) mod tasks;
#[cfg(feature = "chat")]
pub(crate) mod text;

pub use config::Config;
pub use error::Error;
pub use file::{ModelFile, Source};
#[cfg(not(target_family = "wasm"))]
pub use llama::{Llama, Options};
pub use load::{ModelBuilder, Progress};
pub use lutquant;
pub use model::{Generation, Model, Stage};
#[cfg(not(target_family = "wasm"))]
pub use perplexity::perplexity;
pub use sampler::Sampling;
#[cfg(feature = "chat")]
pub use text::{Chat, Decoder, Ending, Message, Piece, Reply, Role, Tokenizer};
