//! `cargo xtask test`: every test once, and on lavapipe the subgroup tests at each width that it offers.

use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;
use xtask::process;

use crate::programs::Programs;

const USUAL_WIDTH: u32 = 8;
const OTHER_WIDTHS: [u32; 2] = [4, 16];
/// Tests with this in their name run at every width.
const SUBGROUP_FILTER: &str = "subgroup";

pub fn run(cargo_args: &[OsString]) -> Result<()> {
    let environment = Programs::build(&[])?.environment()?;
    let cargo_test = || {
        let mut command = process::cargo();
        // A narrower choice of packages would change their features, and rebuild them.
        environment.apply(&mut command).args(["test", "--workspace"]);
        command
    };
    if !environment.is_lavapipe() {
        return process::run(cargo_test().args(cargo_args));
    }

    eprintln!("Running the tests on lavapipe, with subgroups of {USUAL_WIDTH}.");
    process::run(on_lavapipe(&mut cargo_test(), USUAL_WIDTH).args(cargo_args))?;
    if let Some(args) = subgroup_args(cargo_args) {
        for width in OTHER_WIDTHS {
            eprintln!("Running the subgroup tests again, with subgroups of {width}.");
            process::run(on_lavapipe(&mut cargo_test(), width).args(&args))?;
        }
    }
    Ok(())
}

fn on_lavapipe(command: &mut Command, width: u32) -> &mut Command {
    // lavapipe's subgroup is one SIMD vector of 32-bit lanes.
    command.env("LP_NATIVE_VECTOR_WIDTH", (width * 32).to_string());
    // A device compiles on one thread, for which most tests wait, so it takes several tests to keep a core busy.
    if std::env::var_os("RUST_TEST_THREADS").is_none() {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        command.env("RUST_TEST_THREADS", (4 * cores).min(16).max(cores).to_string());
    }
    command.env("LUTQUANT_EXPECTED_SUBGROUP_WIDTH", width.to_string())
}

/// The user's arguments, less doctests and with our filter; `None` if they ask for doctests alone.
fn subgroup_args(cargo_args: &[OsString]) -> Option<Vec<OsString>> {
    let has = |flag: &str| cargo_args.iter().any(|arg| arg == flag);
    if has("--doc") {
        return None;
    }
    let mut args = cargo_args.to_vec();
    if !has("--tests") {
        args.insert(0, "--tests".into());
    }
    // Cargo takes one filter, which the user may have given; the test harness takes many.
    if !has("--") {
        args.push("--".into());
    }
    args.push(SUBGROUP_FILTER.into());
    Some(args)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<OsString> {
        line.split_whitespace().map(OsString::from).collect()
    }

    #[test]
    fn reruns_keep_the_arguments_of_the_user() {
        for (given, expected) in [
            ("", "--tests -- subgroup"),
            ("--locked iq2", "--tests --locked iq2 -- subgroup"),
            ("--tests -- --nocapture", "--tests -- --nocapture subgroup"),
        ] {
            assert_eq!(subgroup_args(&words(given)), Some(words(expected)));
        }
        assert_eq!(subgroup_args(&words("--doc")), None);
    }
}
