//! Fetches a Rust from conda-forge into a folder, for what rustup cannot provide.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::process;

/// One version of Rust in a folder of its own, where it may not be yet.
pub struct CondaRust {
    prefix: PathBuf,
    version: &'static str,
}

impl CondaRust {
    /// Its place under `dir`.
    pub fn new(dir: &Path, version: &'static str) -> Self {
        Self { prefix: dir.join("rust"), version }
    }

    /// Whether an earlier fetch is complete.
    pub fn is_fetched(&self) -> bool {
        self.marker().exists()
    }

    /// Fetches it, with the standard library of these further targets, unless it is there.
    pub fn fetch(&self, targets: &[&str]) -> Result<()> {
        if self.is_fetched() {
            return Ok(());
        }
        let (Self { prefix, version }, downloads) = (self, self.prefix.with_file_name("downloads"));
        eprintln!("Fetching Rust {version} from conda-forge with micromamba.");
        if prefix.exists() {
            fs::remove_dir_all(prefix).with_context(|| format!("cannot remove {prefix:?}"))?;
        }
        let libraries = targets.iter().map(|target| format!("rust-std-{target}={version}"));
        process::run(process::micromamba_create(prefix, &downloads).arg(format!("rust={version}")).args(libraries))?;
        fs::remove_dir_all(&downloads).with_context(|| format!("cannot remove {downloads:?}"))?;
        fs::write(self.marker(), "").with_context(|| format!("cannot write in {prefix:?}"))
    }

    /// Its cargo.
    pub fn cargo(&self) -> Result<Command> {
        let (programs, inherited) = (self.prefix.join("bin"), env::var_os("PATH").unwrap_or_default());
        let path = env::join_paths([programs.clone()].into_iter().chain(env::split_paths(&inherited)))?;
        let mut cargo = Command::new(programs.join("cargo"));
        cargo.env("PATH", path).env("RUSTC", programs.join("rustc")).env_remove("CARGO");
        // The libraries of the Rust that built this task would come before its own.
        cargo.env_remove("LD_LIBRARY_PATH");
        Ok(cargo)
    }

    /// It is written last, so an interrupted fetch starts over.
    fn marker(&self) -> PathBuf {
        self.prefix.join(format!("fetched-{}", self.version))
    }
}
