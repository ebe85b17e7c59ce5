//! Runs a Llama-architecture GGUF file on lutquant's public API. It is an example, not an inference engine.
//!
//! Read it in this order: `config` (the file's sizes), `model` (uploading and compiling), `pass` (the dispatches of a
//! forward pass), `kernels` with `wgsl/` (the app's own shaders), and `run` (submitting them).

mod config;
mod kernels;
mod model;
mod pass;
mod perplexity;
mod run;
#[cfg(feature = "text")]
mod tokenizer;

pub use config::Config;
pub use model::Options;
pub use pass::Stage;
pub use perplexity::perplexity;
pub use run::Llama;
#[cfg(feature = "text")]
pub use tokenizer::Tokenizer;
