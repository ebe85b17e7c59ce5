//! The tasks that call lutquant themselves. A release build runs on its own, without cargo or the checkout.

#[path = "../../examples/adapters.rs"]
mod adapters;
mod agree;
mod bench;
mod fixtures;
mod ggml;
mod layers;
mod report;
mod rerun;
mod shader;
mod sweep;

use std::process::ExitCode;

use clap::Parser;

/// The tasks of `cargo xtask` that call lutquant themselves.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Show that each op agrees with ggml's CPU back end on the same inputs
    Agree(agree::Arguments),
    /// Time the ops, checking each result first
    Bench(bench::Arguments),
    /// Make llama.cpp's figures for the tiny models anew
    Fixtures(fixtures::Arguments),
    /// Time many kernel geometries on one matmul, to find what the defaults should be
    Sweep(sweep::Arguments),
    /// Print the WGSL of a composed kernel
    Shader(shader::Arguments),
    #[command(name = rerun::PROBE_TASK, hide = true)]
    Adapters,
    #[command(name = bench::model::FIRST_TOKEN_TASK, hide = true)]
    FirstToken(bench::model::FirstToken),
}

fn main() -> ExitCode {
    xtask::process::exit_code(match Task::parse() {
        Task::Agree(arguments) => agree::run(&arguments),
        Task::Bench(arguments) => bench::run(&arguments),
        Task::Fixtures(arguments) => fixtures::run(&arguments),
        Task::Sweep(arguments) => sweep::run(&arguments),
        Task::Shader(arguments) => shader::run(&arguments),
        Task::Adapters => {
            adapters::main();
            Ok(())
        }
        Task::FirstToken(task) => task.run(),
    })
}
