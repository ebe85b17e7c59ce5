//! A Rust that builds for wasm32.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use xtask::process;

const TARGET: &str = "wasm32-unknown-unknown";
const CONDA_VERSION: &str = "1.96.0";

pub struct Toolchain {
    /// A target folder of its own, so that another compiler's build does not replace the native one.
    build_dir: PathBuf,
    /// The programs of a Rust that was fetched, and a search path that starts with them.
    fetched: Option<(PathBuf, OsString)>,
}

impl Toolchain {
    /// The user's Rust, if it has the target or rustup can add it, or else one that is fetched into `dir`.
    pub fn provide(dir: &Path) -> Result<Self> {
        let (build_dir, prefix) = (dir.join("build"), dir.join("rust"));
        // It is written last, so an interrupted fetch starts over.
        let marker = prefix.join(format!("fetched-{CONDA_VERSION}"));
        if has_target() || !marker.exists() && add_target() {
            return Ok(Self { build_dir, fetched: None });
        }
        if !marker.exists() {
            fetch(&prefix, &dir.join("downloads"))?;
            fs::write(&marker, "").with_context(|| format!("cannot write {marker:?}"))?;
        }
        let (programs, inherited) = (prefix.join("bin"), env::var_os("PATH").unwrap_or_default());
        let path = env::join_paths([programs.clone()].into_iter().chain(env::split_paths(&inherited)))?;
        Ok(Self { build_dir, fetched: Some((programs, path)) })
    }

    /// A cargo subcommand for the wasm target, in the page's profile.
    pub fn cargo(&self, subcommand: &str) -> Command {
        let mut cargo = process::cargo();
        if let Some((programs, path)) = &self.fetched {
            cargo = Command::new(programs.join("cargo"));
            cargo.env("PATH", path).env("RUSTC", programs.join("rustc")).env_remove("CARGO");
            // The libraries of the Rust that built this task would come before its own.
            cargo.env_remove("LD_LIBRARY_PATH");
        }
        cargo
            .args([subcommand, "--locked", "--target", TARGET, "--profile", "web", "--target-dir"])
            .arg(&self.build_dir);
        cargo
    }

    /// Where `cargo build` leaves its products.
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

fn fetch(prefix: &Path, downloads: &Path) -> Result<()> {
    if !process::is_installed("micromamba") {
        bail!(
            "this Rust cannot build for {TARGET}; run `rustup target add {TARGET}`, install your distribution's \
             package of that target, or install micromamba, with which this task fetches a Rust that can"
        );
    }
    eprintln!("Fetching Rust {CONDA_VERSION} with the wasm32 target from conda-forge with micromamba.");
    let packages = ["rust".into(), format!("rust-std-{TARGET}")].map(|name| format!("{name}={CONDA_VERSION}"));
    if prefix.exists() {
        fs::remove_dir_all(prefix).with_context(|| format!("cannot remove {prefix:?}"))?;
    }
    process::run(process::micromamba_create(prefix, downloads).args(packages))?;
    fs::remove_dir_all(downloads).with_context(|| format!("cannot remove {downloads:?}"))
}
