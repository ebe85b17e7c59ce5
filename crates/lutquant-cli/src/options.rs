//! The flags that every subcommand accepts, and the device that they ask for.

use anyhow::Result;
use lutquant::{Context, DeviceRequest, wgpu};

#[derive(clap::Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Options {
    /// How much a matmul may round
    #[arg(long, global = true, value_enum, default_value = "fast")]
    pub precision: Precision,
    /// What to ask of the GPU
    #[arg(long, global = true, value_enum, default_value = "adapter")]
    pub limits: Limits,
    /// Print one JSON object in place of text
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// Activations may be rounded to int8 or f16
    Fast,
    /// Everything stays f32
    Exact,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Limits {
    /// All that the adapter offers
    Adapter,
    /// WebGPU's default limits and no optional feature
    Webgpu,
}

impl Options {
    pub fn precision(&self) -> lutquant::Precision {
        match self.precision {
            Precision::Fast => lutquant::Precision::Fast,
            Precision::Exact => lutquant::Precision::Exact,
        }
    }

    /// A context on the fastest adapter.
    pub async fn open_gpu(&self) -> Result<Context> {
        Ok(self.device_request().open().await?)
    }

    pub fn device_request(&self) -> DeviceRequest {
        // SAFETY: the only experimental feature that gets requested is cooperative matrices, and lutquant uses them
        // only in a shape that the adapter lists.
        let experimental = unsafe { wgpu::ExperimentalFeatures::enabled() };
        DeviceRequest::new().webgpu_limits(self.limits == Limits::Webgpu).experimental_features(experimental)
    }
}
