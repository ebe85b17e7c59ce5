//! `lutquant inspect`: what a model's header says.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanBytes;
use lutquant::files::{Escaped, Model, Value};
use serde::Serialize;

use crate::options::Options;
use crate::print;

#[derive(clap::Args)]
pub struct Arguments {
    /// A GGUF or safetensors model
    model: PathBuf,
}

#[derive(Serialize)]
struct Report<'a> {
    architecture: Option<&'a str>,
    tensors: Vec<Entry<'a>>,
    formats: BTreeMap<String, Total>,
    total: Total,
}

#[derive(Serialize)]
struct Entry<'a> {
    name: &'a str,
    format: String,
    shape: &'a [u64],
    bytes: u64,
    /// Why the tensor cannot be run.
    unsupported: Option<String>,
}

#[derive(Default, Serialize)]
struct Total {
    tensors: usize,
    weights: u64,
    bytes: u64,
}

pub fn run(arguments: &Arguments, options: &Options) -> Result<()> {
    let model = Model::open(&arguments.model)?;
    let architecture = model.metadata("general.architecture").and_then(Value::as_str);
    let mut report = Report { architecture, tensors: Vec::new(), formats: BTreeMap::new(), total: Total::default() };
    for info in model.tensors() {
        let (name, format, bytes) = (info.name(), info.element_type().to_string(), info.size_in_bytes());
        for total in [report.formats.entry(format.clone()).or_default(), &mut report.total] {
            total.tensors += 1;
            total.weights = total.weights.saturating_add(info.row_count() * info.row_length());
            total.bytes = total.bytes.saturating_add(bytes);
        }
        let unsupported = super::runnable(&model, name).err();
        report.tensors.push(Entry { name, format, shape: info.shape(), bytes, unsupported });
    }
    if options.json { print::json(&report) } else { report.print() }
}

impl Report<'_> {
    fn print(&self) -> Result<()> {
        let names = print::width("tensor", self.tensors.iter().map(|entry| entry.name));
        let formats = print::width("format", self.formats.keys());
        let shapes = print::width("shape", self.tensors.iter().map(|entry| print::shape(entry.shape)));
        print::line(format!("{:names$}  {:formats$}  {:>shapes$}  {:>11}", "tensor", "format", "shape", "size"))?;
        for Entry { name, format, shape, bytes, unsupported } in &self.tensors {
            let (name, shape, size) = (Escaped(name), print::shape(shape), HumanBytes(*bytes).to_string());
            let note = unsupported.as_ref().map_or(String::new(), |reason| format!("  cannot run: {reason}"));
            print::line(format!("{name:names$}  {format:formats$}  {shape:>shapes$}  {size:>11}{note}"))?;
        }

        print::line("")?;
        print::line(format!("{:formats$}  tensors  {:>11}  bits a weight", "format", "size"))?;
        let totals = self.formats.iter().map(|(format, total)| (format.as_str(), total));
        for (format, Total { tensors, weights, bytes }) in totals.chain([("all", &self.total)]) {
            let (size, bits) = (HumanBytes(*bytes).to_string(), 8.0 * *bytes as f64 / *weights.max(&1) as f64);
            print::line(format!("{format:formats$}  {tensors:>7}  {size:>11}  {bits:>13.2}"))?;
        }

        print::line("")?;
        if let Some(architecture) = self.architecture {
            print::line(format!("Architecture: {architecture}"))?;
        }
        match self.tensors.iter().filter(|entry| entry.unsupported.is_some()).count() {
            0 => print::line("Every tensor can be run."),
            count => print::line(format!("{} cannot be run.", print::tensors(count))),
        }
    }
}
