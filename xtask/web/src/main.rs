//! `cargo xtask web`: builds the demo page, and serves it or tests it in Chromium.

mod browser;
mod chromium;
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

use crate::toolchain::Toolchain;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build the browser demo and serve it, or test the library in Chromium
    Web(Arguments),
}

#[derive(clap::Args)]
struct Arguments {
    /// Run the tests in headless Chromium: all, or those whose names hold FILTER. CHROMIUM and CHROMEDRIVER may
    /// name the programs
    #[arg(long, value_name = "FILTER", num_args = 0..=1, default_missing_value = "")]
    test: Option<String>,
    /// Only run clippy on the wasm build
    #[arg(long, conflicts_with = "test")]
    clippy: bool,
    /// The port to serve the page on; 0 takes a free one
    #[arg(long, default_value_t = 8080, conflicts_with_all = ["test", "clippy"])]
    port: u16,
    /// Serve this GGUF file too, for the page to read by ranged requests
    #[arg(long, value_name = "FILE", conflicts_with_all = ["test", "clippy"])]
    model: Option<PathBuf>,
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
    let toolchain = Toolchain::provide(&dir)?;
    if arguments.clippy {
        let packages = ["lutquant", "lutquant-wgpu30", "lutquant-web"].map(|name| format!("--package={name}"));
        return process::run(toolchain.cargo("clippy")?.args(packages).args(["--", "-D", "warnings"]));
    }
    let mut files = server::files_in(&site::build(&toolchain, &dir)?)?;
    let runtime = Runtime::new()?;
    if let Some(filter) = &arguments.test {
        if !runtime.block_on(test::run(files, filter, &dir))? {
            // An error message would take the last line from the count.
            std::process::exit(1);
        }
        return Ok(());
    }

    files.extend(arguments.model.clone().map(|model| ("model.gguf".into(), model)));
    let url = runtime.block_on(server::start(arguments.port, files))?;
    let query = if arguments.model.is_some() { "?url=model.gguf" } else { "" };
    println!("Serving the demo at {url}{query} until Ctrl-C.");
    runtime.block_on(std::future::pending())
}
