//! `cargo xtask chat`: from a clone to an answer.

use std::env;
use std::ffi::OsString;

use anyhow::Result;
use xtask::process;

use crate::programs::Programs;

/// From the model's makers, under Apache-2.0.
const SMALL_MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct-GGUF/resolve/main/smollm2-360m-instruct-q8_0.gguf";

pub fn run(arguments: &[OsString]) -> Result<()> {
    let programs = Programs::build(&["lutquant-llama"])?;
    let mut chat = programs.command("lutquant-llama");
    if arguments.first().is_none_or(|first| first.as_encoded_bytes().starts_with(b"-")) {
        // Hugging Face's own clients take a mirror from this variable.
        let hub = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
        chat.arg(format!("{}/{SMALL_MODEL}", hub.trim_end_matches('/')));
    }
    process::exit_as(programs.environment()?.apply(&mut chat).args(arguments).arg("--chat"))
}
