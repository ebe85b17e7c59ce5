//! `cargo xtask vendors`: the default kernels through other vendors' compilers. docs/platforms.md has the method.

pub mod compile;
mod mesa;
mod statistics;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use lutquant::Format;
use rayon::prelude::*;
use xtask::process;
use xtask_models::{REAL_MODELS, Recipe};

use self::compile::{Part, Selection};
use self::mesa::{GPUS, Gpu, Mesa};
use self::statistics::Pipeline;

/// One for each of the real models.
const MODEL_FORMATS: [Format; 8] = [
    Format::Iq2Xxs,
    Format::Iq4Xs,
    Format::Iq2Xs,
    Format::Iq4Nl,
    Format::Mxfp4,
    Format::Iq3Xxs,
    Format::Iq3S,
    Format::Iq1M,
];

#[derive(clap::Args)]
pub struct Arguments {
    /// Only these GPUs
    #[arg(long, value_delimiter = ',', value_parser = GPUS.map(|gpu| gpu.chip))]
    gpu: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    /// Print every pipeline, and not only those that spill
    #[arg(long)]
    verbose: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let dir = process::target_dir()?.join("vendors");
    let (mesa, models) = (Mesa::provide(&dir)?, tempfile::tempdir_in(&dir)?);
    if arguments.selection.has(Part::Models) {
        write_models(models.path())?;
    }
    let is_wanted = |gpu: &&Gpu| arguments.gpu.is_empty() || arguments.gpu.iter().any(|chip| chip == gpu.chip);
    let spilling = GPUS.par_iter().with_max_len(1).filter(is_wanted).map(|gpu| {
        let mut command = mesa.command(gpu, &std::env::current_exe()?)?;
        command.arg(compile::TASK).arg(models.path()).args(arguments.selection.to_arguments());
        let printed = process::read(&mut command).with_context(|| format!("cannot compile for {}", gpu.name))?;
        let pipelines = statistics::parse(&printed, gpu.driver)?;
        ensure!(!pipelines.is_empty(), "the compiler for {} reported no pipeline", gpu.name);
        print!("{}", report(gpu, &pipelines, arguments.verbose));
        Ok(pipelines.iter().filter(|pipeline| pipeline.spills > 0).count())
    });
    let spilling = spilling.collect::<Vec<Result<usize>>>().into_iter().sum::<Result<usize>>()?;
    ensure!(spilling == 0, "{spilling} pipelines spill registers");
    println!("No pipeline spills. These are a compiler's counts, and say nothing of speed.");
    Ok(())
}

fn write_models(folder: &Path) -> Result<()> {
    for (name, format) in REAL_MODELS.into_iter().zip(MODEL_FORMATS) {
        Recipe::real(name).shallow().in_format(format).write(File::create(folder.join(name))?)?;
    }
    Ok(())
}

/// A line for each WGSL file, and then one for each pipeline that spills.
fn report(gpu: &Gpu, pipelines: &[Pipeline], is_verbose: bool) -> String {
    let mut by_file = BTreeMap::<&str, Vec<&Pipeline>>::new();
    pipelines.iter().for_each(|pipeline| by_file.entry(pipeline.file()).or_default().push(pipeline));
    let mut lines = vec![format!("{:<32} pipelines  most registers  spilling", format!("{} ({})", gpu.name, gpu.chip))];
    for (file, pipelines) in by_file {
        let registers = pipelines.iter().map(|pipeline| pipeline.registers).max().unwrap_or(0);
        let spilling = pipelines.iter().filter(|pipeline| pipeline.spills > 0).count();
        lines.push(format!("  {file:<30} {:>9} {registers:>15} {spilling:>9}", pipelines.len()));
    }
    let listed = pipelines.iter().filter(|pipeline| is_verbose || pipeline.spills > 0);
    lines.extend(listed.map(|pipeline| format!("  {}: {pipeline}", gpu.chip)));
    lines.join("\n") + "\n\n"
}
