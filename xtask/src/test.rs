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
/// A quick run leaves out tests with one of these in their name. Each takes long, and seldom breaks.
const SLOW: [&str; 13] = [
    "a_lack_of_memory_in_the_driver",
    "a_nan_weight_is_named_wherever_it_lies",
    "a_template_that_fails_says_why",
    "a_thousand_healthy_tensors",
    "devices_shows_what_the_limits_leave",
    "a_wrong_baseline_makes_the_device_unusable::",
    "geometry_gives_every_kind_of_output",
    "every_table_index_sign_pattern_and_sub_scale_survives_repacking",
    "edges::",
    "known_faults::",
    "rows::shapes::",
    // The browser tests run these formats and cases too.
    "families::linear::",
    "cases::on_the_",
];

pub fn run(is_quick: bool, cargo_args: &[OsString]) -> Result<()> {
    let environment = Programs::build(&[])?.environment()?;
    let cargo_test = || {
        let mut command = process::cargo();
        // A narrower choice of packages would change their features, and rebuild them.
        environment.apply(&mut command).args(["test", "--workspace"]);
        command
    };
    let args = if is_quick {
        eprintln!("Leaving out other subgroup widths, and the tests that match {}.", SLOW.join(" or "));
        with_harness_args(cargo_args, &SLOW.map(|name| format!("--skip={name}")))
    } else {
        cargo_args.to_vec()
    };
    if !environment.is_lavapipe() {
        return process::run(cargo_test().args(args));
    }

    eprintln!("Running the tests on lavapipe, with subgroups of {USUAL_WIDTH}.");
    process::run(on_lavapipe(&mut cargo_test(), USUAL_WIDTH).args(args))?;
    if let Some(args) = subgroup_args(cargo_args).filter(|_| !is_quick) {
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
    // Tests spend far longer compiling shaders than running them.
    command.env("GALLIVM_PERF", "nopt");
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
    // Cargo takes one filter, which the user may have given; the test harness takes many.
    let mut args = with_harness_args(cargo_args, &[SUBGROUP_FILTER.into()]);
    if !has("--tests") {
        args.insert(0, "--tests".into());
    }
    Some(args)
}

fn with_harness_args(cargo_args: &[OsString], harness_args: &[String]) -> Vec<OsString> {
    let separator = (!cargo_args.contains(&"--".into())).then(|| "--".into());
    cargo_args.iter().cloned().chain(separator).chain(harness_args.iter().map(OsString::from)).collect()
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
