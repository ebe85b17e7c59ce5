//! `lutquant check`: every tensor on the GPU, against the CPU reference.

mod measure;

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use lutquant::files::{Escaped, Model, TensorInfo};
use lutquant::{Context, Error};
use serde::Serialize;

use self::measure::Measured;
use crate::options::Options;
use crate::print;

/// The crate's README says where these weights come from.
const SAMPLE: &[u8] = include_bytes!("../../../sample/weights.gguf");

#[derive(clap::Args)]
pub struct Arguments {
    /// A GGUF or safetensors model [default: a built-in sample of real weights in every format]
    model: Option<PathBuf>,
}

#[derive(Serialize)]
struct Entry<'a> {
    name: &'a str,
    format: String,
    shape: &'a [u64],
    status: Status,
    /// Why the tensor failed, or cannot be run.
    reason: Option<String>,
    #[serde(flatten)]
    measured: Measured,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Passed,
    Failed,
    Unsupported,
}

pub async fn run(arguments: &Arguments, options: &Options) -> Result<()> {
    let model = arguments.model.as_ref().map_or_else(|| Model::from_bytes(SAMPLE), Model::open)?;
    ensure!(model.tensors().len() > 0, "the model has no tensors");
    let gpu = options.open_gpu().await?;
    let (adapter, bound) = (gpu.device().adapter_info(), options.precision().error_bound());
    let table = Table::of(&model);
    if !options.json {
        print::line(format!(
            "On {} ({:?}). Each output must be right to within its rounding.",
            adapter.name, adapter.backend
        ))?;
        table.print_line(["tensor", "format", "shape", "error", "mat-vec µs", "GB/s", "result"])?;
    }

    let progress = progress_bar(&model)?;
    progress.set_message("compiling kernels");
    measure::compile_ahead(&gpu, &model, options).await;
    progress.reset_eta();
    let mut entries = Vec::new();
    for info in model.tensors() {
        progress.set_message(Escaped(info.name()).to_string());
        let entry = Entry::check(&gpu, &model, info, options).await?;
        if !options.json {
            progress.suspend(|| table.print(&entry))?;
        }
        progress.inc(info.size_in_bytes());
        entries.push(entry);
    }
    drop(progress);

    let count = |status| entries.iter().filter(|entry| entry.status == status).count();
    let [passed, failed, unsupported] = [Status::Passed, Status::Failed, Status::Unsupported].map(count);
    if options.json {
        print::json(&serde_json::json!({
            "adapter": adapter.name, "precision": options.precision, "limits": options.limits, "bound": bound,
            "tensors": entries, "passed": passed, "failed": failed, "unsupported": unsupported,
        }))?;
    } else {
        print::line(format!("{} passed, {failed} failed, {unsupported} cannot be run.", print::tensors(passed)))?;
    }
    let first = |status| {
        let entry = entries.iter().find(|entry| entry.status == status)?;
        Some(format!("the first is {}: {}", entry.name, entry.reason.as_ref()?))
    };
    // A vector that decodes, such as a norm's, shows nothing about the kernels that a model would spend its time in.
    let has_multiplied = entries.iter().any(|entry| entry.measured.error.is_some());
    match (first(Status::Failed), first(Status::Unsupported)) {
        (Some(first), _) => bail!("{} failed; {first}", print::tensors(failed)),
        _ if has_multiplied => Ok(()),
        (_, Some(first)) if passed == 0 => bail!("no tensor can be run; {first}"),
        (_, Some(first)) => bail!("no matrix can be run, so no matmul was checked; {first}"),
        _ => bail!("the model has no matrix to run, so no matmul was checked"),
    }
}

impl<'a> Entry<'a> {
    /// Only a lost device ends the whole check.
    async fn check(gpu: &Context, model: &Model, info: &'a TensorInfo, options: &Options) -> Result<Self> {
        let mut measured = Measured::default();
        let (status, reason) = match super::runnable(model, info.name()) {
            Err(reason) => (Status::Unsupported, Some(reason)),
            Ok(tensor) => match measured.check(gpu, &tensor, options).await {
                Ok(()) => (Status::Passed, None),
                Err(error) if matches!(error.downcast_ref(), Some(Error::DeviceLost)) => {
                    return Err(error.context(format!("tensor {}", info.name())));
                }
                Err(error) => (Status::Failed, Some(format!("{error:#}"))),
            },
        };
        let format = info.element_type().to_string();
        Ok(Self { name: info.name(), format, shape: info.shape(), status, reason, measured })
    }
}

/// It is drawn on standard error, and only if that is a terminal.
fn progress_bar(model: &Model) -> Result<ProgressBar> {
    let bytes = model.tensors().fold(0u64, |bytes, info| bytes.saturating_add(info.size_in_bytes()));
    let style = ProgressStyle::with_template("{bar:30} {percent:>3}%  {eta} left  {wide_msg}")?;
    Ok(ProgressBar::new(bytes).with_style(style).with_finish(ProgressFinish::AndClear))
}

/// The widths of the columns, which are known before the first line is printed.
#[derive(Clone, Copy)]
struct Table {
    names: usize,
    formats: usize,
    shapes: usize,
}

impl Table {
    fn of(model: &Model) -> Self {
        Self {
            names: print::width("tensor", model.tensors().map(TensorInfo::name)),
            formats: print::width("format", model.tensors().map(TensorInfo::element_type)),
            shapes: print::width("shape", model.tensors().map(|info| print::shape(info.shape()))),
        }
    }

    fn print(&self, entry: &Entry<'_>) -> Result<()> {
        let Measured { error, us, gb_per_s } = entry.measured;
        let error = error.map_or("-".into(), |error| format!("{error:.1e}"));
        let [us, speed] = [us, gb_per_s].map(|figure| figure.map_or("-".into(), |figure| format!("{figure:.2}")));
        let reason = entry.reason.as_deref().unwrap_or_default();
        let result = match entry.status {
            Status::Passed => "ok".into(),
            Status::Failed => format!("FAILED: {reason}"),
            Status::Unsupported => format!("cannot run: {reason}"),
        };
        self.print_line([entry.name, &entry.format, &print::shape(entry.shape), &error, &us, &speed, &result])
    }

    fn print_line(&self, [name, format, shape, error, us, speed, result]: [&str; 7]) -> Result<()> {
        let (Self { names, formats, shapes }, name) = (*self, Escaped(name));
        print::line(format!(
            "{name:names$}  {format:formats$}  {shape:>shapes$}  {error:>7}  {us:>10}  {speed:>7}  {result}"
        ))
    }
}
