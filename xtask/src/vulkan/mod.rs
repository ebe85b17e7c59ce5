//! Makes sure that child processes have a GPU adapter: on Linux without one, by fetching lavapipe.

mod lavapipe;
mod probe;

use std::env;
use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process;
use probe::Adapter;
pub use probe::{PROBE_TASK, print_adapters};

/// What a process needs in order to reach an adapter.
#[derive(Default)]
pub struct Environment {
    variables: Vec<(&'static str, OsString)>,
    /// Empty outside Linux, where the system always brings an adapter and we do not look.
    adapters: Vec<Adapter>,
}

impl Environment {
    /// Looks for a Vulkan adapter. If Linux has none, says so and fetches lavapipe, or reuses an earlier fetch.
    pub fn prepare() -> Result<Self> {
        if !cfg!(target_os = "linux") {
            return Ok(Self::default());
        }
        let system = Self::probe(Vec::new())?;
        if !system.adapters.is_empty() {
            return Ok(system);
        }

        let dir = process::target_dir()?.join("lavapipe");
        eprintln!("This machine has no Vulkan adapter. Using lavapipe, a software one, in {dir:?}.");
        let fetched = Self::probe(lavapipe::provide(&dir)?)?;
        ensure!(
            !fetched.adapters.is_empty(),
            "the lavapipe in {dir:?} does not start; delete that folder to fetch it again, or set VK_LOADER_DEBUG=error"
        );
        Ok(fetched)
    }

    fn probe(variables: Vec<(&'static str, OsString)>) -> Result<Self> {
        let mut environment = Self { variables, adapters: Vec::new() };
        environment.adapters = probe::adapters(environment.apply(&mut process::xtask()?))?;
        // ggml passes over software adapters unless it is told of one.
        if environment.is_lavapipe() && env::var_os("GGML_VK_VISIBLE_DEVICES").is_none() {
            environment.variables.push(("GGML_VK_VISIBLE_DEVICES", "0".into()));
        }
        Ok(environment)
    }

    /// Whether lavapipe is the only adapter.
    pub fn is_lavapipe(&self) -> bool {
        !self.adapters.is_empty() && self.adapters.iter().all(Adapter::is_lavapipe)
    }

    /// Gives `command` this environment.
    pub fn apply<'command>(&self, command: &'command mut Command) -> &'command mut Command {
        command.envs(self.variables.iter().cloned())
    }
}

/// Returns once this process can reach an adapter. Call it first in a task that uses the GPU itself.
///
/// The library search path is fixed when a process starts. So if the environment has to change, this runs the whole
/// task again in a child, and exits with the child's status.
pub fn rerun_with_adapter() -> Result<()> {
    const RERUN_MARK: &str = "LUTQUANT_XTASK_RERUN";
    if env::var_os(RERUN_MARK).is_some() {
        return Ok(());
    }
    let environment = Environment::prepare()?;
    if environment.variables.is_empty() {
        return Ok(());
    }
    let mut rerun = process::xtask()?;
    environment.apply(&mut rerun).env(RERUN_MARK, "1").args(env::args_os().skip(1));
    let status = rerun.status().context("cannot start xtask again")?;
    std::process::exit(status.code().with_context(|| format!("the task was ended ({status})"))?)
}
