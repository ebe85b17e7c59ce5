//! Builds the workspace's programs so that they and its tests share one build of wgpu.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde::Deserialize;
use xtask::process;
use xtask::vulkan::Environment;

const PROBE: &str = "adapters";

/// Executables, by name.
pub struct Programs(BTreeMap<String, PathBuf>);

/// The message in which cargo reports an executable.
#[derive(Deserialize)]
struct Artifact {
    target: Target,
    executable: PathBuf,
}

#[derive(Deserialize)]
struct Target {
    name: String,
}

impl Programs {
    /// Builds these binaries, and the probe for adapters.
    pub fn build(binaries: &[&str]) -> Result<Self> {
        let mut cargo = process::cargo();
        // Cargo compiles only what the named targets need, but takes features from every selected package, and from
        // dev-dependencies once an example is named. So each crate gets the features of `cargo test --workspace`.
        cargo.args(["build", "--workspace", "--example", PROBE, "--message-format", "json-render-diagnostics"]);
        let messages = process::read(cargo.args(binaries.iter().flat_map(|name| ["--bin", name])))?;
        let artifacts = messages.lines().filter_map(|line| serde_json::from_str::<Artifact>(line).ok());
        Ok(Self(artifacts.map(|artifact| (artifact.target.name, artifact.executable)).collect()))
    }

    /// Runs one of the programs that were built.
    pub fn command(&self, name: &str) -> Command {
        Command::new(&self.0[name])
    }

    pub fn environment(&self) -> Result<Environment> {
        Environment::prepare(|| self.command(PROBE))
    }
}
