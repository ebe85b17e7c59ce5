//! Times a model file with llama.cpp's `llama-bench`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::model::Test;
use super::timing::median;

#[derive(serde::Deserialize)]
struct Report {
    backends: String,
    gpu_info: String,
    samples_ns: Vec<f64>,
}

/// A program in the folder of the peer's libraries, or in the `bin` in or beside it.
pub fn find(folder: &Path, program: &str) -> Option<PathBuf> {
    let name = format!("{program}{}", std::env::consts::EXE_SUFFIX);
    ["", "bin", "../bin"].into_iter().map(|within| folder.join(within).join(&name)).find(|path| path.is_file())
}

/// The median microseconds a token of `test`, with all layers on `adapter` through `backend`, and flash attention on.
pub fn time(program: &Path, model: &Path, test: Test, backend: &str, adapter: &str) -> Result<f64> {
    let mut command = Command::new(program);
    command.arg("--model").arg(model).args(["-ngl", "99", "--flash-attn", "1", "--output", "json"]);
    command.args(["--n-prompt", &test.prompt.to_string(), "--n-gen", &test.generated.to_string()]);
    command.args(["--n-depth", &test.depth.to_string()]);
    let output = command.output().with_context(|| format!("cannot run {}", program.display()))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "llama-bench failed: {}", complaint.lines().last().unwrap_or_default());
    Ok(median_ns(&output.stdout, backend, adapter)? / 1e3 / test.tokens() as f64)
}

/// llama-bench falls back on any device that it finds, so its times count only if it names ours.
fn median_ns(printed: &[u8], backend: &str, adapter: &str) -> Result<f64> {
    let [Report { backends, gpu_info, samples_ns }] =
        serde_json::from_slice(printed).context("cannot read llama-bench's report")?;
    ensure!(backends.split(',').any(|name| name == backend), "llama-bench ran on {backends}, not on {backend}");
    ensure!(gpu_info == adapter, "llama-bench ran on '{gpu_info}', but we run on '{adapter}'");
    ensure!(!samples_ns.is_empty(), "llama-bench reported no times");
    Ok(median(samples_ns))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_counts_only_from_the_back_end_and_the_gpu_that_were_meant() {
        let printed = br#"[{"backends": "Vulkan,BLAS", "gpu_info": "H100", "samples_ns": [30, 10, 20]}]"#;
        assert_eq!(median_ns(printed, "Vulkan", "H100").unwrap(), 20.0);
        let refusal = |backend, adapter| median_ns(printed, backend, adapter).unwrap_err().to_string();
        assert_eq!(refusal("CUDA", "H100"), "llama-bench ran on Vulkan,BLAS, not on CUDA");
        assert_eq!(refusal("Vulkan", "A100"), "llama-bench ran on 'H100', but we run on 'A100'");
    }
}
