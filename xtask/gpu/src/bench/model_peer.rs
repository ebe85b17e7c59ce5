//! Times a model file with llama.cpp's `llama-bench`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::model::Test;
use super::timing::median;

#[derive(serde::Deserialize)]
struct Report {
    gpu_info: String,
    samples_ns: Vec<f64>,
}

/// A program in the folder of the peer's libraries, or in the `bin` in or beside it.
pub fn find(folder: &Path, program: &str) -> Option<PathBuf> {
    let name = format!("{program}{}", std::env::consts::EXE_SUFFIX);
    ["", "bin", "../bin"].into_iter().map(|within| folder.join(within).join(&name)).find(|path| path.is_file())
}

/// The median microseconds a token of `test`, with all layers on `adapter` and flash attention on.
pub fn time(program: &Path, model: &Path, test: Test, adapter: &str) -> Result<f64> {
    let mut command = Command::new(program);
    command.arg("--model").arg(model).args(["-ngl", "99", "--flash-attn", "1", "--output", "json"]);
    command.args(["--n-prompt", &test.prompt.to_string(), "--n-gen", &test.generated.to_string()]);
    command.args(["--n-depth", &test.depth.to_string()]);
    let output = command.output().with_context(|| format!("cannot run {}", program.display()))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "llama-bench failed: {}", complaint.lines().last().unwrap_or_default());

    let [report]: [Report; 1] = serde_json::from_slice(&output.stdout).context("cannot read llama-bench's report")?;
    ensure!(report.gpu_info == adapter, "llama-bench ran on '{}', but we run on '{adapter}'", report.gpu_info);
    ensure!(!report.samples_ns.is_empty(), "llama-bench reported no times");
    Ok(median(report.samples_ns) / 1e3 / test.tokens() as f64)
}
