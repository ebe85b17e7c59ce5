//! The peer without its matrix cores, which is the fair one for a device at WebGPU's limits. ggml reads that setting
//! once, so this takes a process of its own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use lutquant::Format;
use xtask::process;

use super::chain::{Chain, Setting};
use super::results::Precision;
use super::{PEER_BOUND, timing};
use crate::ggml::Ggml;

pub const TASK: &str = "plain-peer";

#[derive(clap::Args)]
pub struct Arguments {
    peer: PathBuf,
    format: Format,
    m: usize,
    k: usize,
    pairs: usize,
    /// Each number of columns, followed by the matmuls to time with it.
    runs: Vec<usize>,
}

/// The microseconds of a matmul, for each number of columns in `runs`. Those come with their numbers of matmuls.
pub fn time(peer: &Path, chain: &Chain, runs: &[[usize; 2]]) -> Result<BTreeMap<usize, f64>> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(TASK).arg(peer).arg(chain.format.name());
    command.args(chain.shape.iter().chain([&chain.pairs]).chain(runs.as_flattened()).map(usize::to_string));
    let printed = process::read(command.env("GGML_VK_DISABLE_COOPMAT", "1").env("GGML_VK_DISABLE_COOPMAT2", "1"))?;
    serde_json::from_str(printed.lines().last().unwrap_or_default()).context("the plain peer printed no times")
}

pub fn run(&Arguments { ref peer, format, m, k, pairs, ref runs }: &Arguments) -> Result<()> {
    let (peer, chain) = (Ggml::load(peer)?.vulkan()?, Chain::new(format, [m, k], pairs));
    let mut times = BTreeMap::new();
    for &[n, steps] in runs.as_chunks::<2>().0 {
        let (mut graph, first) = chain.on_peer(&peer, Setting::new(n, Precision::Fast), steps)?;
        chain.check_first("the plain peer's matmul", &first, PEER_BOUND)?;
        times.insert(n, timing::median_us(steps, || graph.run())?);
    }
    println!("{}", serde_json::to_string(&times)?);
    Ok(())
}
