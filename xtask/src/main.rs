//! Development tasks, run as `cargo xtask <task>`. Those with heavy dependencies are programs of their own.

mod apart;
mod chat;
mod frameworks;
mod package;
mod programs;
mod release;
mod test;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use xtask::process;

use crate::programs::Programs;

/// Development tasks of lutquant. Where Linux has no Vulkan adapter, they fetch a software one into target/.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Chat with a model: a GGUF file, its URL, or else a small one from Hugging Face
    Chat {
        /// The model, and then any options of `lutquant-llama`
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Check the GPU kernels against the CPU on the built-in sample
    Demo,
    /// Run the tests; on lavapipe, also at other subgroup widths
    Test {
        /// Leave out the slowest tests, and the other widths
        #[arg(long)]
        quick: bool,
        /// Further arguments for `cargo test`
        #[arg(last = true)]
        cargo_args: Vec<OsString>,
    },
    /// Run cargo in lutquant-burn, as in `cargo xtask burn test`
    Burn(Forwarded),
    /// Run cargo in lutquant-eframe, as in `cargo xtask eframe run --release -- /path/to/model.gguf`
    Eframe(Forwarded),
    /// Show that each op agrees with ggml's CPU back end on the same inputs
    Agree(Forwarded),
    /// Time the ops, checking each result first
    Bench(Forwarded),
    /// Make llama.cpp's figures for the tiny models anew
    Fixtures(Forwarded),
    /// Time many kernel geometries on one matmul, to find what the defaults should be
    Sweep(Forwarded),
    /// Package every published crate, and use them from outside the checkout
    Package,
    /// Check what a release must pass besides CI, such as its API and the stated Rust version
    ReleaseCheck {
        /// The checks to run; all by default
        checks: Vec<release::Check>,
    },
    /// Print the WGSL of a composed kernel
    Shader(Forwarded),
    /// Compile the default kernels for AMD, Adreno and Apple GPUs, and fail if any spills registers
    Vendors(Forwarded),
    /// Put the catalogue's HLSL through Microsoft's DXC, and a sample through FXC
    Hlsl(Forwarded),
    /// Build the checker and the chat page and serve them, or test them and the library in Chromium
    Web(Forwarded),
}

/// Arguments that the task's own program parses, `--help` among them.
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
struct Forwarded {
    /// Run the task with `--help` to list them
    #[arg(allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

fn main() -> ExitCode {
    process::exit_code(match Task::parse() {
        Task::Chat { arguments } => chat::run(&arguments),
        Task::Demo => demo(),
        Task::Test { quick, cargo_args } => test::run(quick, &cargo_args),
        Task::Burn(Forwarded { arguments }) => apart::run("burn", &arguments),
        Task::Eframe(Forwarded { arguments }) => apart::run("eframe", &arguments),
        Task::Package => package::run(),
        Task::ReleaseCheck { checks } => release::run(&checks),
        Task::Agree(_) | Task::Bench(_) | Task::Fixtures(_) | Task::Sweep(_) => forward("xtask-gpu"),
        Task::Shader(_) | Task::Vendors(_) | Task::Hlsl(_) => forward("xtask-gpu"),
        Task::Web(_) => forward("xtask-web"),
    })
}

fn demo() -> Result<()> {
    let programs = Programs::build(&["lutquant"])?;
    process::run(programs.environment()?.apply(&mut programs.command("lutquant")).arg("check"))
}

fn forward(program: &str) -> Result<()> {
    process::hand_over(&mut Programs::build(&[program])?.command(program))
}
