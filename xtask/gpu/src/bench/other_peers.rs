//! The peers that each take a process of their own. ggml reads its settings once, and two builds of it share the names
//! of their libraries.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use clap::ValueEnum;
use lutquant::Format;
use serde::{Deserialize, Serialize};
use xtask::process;

use super::chain::{Chain, Setting};
use super::results::{Limits, Precision, name};
use super::{PEER_BOUND, clocks, ensure_same_gpu, open_device, timing};
use crate::ggml::Ggml;

pub const TASK: &str = "other-peer";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Peer {
    /// ggml Vulkan without its matrix cores, which is the fair peer for a device at WebGPU's limits.
    Plain,
    Cuda,
}

#[derive(clap::Args)]
pub struct Arguments {
    peer: Peer,
    folder: PathBuf,
    format: Format,
    m: usize,
    k: usize,
    pairs: usize,
    /// Each number of columns, followed by the matmuls to time with it.
    runs: Vec<usize>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Times {
    pub version: Option<String>,
    /// The microseconds of a matmul, by number of columns. There are none for a format that the peer lacks.
    pub us: BTreeMap<usize, f64>,
}

impl Peer {
    /// Times the chain for each number of columns in `runs`. Those come with their numbers of matmuls.
    pub fn time(self, folder: &Path, chain: &Chain, runs: &[[usize; 2]]) -> Result<Times> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args([TASK, &name(&self)]).arg(folder).arg(chain.format.name());
        command.args(chain.shape.iter().chain([&chain.pairs]).chain(runs.as_flattened()).map(usize::to_string));
        if self == Self::Plain {
            command.env("GGML_VK_DISABLE_COOPMAT", "1").env("GGML_VK_DISABLE_COOPMAT2", "1");
        }
        let printed = process::read(&mut command)?;
        serde_json::from_str(printed.lines().last().unwrap_or_default())
            .with_context(|| format!("the {} peer printed no times", name(&self)))
    }
}

pub fn run(&Arguments { peer, ref folder, format, m, k, pairs, ref runs }: &Arguments) -> Result<()> {
    let ggml = if peer == Peer::Cuda { Ggml::load_for_matmuls(folder) } else { Ggml::load(folder) }?;
    let backend = if peer == Peer::Cuda { ggml.cuda() } else { ggml.vulkan() }?;
    // The peer is owed the same clock as we get, and only a device of ours can raise it.
    let gpu = open_device(Limits::Webgpu)?;
    ensure_same_gpu(&backend, &gpu)?;
    clocks::calibrate(&gpu)?;

    let (chain, mut us) = (Chain::new(format, [m, k], pairs), BTreeMap::new());
    if chain.suits(&backend) {
        for &[n, steps] in runs.as_chunks::<2>().0 {
            let (mut graph, first) = chain.on_peer(&backend, Setting::new(n, Precision::Fast), steps)?;
            chain.check_first(&format!("the {} peer's matmul", name(&peer)), &first, PEER_BOUND)?;
            us.insert(n, timing::median_us(steps, || graph.run())?);
        }
    }
    println!("{}", serde_json::to_string(&Times { version: Some(ggml.version()), us })?);
    Ok(())
}
