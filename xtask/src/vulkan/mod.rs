//! Makes sure that child processes have a GPU adapter: on Linux without one, by fetching lavapipe.

pub mod lavapipe;

use std::env;
use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process;

/// Marks the lines in which a probe names an adapter. Drivers and layers may print lines of their own.
pub const ADAPTER_PREFIX: &str = "adapter: ";

/// What a process needs in order to reach an adapter.
#[derive(Default)]
pub struct Environment {
    variables: Vec<(&'static str, OsString)>,
    /// Their names. Empty outside Linux, where the system always brings an adapter and we do not look.
    adapters: Vec<String>,
}

impl Environment {
    /// Looks for a Vulkan adapter. If Linux has none, says so and fetches lavapipe, or reuses an earlier fetch.
    ///
    /// `probe` gives a command that runs examples/adapters.rs. Only a new process can try another library search path.
    pub fn prepare(probe: impl Fn() -> Command) -> Result<Self> {
        if !cfg!(target_os = "linux") {
            return Ok(Self::default());
        }
        let system = Self::probe(probe(), Vec::new())?;
        if !system.adapters.is_empty() {
            return Ok(system);
        }

        let dir = process::target_dir()?.join("lavapipe");
        eprintln!("This machine has no Vulkan adapter. Using lavapipe, a software one, in {dir:?}.");
        let fetched = Self::probe(probe(), lavapipe::provide(&dir)?)?;
        ensure!(
            !fetched.adapters.is_empty(),
            "the lavapipe in {dir:?} does not start; delete that folder to fetch it again, or set VK_LOADER_DEBUG=error"
        );
        Ok(fetched)
    }

    fn probe(mut probe: Command, variables: Vec<(&'static str, OsString)>) -> Result<Self> {
        let mut environment = Self { variables, adapters: Vec::new() };
        let printed = process::read(environment.apply(&mut probe)).context("cannot list the Vulkan adapters")?;
        environment.adapters =
            printed.lines().filter_map(|line| line.strip_prefix(ADAPTER_PREFIX)).map(String::from).collect();
        // ggml passes over software adapters unless it is told of one.
        if environment.is_lavapipe() && env::var_os("GGML_VK_VISIBLE_DEVICES").is_none() {
            environment.variables.push(("GGML_VK_VISIBLE_DEVICES", "0".into()));
        }
        Ok(environment)
    }

    /// Whether lavapipe is the only adapter.
    pub fn is_lavapipe(&self) -> bool {
        // lavapipe reports the name of the rasterizer that it is built on.
        !self.adapters.is_empty() && self.adapters.iter().all(|name| name.starts_with("llvmpipe"))
    }

    /// Whether this process has all that it needs already.
    pub fn is_current(&self) -> bool {
        self.variables.is_empty()
    }

    /// Gives `command` this environment.
    pub fn apply<'command>(&self, command: &'command mut Command) -> &'command mut Command {
        command.envs(self.variables.iter().cloned())
    }
}
