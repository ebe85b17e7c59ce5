//! `cargo xtask burn`: cargo in lutquant-burn, which is a workspace of its own, with an adapter to run on.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use xtask::process;

use crate::programs::Programs;

pub fn run(cargo_args: &[OsString]) -> Result<()> {
    let mut cargo = process::cargo();
    cargo.current_dir(folder()).env("CARGO_TARGET_DIR", process::target_dir()?.join("burn"));
    process::run(Programs::build(&[])?.environment()?.apply(&mut cargo).args(cargo_args))
}

pub fn folder() -> PathBuf {
    process::root().join("crates/lutquant-burn")
}
