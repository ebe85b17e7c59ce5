//! `cargo xtask release-check`: what a release must pass besides CI.

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use xtask::process;
use xtask::rust::CondaRust;

use crate::programs::Programs;
use crate::{frameworks, package, test};

/// The commit whose public API every release keeps.
const BASELINE: &str = "f737c97";
const SEMVER_CHECKS: &str = "cargo-semver-checks";
const STATED_RUST: &str = env!("CARGO_PKG_RUST_VERSION");

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Check {
    /// Every test, the slow ones too
    Tests,
    /// Every browser test, in Chromium
    Chromium,
    /// The API documentation, without a warning
    Docs,
    /// The packages, from outside the checkout
    Package,
    /// The public API against the first release
    Api,
    /// The workspace on the stated Rust version
    Msrv,
    /// The programs for bevy, eframe and burn
    Frameworks,
    /// The default kernels on other vendors' compilers
    Vendors,
    /// The HLSL on Microsoft's compilers
    Hlsl,
    /// Every browser test, in Firefox
    Firefox,
}

impl Check {
    fn run(self) -> Result<()> {
        match self {
            Self::Tests => test::run(false, &[]),
            Self::Chromium => task("xtask-web", &["web", "--test"]),
            Self::Docs => documentation(),
            Self::Package => package::run(),
            Self::Api => public_api(),
            Self::Msrv => stated_rust(),
            Self::Frameworks => frameworks::check(),
            Self::Vendors => task("xtask-gpu", &["vendors"]),
            Self::Hlsl => task("xtask-gpu", &["hlsl"]),
            Self::Firefox => task("xtask-web", &["web", "--test", "--firefox"]),
        }
    }

    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// Runs the chosen checks, or all if there are none.
pub fn run(chosen: &[Check]) -> Result<()> {
    run_each(if chosen.is_empty() { Check::value_variants() } else { chosen }, Check::run)
}

/// The checks take hours together, so a failure does not stop the rest.
fn run_each(checks: &[Check], mut run: impl FnMut(Check) -> Result<()>) -> Result<()> {
    let (mut summary, mut failed) = (String::new(), Vec::new());
    for &check in checks {
        println!("Checking {}", check.name());
        let start = Instant::now();
        let verdict = match run(check) {
            Ok(()) => String::from("passed"),
            Err(error) => {
                failed.push(check.name());
                format!("failed: {error:#}")
            }
        };
        summary += &format!("{:<10} {:>3} min  {verdict}\n", check.name(), start.elapsed().as_secs().div_ceil(60));
    }
    print!("{summary}");
    ensure!(failed.is_empty(), "some checks failed; repeat them with `cargo xtask release-check {}`", failed.join(" "));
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

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    #[test]
    fn a_failure_stops_no_later_check_and_is_named_for_a_rerun() {
        let mut ran = Vec::new();
        let outcome = run_each(&[Check::Docs, Check::Api, Check::Msrv], |check| {
            ran.push(check);
            if check == Check::Api { Ok(()) } else { bail!("broken") }
        });
        assert_eq!(ran, [Check::Docs, Check::Api, Check::Msrv]);
        assert!(outcome.unwrap_err().to_string().ends_with("`cargo xtask release-check docs msrv`"));
        assert!(run_each(&[Check::Docs], |_| Ok(())).is_ok());
    }

    #[test]
    fn the_command_line_takes_every_name_that_the_summary_prints() {
        for &check in Check::value_variants() {
            assert_eq!(Check::from_str(&check.name(), false), Ok(check));
        }
    }
}
