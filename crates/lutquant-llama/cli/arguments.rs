use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;

use clap::{ArgGroup, Parser};
use lutquant::Precision;
use lutquant_llama::Sampling;

/// Chat with a GGUF language model, or continue a prompt, on whatever GPU is there.
#[derive(Parser)]
#[command(version, allow_negative_numbers = true)]
#[command(group = ArgGroup::new("task").required(true).args(["chat", "prompt", "perplexity", "tokenize"]))]
pub struct Arguments {
    /// A GGUF file, or its URL. A download is kept for the next run
    pub model: PathBuf,
    /// Answer each line of standard input, through the model's chat template
    #[arg(long)]
    chat: bool,
    /// The system message of the chat
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["prompt", "perplexity", "tokenize"], allow_hyphen_values = true)]
    pub system: Option<String>,
    /// The text to continue. No chat template is applied
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub prompt: Option<String>,
    /// The most tokens to generate [default: 64 after a prompt, and no limit for an answer]
    #[arg(long, value_name = "N")]
    pub tokens: Option<usize>,
    /// Print the perplexity of this text, as llama-perplexity measures it
    #[arg(long, value_name = "FILE")]
    pub perplexity: Option<PathBuf>,
    /// Score only this many chunks
    #[arg(long, value_name = "N", conflicts_with_all = ["chat", "prompt", "tokenize"])]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    pub chunks: Option<u16>,
    /// Print the tokens of this text as a JSON array. Control tokens are matched, and no BOS is added
    #[arg(long, value_name = "FILE")]
    pub tokenize: Option<PathBuf>,
    /// The most tokens to look back on [default: 8192 for a chat, 512 for a chunk, and what a prompt needs]
    #[arg(long, value_name = "N")]
    pub context: Option<usize>,
    /// How much the matmuls and the cache may round
    #[arg(long, value_parser = ["fast", "exact"], default_value = "fast")]
    precision: String,
    /// What to ask of the GPU: all that it offers, or WebGPU's defaults
    #[arg(long, value_parser = ["adapter", "webgpu"], default_value = "adapter")]
    pub limits: String,

    /// At 0 the most likely token is taken, and the options below play no part
    #[arg(long, value_name = "T", default_value_t = 0.0, help_heading = "Sampling")]
    temperature: f32,
    /// Keep only this many of the most likely tokens; 0 keeps all
    #[arg(long, value_name = "K", default_value_t = 0, help_heading = "Sampling")]
    top_k: usize,
    /// Keep only the most likely tokens that together reach this probability
    #[arg(long, value_name = "P", default_value_t = 1.0, help_heading = "Sampling")]
    top_p: f32,
    /// Keep only tokens with at least this share of the most likely one's probability
    #[arg(long, value_name = "P", default_value_t = 0.0, help_heading = "Sampling")]
    min_p: f32,
    /// The same seed gives the same text [default: a random one]
    #[arg(long, value_name = "S", help_heading = "Sampling")]
    seed: Option<u64>,
}

impl Arguments {
    pub fn precision(&self) -> Precision {
        if self.precision == "exact" { Precision::Exact } else { Precision::Fast }
    }

    pub fn sampling(&self) -> Sampling {
        let seed = self.seed.unwrap_or_else(|| RandomState::new().hash_one(()));
        Sampling::default()
            .temperature(self.temperature)
            .top_k(self.top_k)
            .top_p(self.top_p)
            .min_p(self.min_p)
            .seed(seed)
    }
}
