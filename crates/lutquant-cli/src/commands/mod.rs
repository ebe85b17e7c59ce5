//! The subcommands, one to a file.

mod check;
mod dequantize;
mod devices;
mod inspect;
mod matmul;
mod ssm_scan;
mod tune;

use anyhow::Result;
use lutquant::files::{Model, Tensor};
use lutquant::{AsMatrix, Error};

use crate::options::Options;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run every weight tensor on the GPU against the CPU reference
    Check(check::Arguments),
    /// List a model's tensors, formats and sizes, and what cannot be run
    Inspect(inspect::Arguments),
    /// List the adapters, and the kernels that each would use
    Devices,
    /// Decode a tensor, or some of its rows, to float32
    Dequantize(dequantize::Arguments),
    /// Multiply an array by a tensor
    Matmul(matmul::Arguments),
    /// Find the fastest kernels for a model's shapes on this GPU
    Tune(tune::Arguments),
    /// Run Mamba's selective scan on the arrays of a safetensors file
    SsmScan(ssm_scan::Arguments),
}

impl Command {
    pub async fn run(&self, options: &Options) -> Result<()> {
        match self {
            Self::Check(arguments) => check::run(arguments, options).await,
            Self::Inspect(arguments) => inspect::run(arguments, options),
            Self::Devices => devices::run(options).await,
            Self::Dequantize(arguments) => dequantize::run(arguments, options).await,
            Self::Tune(arguments) => tune::run(arguments, options).await,
            Self::Matmul(arguments) => matmul::run(arguments, options).await,
            Self::SsmScan(arguments) => ssm_scan::run(arguments, options).await,
        }
    }
}

/// The tensor, or why it cannot be run, for a list that gives its name already.
fn runnable<'a>(model: &'a Model, name: &str) -> Result<Tensor<'a>, String> {
    let tensor = model.tensor(name).map_err(|error| error.kind().to_string())?;
    match tensor.as_matrix().map(drop) {
        Ok(()) => Ok(tensor),
        Err(Error::Tensor { cause, .. }) => Err(cause.to_string()),
        Err(other) => Err(other.to_string()),
    }
}
