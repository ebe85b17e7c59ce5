//! `lutquant tune`: finds the fastest kernels for a model's shapes, and writes the profile.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use lutquant::files::Model;
use lutquant::{AsMatrix, Tuned};
use serde::Serialize;

use super::runnable;
use crate::options::Options;
use crate::output::Output;
use crate::print;

/// Of each shape, this much is uploaded: enough to outgrow a cache, and little enough for any GPU that runs the model.
const BYTES_PER_SHAPE: u64 = 128 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    model: PathBuf,
    /// Where the profile goes. An app hands its text to `Context::use_profile`
    #[arg(short, long, value_name = "PROFILE")]
    output: Option<PathBuf>,
    /// The numbers of columns, or tokens, to tune for
    #[arg(long, value_delimiter = ',', default_value = "1,512")]
    columns: Vec<usize>,
    /// How many experts a token uses [default: what the model says, or else 4]
    #[arg(long)]
    slots: Option<usize>,
    /// When to stop trying kernels
    #[arg(long, default_value = "30")]
    seconds: u64,
}

#[derive(Serialize)]
struct Line {
    format: &'static str,
    shape: [usize; 2],
    columns: usize,
    default_us: f64,
    speedup: f64,
    default_kernel: String,
    kernel: String,
}

pub async fn run(arguments: &Arguments, options: &Options) -> Result<()> {
    let model = Model::open(&arguments.model)?;
    let output = arguments.output.as_deref().map(|path| Output::create(path, model.paths())).transpose()?;
    let gpu = options.open_gpu().await?;
    let slots = arguments.slots.or_else(|| experts_used(&model)).unwrap_or(4);
    let mut tuner = gpu.tuner().budget(Duration::from_secs(arguments.seconds));
    let mut uploaded = HashMap::new();
    for tensor in model.tensors().filter_map(|info| runnable(&model, info.name()).ok()) {
        let matrix = tensor.as_matrix()?;
        let shape = matrix.descriptor();
        let bytes: &mut u64 = uploaded.entry((shape.format(), shape.shape().to_vec())).or_default();
        if shape.shape().len() < 2 || *bytes >= BYTES_PER_SHAPE {
            continue;
        }
        *bytes += shape.size_in_bytes();
        let (weights, columns, precision) = (gpu.upload(&matrix).await?, &arguments.columns, options.precision());
        tuner = if shape.matrices() > 1 {
            tuner.op(&gpu.experts(&weights, slots).tuned_for(columns).precision(precision))
        } else {
            tuner.op(&gpu.matmul(&weights).tuned_for(columns).precision(precision))
        };
    }
    let profile = tuner.run().await?;
    ensure!(!profile.entries().is_empty(), "{} holds no matrix that can be run", arguments.model.display());
    if let Some(mut output) = output {
        output.write(profile.to_string().as_bytes())?;
        output.finish()?;
    }
    let lines: Vec<Line> = profile.entries().iter().map(Line::of).collect();
    if options.json {
        return print::json(&serde_json::json!({ "profile": profile.to_string(), "choices": lines }));
    }
    print::line("format            shape     n  default µs  speed-up  kernel")?;
    lines.iter().try_for_each(Line::print)
}

fn experts_used(model: &Model) -> Option<usize> {
    let architecture = model.metadata("general.architecture")?.as_str()?;
    model.metadata(&format!("{architecture}.expert_used_count"))?.as_u64()?.try_into().ok().filter(|&slots| slots > 0)
}

impl Line {
    fn of(tuned: &Tuned) -> Self {
        Self {
            format: tuned.format_name(),
            shape: tuned.shape(),
            columns: tuned.columns(),
            default_us: tuned.default_time().as_secs_f64() * 1e6,
            speedup: tuned.speedup(),
            default_kernel: tuned.default_kernel().to_string(),
            kernel: tuned.kernel().to_string(),
        }
    }

    fn print(&self) -> Result<()> {
        let Self { format, columns, default_us, speedup, default_kernel, kernel, .. } = self;
        let note =
            if kernel == default_kernel { "the default".into() } else { format!("in place of {default_kernel}") };
        let shape = print::shape(&self.shape);
        print::line(format!("{format:8} {shape:>14} {columns:5} {default_us:11.1} {speedup:9.2}  {kernel} ({note})"))
    }
}
