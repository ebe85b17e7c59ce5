//! `cargo xtask shader`: prints a composed kernel. It needs no GPU.

use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};
use clap::ValueEnum;
use lutquant::catalogue::{self, DeviceClass, Entry};
use lutquant::{Descriptor, Format, Kernel};

use crate::bench::matmul::parse_shape;
use crate::bench::results::Precision;

#[derive(clap::Args)]
pub struct Arguments {
    /// The format of the matmul's weights
    #[arg(default_value = "IQ4_NL")]
    format: Format,
    #[arg(long, value_name = "MxK", default_value = "4096x14336", value_parser = parse_shape)]
    shape: [usize; 2],
    /// The number of columns
    #[arg(short, default_value_t = 1)]
    n: u32,
    #[arg(long, default_value = "fast")]
    precision: Precision,
    /// The class of device that chooses the kernel
    #[arg(long, default_value = "discrete")]
    device: Device,
    /// A kernel as `--list` and the benchmark print it, in place of the device's choice
    #[arg(long, value_parser = parse_kernel)]
    kernel: Option<Kernel>,
    /// List the catalogue, which has shaders of every op
    #[arg(long)]
    list: bool,
    /// Print the shader with this number in the list
    #[arg(long, value_name = "NUMBER", conflicts_with = "list")]
    entry: Option<usize>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Device {
    /// WebGPU's default limits, and nothing optional
    Bare,
    /// Subgroups and packed dots
    Browser,
    /// Subgroups, and emulated packed dots
    Metal,
    /// A large GPU with 16×16 matrices
    Discrete,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let text = if arguments.list {
        let line = |(number, entry): (usize, &Entry)| {
            format!("{number:>4}  {:<8}  {}\n", format!("{:?}", entry.device).to_lowercase(), entry.name)
        };
        catalogue::entries().iter().enumerate().map(line).collect()
    } else {
        let entry = choose(arguments)?;
        format!("// {}\n{}", entry.name, entry.source())
    };
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

fn choose(arguments: &Arguments) -> Result<Entry> {
    if let Some(number) = arguments.entry {
        let entries = catalogue::entries();
        return entries.get(number).cloned().with_context(|| format!("no entry {number} among {}", entries.len()));
    }
    let device = match arguments.device {
        Device::Bare => DeviceClass::Bare,
        Device::Browser => DeviceClass::Browser,
        Device::Metal => DeviceClass::Metal,
        Device::Discrete => DeviceClass::Discrete,
    };
    let weights = Descriptor::new(arguments.format, &arguments.shape)?;
    Ok(catalogue::matmul(&weights, arguments.n, arguments.precision.of_library(), device, arguments.kernel)?)
}

fn parse_kernel(text: &str) -> Result<Kernel> {
    Kernel::parse(text).context("a kernel is a name and its geometry, as `--list` shows")
}
