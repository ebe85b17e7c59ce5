//! A Rust that builds for wasm32.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use xtask::process;
use xtask::rust::CondaRust;

const TARGET: &str = "wasm32-unknown-unknown";
const CONDA_VERSION: &str = "1.96.0";

pub struct Toolchain {
    /// A target folder of its own, so that another compiler's build does not replace the native one.
    build_dir: PathBuf,
    fetched: Option<CondaRust>,
}

impl Toolchain {
    /// The user's Rust, if it has the target or rustup can add it, or else one that is fetched into `dir`.
    pub fn provide(dir: &Path) -> Result<Self> {
        let (build_dir, conda) = (dir.join("build"), CondaRust::new(dir, CONDA_VERSION));
        if has_target() || !conda.is_fetched() && add_target() {
            return Ok(Self { build_dir, fetched: None });
        }
        ensure!(
            conda.is_fetched() || process::is_installed("micromamba"),
            "this Rust cannot build for {TARGET}; run `rustup target add {TARGET}`, install your distribution's \
             package of that target, or install micromamba, with which this task fetches a Rust that can"
        );
        conda.fetch(&[TARGET])?;
        Ok(Self { build_dir, fetched: Some(conda) })
    }

    /// A cargo subcommand for the wasm target, in the page's profile.
    pub fn cargo(&self, subcommand: &str) -> Result<Command> {
        let mut cargo = self.fetched.as_ref().map_or_else(|| Ok(process::cargo()), CondaRust::cargo)?;
        cargo
            .args([subcommand, "--locked", "--target", TARGET, "--profile", "web", "--target-dir"])
            .arg(&self.build_dir);
        Ok(cargo)
    }

    /// Where `cargo build` leaves its output.
    pub fn output_dir(&self) -> PathBuf {
        self.build_dir.join(TARGET).join("web")
    }
}

fn has_target() -> bool {
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
    let printed = rustc.args(["--print", "target-libdir", "--target", TARGET]).output();
    printed.is_ok_and(|printed| Path::new(String::from_utf8_lossy(&printed.stdout).trim_end()).is_dir())
}

fn add_target() -> bool {
    process::is_installed("rustup")
        && process::run(Command::new("rustup").args(["target", "add", TARGET])).is_ok()
        && has_target()
}
