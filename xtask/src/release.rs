//! `cargo xtask release-check`: what a release must pass besides CI.

use std::process::Command;

use anyhow::{Context, Result};
use xtask::process;
use xtask::rust::CondaRust;

use crate::programs::Programs;
use crate::{frameworks, package, test};

/// The commit whose public API every release keeps.
const BASELINE: &str = "f737c97";
const SEMVER_CHECKS: &str = "cargo-semver-checks";
const STATED_RUST: &str = env!("CARGO_PKG_RUST_VERSION");

type Step = fn() -> Result<()>;

const STEPS: &[(&str, Step)] = &[
    ("every test, the slow ones too", || test::run(false, &[])),
    ("every browser test", || task("xtask-web", &["web", "--test"])),
    ("the API documentation", documentation),
    ("the packages", package::run),
    ("the public API against the baseline", public_api),
    ("the workspace on the stated Rust version", stated_rust),
    ("the programs for bevy, eframe and burn", frameworks::check),
    ("the default kernels on other vendors' compilers", || task("xtask-gpu", &["vendors"])),
    ("the HLSL on Microsoft's compilers", || task("xtask-gpu", &["hlsl"])),
    ("the browser tests in Firefox", || task("xtask-web", &["web", "--test", "--firefox"])),
];

pub fn run() -> Result<()> {
    for (subject, step) in STEPS {
        println!("Checking {subject}");
        step().with_context(|| format!("checking {subject}"))?;
    }
    println!("All {} checks passed.", STEPS.len());
    Ok(())
}

fn task(program: &str, arguments: &[&str]) -> Result<()> {
    let programs = Programs::build(&[program])?;
    process::run(programs.command(program).args(arguments))
}

fn documentation() -> Result<()> {
    let mut doc = process::cargo();
    doc.args(["doc", "--locked", "--workspace", "--no-deps", "--lib", "--bin", "xtask-gpu", "--bin", "xtask-web"]);
    // With an example named, the dependencies have the features that clippy has checked them with.
    doc.args(["--example", "adapters"]);
    process::run(doc.env("RUSTDOCFLAGS", "-D warnings"))
}

/// The tool passes over unpublished crates and `#[doc(hidden)]` items.
fn public_api() -> Result<()> {
    let mut check = semver_checks()?;
    check.args(["semver-checks", "--workspace", "--baseline-rev", BASELINE]);
    // The baseline lacks these, and their source is that of the others.
    check.args(["--exclude", "lutquant-wgpu30", "--exclude", "lutquant-llama-wgpu30"]);
    // Left to the version numbers, it would allow anything from 0.1 to 0.2.
    check.args(["--release-type", "minor"]);
    // The features that are off by default, such as `test-hooks`, are outside the promise.
    process::run(check.arg("--default-features").current_dir(process::root()))
}

/// The installed tool, or else one that is built into the target folder.
fn semver_checks() -> Result<Command> {
    if process::is_installed(SEMVER_CHECKS) {
        return Ok(Command::new(SEMVER_CHECKS));
    }
    let root = process::target_dir()?.join("semver-tool");
    // This does nothing once the latest version is there. The tool takes far longer to optimise than to run.
    let install = ["install", "--locked", "--debug", "--config", "profile.dev.debug=false", SEMVER_CHECKS, "--root"];
    process::run(process::cargo().args(install).arg(&root))?;
    Ok(Command::new(root.join("bin").join(SEMVER_CHECKS)))
}

fn stated_rust() -> Result<()> {
    let dir = process::target_dir()?.join("stated-rust");
    let (conda, mut cargo) = (CondaRust::new(&dir, STATED_RUST), Command::new("rustup"));
    let install = ["toolchain", "install", STATED_RUST, "--profile", "minimal", "--no-self-update"];
    if !conda.is_fetched() && process::run(Command::new("rustup").args(install)).is_ok() {
        cargo.args(["run", STATED_RUST, "cargo"]).env_remove("RUSTC");
    } else {
        conda.fetch(&[]).with_context(|| format!("neither rustup nor micromamba could provide Rust {STATED_RUST}"))?;
        cargo = conda.cargo()?;
    }
    cargo.args(["check", "--locked", "--workspace", "--all-targets", "--all-features", "--target-dir"]);
    process::run(cargo.arg(dir.join("build")))
}
