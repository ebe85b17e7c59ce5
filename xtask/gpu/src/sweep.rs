//! `cargo xtask sweep`: times many kernels on one matmul each, to find what the defaults should be.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use lutquant::synthetic::{Random, scale_for_rms};
use lutquant::{Call, Context, Format, Kernel, Matrix, Weights, reference};
use pollster::block_on;

use crate::bench::chain::sampled_columns;
use crate::bench::matmul::parse_shape;
use crate::bench::results::{Limits, Precision};
use crate::bench::{check, clocks, open_device, timing};

/// Rotating through this much keeps weights out of any cache.
const ROTATED_BYTES: usize = 200 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// A file of lines `FORMAT MxK N KERNEL...`, with kernels as the benchmark prints them.
    /// Those that do not fit the device are left out
    plan: PathBuf,
    #[arg(long, default_value = "adapter")]
    limits: Limits,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    crate::rerun::optimised()?;
    crate::rerun::with_adapter()?;
    let gpu = open_device(arguments.limits)?;
    clocks::calibrate(&gpu)?;
    let plan = std::fs::read_to_string(&arguments.plan)
        .with_context(|| format!("cannot read {}", arguments.plan.display()))?;
    for line in plan.lines().filter(|line| !line.trim().is_empty()) {
        let [format, shape, n, ref kernels @ ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            bail!("{line:?} is not `FORMAT MxK N KERNEL...`");
        };
        let parse = |text: &&str| Kernel::parse(text).with_context(|| format!("{text:?} is not a kernel"));
        sweep(
            &gpu,
            format.parse()?,
            parse_shape(shape)?,
            n.parse()?,
            &kernels.iter().map(parse).collect::<Result<Vec<_>>>()?,
        )?;
    }
    Ok(())
}

fn sweep(gpu: &Context, format: Format, [m, k]: [usize; 2], n: usize, kernels: &[Kernel]) -> Result<()> {
    let bytes = Random(1).blocks(format, m * k, scale_for_rms(format, 0.02));
    let matrix = Matrix::new(format, &[m, k], &bytes)?;
    let copies = if n > 64 { 2 } else { ROTATED_BYTES.div_ceil(bytes.len()).min(16) };
    let weights = (0..copies).map(|_| block_on(gpu.upload(&matrix))).collect::<Result<Vec<_>, _>>()?;
    let x = Random(2).values(n * k);
    let checked_x = sampled_columns(&x, k);
    let expected = reference::matmul(&matrix, &checked_x, checked_x.len() / k)?;
    let (x, y) = (block_on(gpu.create_buffer(&x))?, block_on(gpu.create_zeroed_buffer(4 * (n * m) as u64))?);
    let prepare = |weights: &Weights, kernel: Kernel| gpu.matmul(weights).max_columns(n).kernel(kernel).prepare();

    // This compiles them all in parallel. Any failure shows again below.
    drop(block_on(lutquant::prepare_all(kernels.iter().map(|&kernel| prepare(&weights[0], kernel)))));
    for &kernel in kernels {
        let bind = |weights: &Weights| block_on(prepare(weights, kernel))?.bind(&x, &y, n);
        let calls = match weights.iter().map(bind).collect::<Result<Vec<Call>, _>>() {
            Err(lutquant::Error::Unsupported { .. }) => continue,
            calls => calls?,
        };
        let mut encoder = gpu.device().create_command_encoder(&Default::default());
        encoder.clear_buffer(&y, 0, None);
        gpu.queue().submit([encoder.finish()]);
        let steps = if n > 64 { 4 } else { 48 };
        let us = timing::gpu_time(gpu, steps, 3, |pass, step| calls[step % copies].record(pass))?
            .context("no timestamps")?;
        let result = sampled_columns(&block_on(gpu.read(&y))?, m);
        let verdict = check("the result", &result, &expected, Precision::Fast.bound())
            .map_or_else(|error| error.to_string(), |()| "ok".into());
        println!("{format} {m}x{k} {n} {kernel} {us:.2} {verdict}");
    }
    Ok(())
}
