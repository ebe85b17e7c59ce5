//! `cargo xtask web`: builds the checker and the chat page, and serves them or tests them in Chromium.

mod bench;
mod browser;
mod chat_fixtures;
mod chromium;
mod firefox;
mod fixtures;
mod server;
mod site;
mod test;
mod toolchain;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use tokio::runtime::Runtime;
use xtask::process;

use crate::chromium::Adapter;
use crate::server::Policy;
use crate::toolchain::Toolchain;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build the checker and the chat page and serve them, or test them and the library in Chromium
    Web(Arguments),
}

#[derive(clap::Args)]
struct Arguments {
    /// Run the tests in headless Chromium: all, or those whose names hold FILTER. CHROMIUM and CHROMEDRIVER may
    /// name the programs
    #[arg(long, value_name = "FILTER", num_args = 0..=1, default_missing_value = "")]
    test: Option<String>,
    /// Run the tests in Firefox instead, on lavapipe
    #[arg(long, requires = "test")]
    firefox: bool,
    /// Leave out the slowest tests
    #[arg(long, requires = "test")]
    quick: bool,
    /// Only run clippy on the wasm build
    #[arg(long, conflicts_with = "test")]
    clippy: bool,
    /// Time matmuls in Chromium on the GPU, and whole models beside wllama
    #[arg(long, conflicts_with_all = ["test", "clippy"])]
    bench: bool,
    /// Take the pages from this folder, such as a copy of target/web/site, and build nothing
    #[arg(long, value_name = "DIR", conflicts_with = "clippy")]
    site: Option<PathBuf>,
    /// The port to serve the page on; 0 takes a free one
    #[arg(long, default_value_t = 8080, conflicts_with_all = ["test", "clippy", "bench"])]
    port: u16,
    /// Serve this GGUF file too, for the pages to read
    #[arg(long, value_name = "FILE", conflicts_with_all = ["test", "clippy", "bench"])]
    model: Option<PathBuf>,
    #[command(flatten)]
    of_bench: bench::Arguments,
}

fn main() -> ExitCode {
    let Task::Web(arguments) = Task::parse();
    process::exit_code(run(&arguments))
}

fn run(arguments: &Arguments) -> Result<()> {
    if let Some(model) = &arguments.model {
        ensure!(model.is_file(), "{model:?} is not a file");
    }
    let dir = process::target_dir()?.join("web");
    if arguments.clippy {
        let packages =
            ["lutquant", "lutquant-wgpu30", "lutquant-llama", "lutquant-llama-wgpu30"].iter().chain(&site::PAGES);
        let packages = packages.map(|name| format!("--package={name}"));
        let mut clippy = Toolchain::provide(&dir)?.cargo("clippy")?;
        return process::run(clippy.args(packages).args(["--lib", "--", "-D", "warnings"]));
    }
    let site = arguments.site.clone().map_or_else(|| site::build(&Toolchain::provide(&dir)?, &dir), Ok)?;
    let (mut files, runtime) = (server::files_in(&site)?, Runtime::new()?);
    if arguments.bench {
        return runtime.block_on(bench::run(files, &arguments.of_bench));
    }
    if let Some(filter) = &arguments.test {
        let launch = if arguments.firefox { firefox::launch(&dir) } else { chromium::launch(Adapter::Software) }?;
        let left_out = if arguments.quick { &test::SLOW[..] } else { &[] };
        if !runtime.block_on(test::run(&launch, files, filter, left_out, &dir))? {
            // An error message would take the last line from the count.
            std::process::exit(1);
        }
        return Ok(());
    }

    files.extend(arguments.model.clone().map(|model| ("model.gguf".into(), model)));
    let url = runtime.block_on(server::start(arguments.port, files, Policy::OwnOrigin))?;
    let query = if arguments.model.is_some() { "?url=model.gguf" } else { "" };
    println!("Serving the checker at {url}{query} and the chat at {url}chat.html{query} until Ctrl-C.");
    runtime.block_on(std::future::pending())
}
