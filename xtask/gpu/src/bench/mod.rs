//! `cargo xtask bench`. docs/performance.md describes the method.

pub mod chain;
pub mod clocks;
mod delta_net;
mod e2m1;
mod expert_layer;
mod experts;
mod floor;
mod frame_loop;
mod fused_norm;
pub mod matmul;
pub mod model;
pub mod model_peer;
pub mod other_peers;
mod plain;
mod read;
pub mod results;
pub mod rows;
mod scan;
pub mod timing;
mod upload;

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use clap::ValueEnum;
use lutquant::{Context, DeviceRequest, Format, wgpu};

use self::results::{Limits, Op, Precision, Results, Row};
use crate::ggml::{Backend, Ggml};

#[derive(clap::Args)]
pub struct Arguments {
    /// Only these ops
    #[arg(long, value_delimiter = ',')]
    op: Vec<Op>,
    /// Only these formats [default: the lookup-table formats, Q4_K, Q6_K, Q8_0 and those below 3 bits without a table]
    #[arg(long, value_delimiter = ',')]
    format: Vec<Format>,
    /// Only these whole models [default: all but 1B]
    #[arg(long, value_delimiter = ',', value_parser = xtask_models::REAL_MODELS)]
    model: Vec<String>,
    /// Only these numbers of columns or tokens
    #[arg(short, long, value_delimiter = ',')]
    n: Vec<usize>,
    /// Only this precision
    #[arg(long)]
    precision: Option<Precision>,
    /// Only these limits
    #[arg(long)]
    limits: Option<Limits>,
    /// The chain's matrices, as MxK, or `all` for the shapes of other models as well
    #[arg(long, value_delimiter = ',')]
    shape: Vec<String>,
    /// Also time each mat-vec with its table as a `const` array
    #[arg(long)]
    const_tables: bool,
    /// The folder of llama.cpp's ggml libraries, whose Vulkan back end is then timed and compared too
    #[arg(long, value_name = "DIR")]
    peer: Option<PathBuf>,
    /// The folder of a CUDA build of llama.cpp, 9222 or later, which is then timed too on matmuls and whole models
    #[arg(long, value_name = "DIR")]
    cuda_peer: Option<PathBuf>,
    /// Where the results go, as JSON. Rows that it already holds for the same adapter stay, unless measured again
    #[arg(short, long, default_value = "target/bench.json")]
    output: PathBuf,
    /// Check the chain's results without timing them. Several such processes fill the driver's shader cache quickly
    #[arg(long)]
    check_only: bool,
    /// Measure nothing, and remake the docs' tables and plots from docs/results/h100.json
    #[arg(long, exclusive = true)]
    report: bool,
    /// The commit to record, for a binary that runs away from its checkout
    #[arg(long)]
    commit: Option<String>,
}

/// What every op's benchmark works with.
pub struct Bench<'a> {
    arguments: &'a Arguments,
    /// A device for each of the limits that were asked for.
    devices: Vec<(Limits, Context)>,
    peer: Option<Backend>,
    /// A software adapter gets small shapes and few repeats. Its times say nothing about a GPU.
    is_software: bool,
    results: Results,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    if arguments.report {
        return crate::report::run();
    }
    crate::rerun::optimised()?;
    crate::rerun::with_adapter()?;
    let limits = Limits::value_variants().iter().filter(|&&limits| arguments.limits.is_none_or(|only| only == limits));
    let devices = limits.map(|&limits| Ok((limits, open_device(limits)?))).collect::<Result<Vec<_>>>()?;
    clocks::calibrate(&devices[0].1)?;
    let adapter = devices[0].1.device().adapter_info();
    let ggml = arguments.peer.as_ref().map(Ggml::load).transpose()?;
    let peer = ggml.as_ref().map(Ggml::vulkan).transpose()?;
    if let Some(peer) = &peer {
        ensure_same_gpu(peer, &devices[0].1)?;
    }
    let results =
        Results::resume(&arguments.output, &adapter, arguments.commit.clone(), ggml.as_ref().map(Ggml::version))?;
    println!("{}, {}\n{}", results.adapter, results.driver, Row::HEADING);
    let mut bench =
        Bench { arguments, devices, peer, is_software: adapter.device_type == wgpu::DeviceType::Cpu, results };
    for &op in Op::value_variants().iter().filter(|&&op| arguments.wants(op)) {
        match op {
            Op::Matmul => matmul::run(&mut bench)?,
            _ if arguments.check_only => {}
            Op::Moe => experts::run(&mut bench)?,
            Op::FusedNorm => fused_norm::run(&mut bench)?,
            Op::ExpertLayer => expert_layer::run(&mut bench)?,
            Op::DeltaNet => delta_net::run(&mut bench)?,
            Op::SsmScan => scan::run(&mut bench)?,
            Op::Dequantize => rows::dequantize(&mut bench)?,
            Op::GetRows => rows::get_rows(&mut bench)?,
            Op::E2m1 => e2m1::run(&mut bench)?,
            // Together, since they share files of gigabytes.
            Op::Tg128 | Op::Pp512 | Op::Tg128D8192 | Op::Pp512D8192 => {}
            Op::FirstToken => {}
            Op::Upload => upload::run(&mut bench)?,
            Op::Read => read::run(&mut bench)?,
            Op::FrameLoop => frame_loop::run(&mut bench)?,
        }
    }
    if !arguments.check_only {
        model::run(&mut bench)?;
    }
    bench.results.print_means();
    Ok(())
}

pub fn open_device(limits: Limits) -> Result<Context> {
    // SAFETY: the token admits cooperative matrices, and lutquant uses only the shapes that the adapter lists.
    let experimental = unsafe { wgpu::ExperimentalFeatures::enabled() };
    let request = DeviceRequest::new()
        .webgpu_limits(limits == Limits::Webgpu)
        .experimental_features(experimental)
        .optional_features(wgpu::Features::TIMESTAMP_QUERY);
    Ok(pollster::block_on(request.open())?)
}

fn ensure_same_gpu(peer: &Backend, gpu: &Context) -> Result<()> {
    let (theirs, ours) = (peer.description(), gpu.device().adapter_info().name);
    ensure!(theirs == ours, "the peer runs on {theirs}, but we run on {ours}");
    Ok(())
}

impl Arguments {
    fn wants(&self, op: Op) -> bool {
        self.op.is_empty() || self.op.contains(&op)
    }
}

impl Bench<'_> {
    /// The formats that were asked for, or else `usual`.
    fn formats(&self, usual: impl Fn(Format) -> bool) -> Vec<Format> {
        let asked = &self.arguments.format;
        if asked.is_empty() {
            Format::ALL.iter().copied().filter(|&format| usual(format)).collect()
        } else {
            asked.clone()
        }
    }

    /// The counts that were asked for, or else `usual`.
    fn counts(&self, usual: &[usize]) -> Vec<usize> {
        if self.arguments.n.is_empty() { usual.to_vec() } else { self.arguments.n.clone() }
    }

    fn wants(&self, precision: Precision) -> bool {
        self.arguments.precision.is_none_or(|only| only == precision)
    }

    /// The first device, which has the adapter's limits unless only WebGPU's were asked for.
    fn device(&self) -> (Limits, Context) {
        self.devices[0].clone()
    }

    /// `full`, or on a software adapter `small`.
    fn sized<T>(&self, full: T, small: T) -> T {
        if self.is_software { small } else { full }
    }

    /// Prints a row and saves all so far, so that a run that is cut short loses nothing.
    fn report(&mut self, row: Row) -> Result<()> {
        println!("{row}");
        self.results.insert(row);
        let path = &self.arguments.output;
        self.results.save(path).with_context(|| format!("cannot write {}", path.display()))
    }
}

/// Fails unless `actual` is within `bound` of `expected`.
pub fn check(what: &str, actual: &[f32], expected: &[f32], bound: f64) -> Result<()> {
    let nmse = lutquant::reference::nmse(actual, expected);
    ensure!(nmse <= bound, "{what} is wrong: its normalised mean squared error is {nmse:.2e}, above {bound:.0e}");
    Ok(())
}

/// ggml's own bound for matmuls. Both it and we may round activations.
const PEER_BOUND: f64 = 5e-4;
