//! `cargo xtask burn` and `cargo xtask eframe`: cargo in a crate that is a workspace of its own, with an adapter to run
//! on.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use xtask::process;

use crate::programs::Programs;

pub fn run(framework: &str, cargo_args: &[OsString]) -> Result<()> {
    let mut cargo = process::cargo();
    cargo.current_dir(folder(framework)).env("CARGO_TARGET_DIR", process::target_dir()?.join(framework));
    process::run(Programs::build(&[])?.environment()?.apply(&mut cargo).args(cargo_args))
}

pub fn folder(framework: &str) -> PathBuf {
    process::root().join(format!("crates/lutquant-{framework}"))
}
