//! `cargo xtask web`: builds the demo page, and serves it or tests it in Chromium.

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
use xtask::process;

use crate::server::Server;
use crate::toolchain::Toolchain;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build the browser demo and serve it, or test the library in Chromium
    Web(Arguments),
}

#[derive(clap::Args)]
struct Arguments {
    /// Run the tests in headless Chromium: all, or those whose names hold FILTER. CHROMIUM may name the program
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
        let packages = ["--package", "lutquant", "--package", "lutquant-web"];
        return process::run(toolchain.cargo("clippy").args(packages).args(["--", "-D", "warnings"]));
    }
    let mut files = server::files_in(&site::build(&toolchain, &dir)?)?;
    if let Some(filter) = &arguments.test {
        return test::run(files, filter, &dir);
    }

    files.extend(arguments.model.clone().map(|model| ("model.gguf".into(), model)));
    let server = Server::start(arguments.port, files)?;
    let query = if arguments.model.is_some() { "?url=model.gguf" } else { "" };
    println!("Serving the demo at {}{query} until Ctrl-C.", server.url);
    server.posts.iter().for_each(drop);
    Ok(())
}
