//! `cargo xtask agree`: runs each op here and on ggml's CPU back end, on the same inputs.

mod layers;
mod matmul;
mod rows;
mod ssm;

use std::fmt::Display;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use lutquant::{Context, Format};

use crate::bench::open_device;
use crate::bench::results::Limits;
use crate::ggml::{Backend, Ggml, GraphBuilder, Tensor};

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder with llama.cpp's libraries
    #[arg(long, value_name = "DIR")]
    peer: PathBuf,
    /// Only these ops
    #[arg(long, value_delimiter = ',', value_parser = OPS.iter().map(|op| op.0).collect::<Vec<_>>())]
    op: Vec<String>,
    #[arg(long, default_value = "adapter")]
    limits: Limits,
}

type Cases = fn(&mut Comparison) -> Result<()>;

const OPS: &[(&str, Cases)] = &[
    ("matmul", matmul::formats),
    ("batches", matmul::batches),
    ("experts", matmul::experts),
    ("fusion", matmul::fusion),
    ("ssm_scan", ssm::scans),
    ("mamba2", ssm::fused_scans),
    ("ssm_conv", ssm::convolutions),
    ("delta_net", layers::delta_nets),
    ("rms_norm", layers::norms),
    ("router", layers::routers),
    ("expert_layer", layers::expert_layers),
    ("dequantize", rows::dequantize),
    ("get_rows", rows::get_rows),
    ("e2m1", rows::e2m1),
];

pub fn run(arguments: &Arguments) -> Result<()> {
    crate::rerun::with_adapter()?;
    let ggml = Ggml::load(&arguments.peer)?;
    let mut comparison = Comparison { gpu: open_device(arguments.limits)?, cpu: ggml.cpu()?, cases: 0, failures: 0 };
    println!("{} against the CPU back end of {}", comparison.gpu.device().adapter_info().name, ggml.version());
    for (_, cases) in OPS.iter().filter(|op| arguments.op.is_empty() || arguments.op.iter().any(|name| name == op.0)) {
        cases(&mut comparison)?;
    }
    let Comparison { cases, failures, .. } = comparison;
    ensure!(failures == 0, "{failures} of {cases} cases disagree with ggml");
    println!("All {cases} cases agree.");
    Ok(())
}

pub struct Comparison {
    pub gpu: Context,
    cpu: Backend,
    cases: usize,
    failures: usize,
}

impl Comparison {
    /// The formats that this ggml has. It says which it lacks.
    pub fn formats(&self) -> Vec<Format> {
        let (known, unknown): (Vec<Format>, _) =
            Format::ALL.iter().partition(|format| self.cpu.graph().has_type(format.ggml_id()));
        unknown.iter().for_each(|format| println!("{format} is left out: this ggml does not have it"));
        known
    }

    /// What ggml computes for the tensor that `build` returns.
    pub fn ggml<'data>(&self, build: impl FnOnce(&mut GraphBuilder<'_, 'data>) -> Result<Tensor>) -> Result<Vec<f32>> {
        let mut builder = self.cpu.graph();
        let output = build(&mut builder)?;
        let mut graph = builder.build(&[output])?;
        graph.run()?;
        graph.read_f32(output)
    }

    /// Prints a case's line. `bound` is on the normalised mean squared error.
    pub fn report(&mut self, case: impl Display, ours: &[f32], theirs: &[f32], bound: f64) {
        let nmse = lutquant::reference::nmse(ours, theirs);
        let agrees = nmse <= bound;
        self.cases += 1;
        self.failures += usize::from(!agrees);
        let verdict = if agrees { "agrees" } else { "DISAGREES" };
        println!("{:<64} NMSE {nmse:<8.1e} at most {bound:<5.0e} {verdict}", case.to_string());
    }
}
