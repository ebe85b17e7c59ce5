//! The `lutquant-llama` command.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use lutquant::files::{Escaped, Model};
use lutquant::{DeviceRequest, Precision, wgpu};
use lutquant_llama::{Config, Llama, Options, Tokenizer};

/// The most tokens in a pass, and those in a chunk of `llama-perplexity`.
const BATCH: usize = 512;

/// Continue a prompt with a Llama-architecture GGUF model, always taking the most likely token.
#[derive(Parser)]
struct Arguments {
    /// A GGUF file
    model: PathBuf,
    /// The text to continue. No chat template is applied
    #[arg(long, required_unless_present = "perplexity", conflicts_with = "perplexity", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// The most tokens to generate
    #[arg(long, default_value_t = 64)]
    tokens: usize,
    /// Print the perplexity of this text instead, as llama-perplexity measures it
    #[arg(long, value_name = "FILE")]
    perplexity: Option<PathBuf>,
    /// Score only this many chunks of 512 tokens
    #[arg(long, conflicts_with = "prompt", value_parser = clap::value_parser!(u16).range(1..))]
    chunks: Option<u16>,
    /// How much the matmuls may round
    #[arg(long, value_parser = ["fast", "exact"], default_value = "fast")]
    precision: String,
    /// What to ask of the GPU: all that it offers, or WebGPU's defaults
    #[arg(long, value_parser = ["adapter", "webgpu"], default_value = "adapter")]
    limits: String,
}

fn main() -> ExitCode {
    match Arguments::parse().run() {
        Err(error)
            if error.downcast_ref().is_none_or(|error: &io::Error| error.kind() != io::ErrorKind::BrokenPipe) =>
        {
            _ = writeln!(io::stderr(), "error: {}", Escaped(format!("{error:#}")));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

impl Arguments {
    fn run(&self) -> Result<()> {
        let file = Model::open(&self.model)?;
        let (config, tokenizer) = (Config::of(&file)?, Tokenizer::of(&file)?);
        match &self.perplexity {
            Some(path) => self.score(&file, &config, &tokenizer, path),
            None => self.generate(&file, &config, &tokenizer),
        }
    }

    fn generate(&self, file: &Model, config: &Config, tokenizer: &Tokenizer) -> Result<()> {
        let prompt = tokenizer.encode(self.prompt.as_deref().unwrap_or_default())?;
        let (length, most) = (prompt.len(), config.context);
        ensure!(length > 0, "the prompt is empty");
        ensure!(length <= most, "the prompt has {length} tokens, beyond the model's context of {most}");
        let count = self.tokens.min(most - length + 1);
        let mut llama = self.load(file, length + count.saturating_sub(1), length.min(BATCH), false)?;

        let (mut decode, mut printed) = (tokenizer.decoder(), Ok(()));
        llama.generate(&prompt, count, |token| {
            if tokenizer.ends.contains(&token) {
                return ControlFlow::Break(());
            }
            printed = decode(token).and_then(|text| print(&text));
            if printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        printed.and_then(|()| print("\n"))
    }

    fn score(&self, file: &Model, config: &Config, tokenizer: &Tokenizer, path: &Path) -> Result<()> {
        let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let (mut tokens, context) = (tokenizer.encode(&text)?, BATCH.min(config.context));
        tokens.truncate(self.chunks.map_or(usize::MAX, |chunks| usize::from(chunks) * context));
        let mut llama = self.load(file, context, context.div_ceil(2), true)?;
        let perplexity = lutquant_llama::perplexity(&mut llama, &tokens, tokenizer.start)?;
        print(&format!("perplexity {perplexity:.4}, chunks {} x {context} tokens\n", tokens.len() / context))
    }

    fn load(&self, file: &Model, context: usize, batch: usize, all_logits: bool) -> Result<Llama> {
        // SAFETY: the token admits cooperative matrices, and lutquant uses only the shapes that the adapter lists.
        let experimental = unsafe { wgpu::ExperimentalFeatures::enabled() };
        let request = DeviceRequest::new().webgpu_limits(self.limits == "webgpu").experimental_features(experimental);
        let precision = if self.precision == "exact" { Precision::Exact } else { Precision::Fast };
        Llama::load(&pollster::block_on(request.open())?, file, Options { context, batch, all_logits, precision })
    }
}

/// The text comes from a file's vocabulary, so it may break lines but not steer the terminal.
fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    for character in text.chars() {
        if character.is_control() && !matches!(character, '\n' | '\t') {
            write!(stdout, "{}", Escaped(character))?;
        } else {
            write!(stdout, "{character}")?;
        }
    }
    Ok(stdout.flush()?)
}
