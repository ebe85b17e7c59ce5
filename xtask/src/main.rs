//! Development tasks, run as `cargo xtask <task>`.

mod agree;
mod bench;
mod ggml;
mod package;
mod process;
mod report;
mod shader;
mod sweep;
mod test;
mod vulkan;
mod web;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// Development tasks of lutquant. Where Linux has no Vulkan adapter, they fetch a software one into target/.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Check the GPU kernels against the CPU on the built-in sample
    Demo,
    /// Run the tests; on lavapipe, also at other subgroup widths
    Test {
        /// Further arguments for `cargo test`
        #[arg(last = true)]
        cargo_args: Vec<OsString>,
    },
    /// Show that each op agrees with ggml's CPU back end on the same inputs
    Agree(agree::Arguments),
    /// Time the ops, checking each result first
    Bench(bench::Arguments),
    /// Time many kernel geometries on one product, to find what the defaults should be
    Sweep(sweep::Arguments),
    /// Package every published crate, and use them from outside the checkout
    Package,
    /// Print the WGSL of a composed kernel
    Shader(shader::Arguments),
    /// Build the browser demo and serve it, or test the library in Chromium
    Web(web::Arguments),
    #[command(name = vulkan::PROBE_TASK, hide = true)]
    ProbeVulkan,
    #[command(name = bench::model::FIRST_TOKEN_TASK, hide = true)]
    FirstToken(bench::model::FirstToken),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Demo => demo(),
        Task::Test { cargo_args } => test::run(&cargo_args),
        Task::Agree(arguments) => agree::run(&arguments),
        Task::Bench(arguments) => bench::run(&arguments),
        Task::Sweep(arguments) => sweep::run(&arguments),
        Task::Package => package::run(),
        Task::Shader(arguments) => shader::run(&arguments),
        Task::Web(arguments) => web::run(&arguments),
        Task::ProbeVulkan => vulkan::print_adapters(),
        Task::FirstToken(task) => task.run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn demo() -> Result<()> {
    let environment = vulkan::Environment::prepare()?;
    process::run(environment.apply(&mut process::cargo()).args(["run", "--package", "lutquant-cli", "--", "check"]))
}
