//! The `lutquant` command.

mod commands;
mod multiplier;
mod npy;
mod options;
mod output;
mod pieces;
mod print;
mod rows;
mod safetensors;
mod sudden_end;

use std::process::ExitCode;

use clap::Parser;
use clap::error::ErrorKind;

use crate::commands::Command;
use crate::options::Options;

/// Check, inspect and multiply by quantized LLM weights, on any GPU.
///
/// MODEL is a GGUF or safetensors file, any shard of one, or a folder. Arrays are NumPy's .npy files.
#[derive(Parser)]
#[command(name = "lutquant", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

fn main() -> ExitCode {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => return bad_usage(&error),
    };
    match sudden_end::watch_signals().and_then(|()| pollster::block_on(arguments.command.run(&arguments.options))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            print::to_stderr(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// Cuts clap's paragraphs down to one line. Help is printed in full.
fn bad_usage(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    let text = error.to_string();
    let causes = text.split("\n\n").filter(|text| !text.starts_with("Usage:") && !text.starts_with("For more"));
    let causes: Vec<String> = causes.map(|text| text.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    print::to_stderr(format_args!("{} (see --help)", causes.join("; ")));
    ExitCode::from(2)
}
