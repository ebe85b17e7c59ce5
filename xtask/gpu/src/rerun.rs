//! Runs the whole task again in a child where this process will not do, and exits with the child's status.

use std::env;
use std::process::Command;

use anyhow::{Context, Result};
use xtask::process;
use xtask::vulkan::Environment;

/// The hidden task that lists the adapters.
pub const PROBE_TASK: &str = "adapters";

/// Returns in a release build.
pub fn optimised() -> Result<()> {
    if !cfg!(debug_assertions) {
        return Ok(());
    }
    process::hand_over(process::cargo().args(["run", "--release", "--package", env!("CARGO_PKG_NAME"), "--"]))
}

/// Returns in a process that can reach an adapter. The library search path is fixed when a process starts.
pub fn with_adapter() -> Result<()> {
    const RERUN_MARK: &str = "LUTQUANT_XTASK_RERUN";
    if env::var_os(RERUN_MARK).is_some() {
        return Ok(());
    }
    let program = env::current_exe().context("cannot find this program")?;
    let environment = Environment::prepare(|| {
        let mut probe = Command::new(&program);
        probe.arg(PROBE_TASK);
        probe
    })?;
    if environment.is_current() {
        return Ok(());
    }
    process::hand_over(environment.apply(&mut Command::new(&program)).env(RERUN_MARK, "1"))
}
