//! `cargo xtask fixtures`: what llama.cpp computes for the tiny models, which lutquant-llama's tests are held to.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use xtask::process;
use xtask_models::{
    GREEDY_PROMPT, GREEDY_TOKENS, PRE_TOKENIZERS, Recipe, SCORED_CHUNK, SCORED_CHUNKS, TINY_MODELS, tricky_text,
};

use crate::bench::model_peer;

const FIXTURES: &str = "crates/lutquant-llama/tests/llama/llama_cpp.json";
/// On the CPU, and with no rounding of the cache.
const EXACTLY: [&str; 8] = ["--device", "none", "-fa", "off", "-ctk", "f32", "-ctv", "f32"];

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder of a llama.cpp installation
    #[arg(long, value_name = "DIR")]
    peer: PathBuf,
}

pub fn run(Arguments { peer }: &Arguments) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [mixed, twin, text] = ["mixed.gguf", "twin.gguf", "text"].map(|name| folder.path().join(name));
    let program =
        |name: &str| model_peer::find(peer, name).map(Command::new).with_context(|| format!("{peer:?} has no {name}"));

    let mut models = BTreeMap::new();
    for name in TINY_MODELS {
        // On quantized weights llama.cpp rounds the activations, so it gets the same weights as f32.
        fs::write(&mixed, Recipe::tiny(name).bytes())?;
        output(program("llama-quantize")?.arg("--allow-requantize").args([&mixed, &twin]).arg("F32"))?;
        let perplexity = perplexity(program("llama-perplexity")?, &twin)?;
        let mut complete = program("llama-completion")?;
        complete.arg("-m").arg(&twin).args(EXACTLY).args([
            "--temp",
            "0",
            "-no-cnv",
            "--no-display-prompt",
            "-p",
            GREEDY_PROMPT,
        ]);
        let [greedy, _] = output(complete.args(["-n", &GREEDY_TOKENS.to_string()]))?;
        models.insert(name, json!({ "perplexity": perplexity, "greedy": greedy.trim_end_matches('\n') }));
    }

    let mut tokens = BTreeMap::new();
    for name in PRE_TOKENIZERS {
        fs::write(&text, tricky_text(name))?;
        fs::write(&mixed, Recipe::tiny("llama").with_tricky_vocabulary(name).bytes())?;
        let mut tokenize = program("llama-tokenize")?;
        let [ids, _] =
            output(tokenize.arg("-m").arg(&mixed).arg("-f").arg(&text).args(["--ids", "--no-bos", "--no-escape"]))?;
        tokens
            .insert(name, serde_json::from_str::<Value>(&ids).context("cannot read llama-tokenize's ids")?.to_string());
    }

    let [_, about] = output(program("llama-completion")?.arg("--version"))?;
    let version =
        about.lines().find_map(|line| line.strip_prefix("version: ")).context("llama.cpp gives no version")?;
    let fixtures = json!({ "command": "cargo xtask fixtures --peer DIR", "llama.cpp": version, "models": models, "tokens": tokens });
    Ok(fs::write(process::root().join(FIXTURES), serde_json::to_string_pretty(&fixtures)? + "\n")?)
}

fn perplexity(mut program: Command, model: &Path) -> Result<f64> {
    let (chunk, chunks) = (SCORED_CHUNK.to_string(), SCORED_CHUNKS.to_string());
    program.arg("-m").arg(model).arg("-f").arg(process::root().join("LICENSE-APACHE")).args(EXACTLY);
    let printed = output(program.args(["-c", &chunk, "-b", &chunk, "--chunks", &chunks]))?.concat();
    let figure =
        printed.split_once("Final estimate: PPL = ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
    figure.context("llama-perplexity printed no final estimate; on a busy machine it can lose it, so try again")
}

/// Standard output, and standard error.
fn output(command: &mut Command) -> Result<[String; 2]> {
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {command:?}"))?;
    let printed = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    ensure!(output.status.success(), "{command:?} failed: {}", printed[1]);
    Ok(printed)
}
