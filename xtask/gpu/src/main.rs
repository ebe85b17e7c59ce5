//! The tasks that call lutquant themselves. A release build runs on its own, without cargo or the checkout.

#[path = "../../examples/adapters.rs"]
mod adapters;
mod agree;
mod bench;
mod fixtures;
mod ggml;
mod hlsl;
mod layers;
mod report;
mod rerun;
mod shader;
mod sweep;
mod vendors;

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
    /// Compile the default kernels for AMD, Adreno and Apple GPUs, and fail if any spills registers
    Vendors(vendors::Arguments),
    /// Put the catalogue's HLSL through Microsoft's DXC, and a sample through FXC
    Hlsl(hlsl::Arguments),
    #[command(name = vendors::compile::TASK, hide = true)]
    CompileDefaults(vendors::compile::Arguments),
    #[command(name = bench::other_peers::TASK, hide = true)]
    OtherPeer(bench::other_peers::Arguments),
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
        Task::Vendors(arguments) => vendors::run(&arguments),
        Task::Hlsl(arguments) => hlsl::run(&arguments),
        Task::CompileDefaults(arguments) => vendors::compile::run(&arguments),
        Task::OtherPeer(arguments) => bench::other_peers::run(&arguments),
        Task::Adapters => {
            adapters::main();
            Ok(())
        }
        Task::FirstToken(task) => task.run(),
    })
}
