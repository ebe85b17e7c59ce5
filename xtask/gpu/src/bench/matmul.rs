//! The rows of the matmul: which chains are run, in which settings.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use lutquant::Format;

use super::chain::{Chain, Setting, USUAL_SHAPE};
use super::other_peers::{Peer, Times};
use super::results::{Limits, Op, Precision, Row};
use super::{Arguments, Bench, PEER_BOUND, check, floor, timing};

const OTHER_SHAPES: [[usize; 2]; 7] =
    [[576, 1536], [1024, 4096], [2048, 2048], [2880, 2880], [11008, 4096], [8192, 28672], [128256, 4096]];

const OTHER_FORMATS: [Format; 7] =
    [Format::Q4K, Format::Q6K, Format::Q8_0, Format::Q1_0, Format::Q2_0, Format::Tq1_0, Format::Tq2_0];

pub fn run(bench: &mut Bench<'_>) -> Result<()> {
    let formats = bench.formats(|format| format.has_table() || OTHER_FORMATS.contains(&format));
    for shape in shapes(bench)? {
        for &format in &formats {
            if Chain::is_possible(format, shape) {
                if bench.arguments.check_only {
                    check_chain(bench, &Chain::new(format, shape, 1))?;
                } else {
                    run_chain(bench, &Chain::new(format, shape, bench.sized(12, 1)))?;
                }
            }
        }
    }
    Ok(())
}

fn shapes(bench: &Bench<'_>) -> Result<Vec<[usize; 2]>> {
    let usual = bench.sized(USUAL_SHAPE, [512, 256]);
    let parse = |text: &String| match text.as_str() {
        "all" => Ok([&[usual][..], &OTHER_SHAPES].concat()),
        _ => Ok(vec![parse_shape(text)?]),
    };
    let asked = bench.arguments.shape.iter().map(parse).collect::<Result<Vec<_>>>()?.concat();
    Ok(if asked.is_empty() { vec![usual] } else { asked })
}

pub fn parse_shape(text: &str) -> Result<[usize; 2]> {
    let parsed = text.split_once('x').and_then(|(m, k)| Some([m.parse().ok()?, k.parse().ok()?]));
    parsed.filter(|shape| !shape.contains(&0)).with_context(|| format!("{text:?} is not a shape such as 14336x4096"))
}

fn run_chain(bench: &mut Bench<'_>, chain: &Chain) -> Result<()> {
    let mut peers = BTreeMap::new();
    for (limits, gpu) in bench.devices.clone() {
        let settings = settings(bench, chain, limits);
        if settings.is_empty() {
            continue;
        }
        let [plain, cuda] = on_other_peers(bench, chain, limits, &settings)?;
        bench.results.cuda_peer = cuda.version.or(bench.results.cuda_peer.take());
        let weights = chain.upload(&gpu)?;
        let has_floor = is_usual(chain) && settings.iter().any(|setting| setting.n == 1);
        let floor_us = has_floor.then(|| floor::time(&gpu, &chain.matrices, steps(bench, chain, 1))).transpose()?;
        for setting in settings {
            let Setting { n, precision, .. } = setting;
            let (ours, steps) = (chain.bind_checked(&gpu, &weights, setting)?, steps(bench, chain, n));
            let time = ours.time(&gpu, steps)?;
            let mut row = Row::new(Op::Matmul, chain.format, n, time.wall_us);
            if let Some(peer) = bench.peer.as_ref().filter(|peer| chain.suits(peer)) {
                let (peer_us, first) = match peers.entry(n) {
                    Entry::Occupied(entry) => entry.into_mut(),
                    Entry::Vacant(entry) => {
                        let (mut graph, first) = chain.on_peer(peer, setting, steps)?;
                        entry.insert((timing::median_us(steps, || graph.run())?, first))
                    }
                };
                check("our matmul, against the peer's,", &ours.first, first, PEER_BOUND)?;
                row.peer_us = Some(*peer_us);
            }
            if bench.arguments.const_tables && has_const_table(chain, limits, setting) {
                let constant = chain.bind_checked(&gpu, &weights, Setting { const_table: true, ..setting })?;
                row.details.insert("const_table_us".into(), constant.time(&gpu, steps.min(24))?.wall_us.round());
            }
            let (shape, floor_us) =
                (Some(chain.shape).filter(|&shape| shape != USUAL_SHAPE), floor_us.filter(|_| n <= 8));
            bench.report(Row {
                precision,
                limits,
                shape,
                gpu_us: time.gpu_us,
                peer_plain_us: plain.us.get(&n).copied(),
                peer_cuda_us: cuda.us.get(&n).copied(),
                floor_us,
                kernel: Some(ours.kernels),
                ..row
            })?;
        }
    }
    Ok(())
}

fn check_chain(bench: &Bench<'_>, chain: &Chain) -> Result<()> {
    for (limits, gpu) in &bench.devices {
        let settings = settings(bench, chain, *limits);
        let weights = if settings.is_empty() { continue } else { chain.upload(gpu)? };
        on_other_peers(bench, chain, *limits, &settings)?;
        for setting in settings {
            let ours = chain.bind_checked(gpu, &weights, setting)?;
            if let Some(peer) = bench.peer.as_ref().filter(|peer| chain.suits(peer)) {
                check("our matmul, against the peer's,", &ours.first, &chain.on_peer(peer, setting, 2)?.1, PEER_BOUND)?;
            }
            if bench.arguments.const_tables && has_const_table(chain, *limits, setting) {
                chain.bind_checked(gpu, &weights, Setting { const_table: true, ..setting })?;
            }
        }
    }
    println!("{} {}x{} is right", chain.format, chain.shape[0], chain.shape[1]);
    Ok(())
}

/// The times of the plain peer, which stands beside WebGPU's limits, and of CUDA, which stands beside the adapter's.
fn on_other_peers(bench: &Bench<'_>, chain: &Chain, limits: Limits, settings: &[Setting]) -> Result<[Times; 2]> {
    let counts: BTreeSet<usize> = settings.iter().map(|setting| setting.n).collect();
    let run = |n: usize| [n, if bench.arguments.check_only { 2 } else { steps(bench, chain, n) }];
    let runs: Vec<[usize; 2]> = counts.into_iter().map(run).collect();
    let time = |peer: Peer, folder: &Option<PathBuf>, its_limits: Limits| match folder {
        Some(folder) if limits == its_limits => peer.time(folder, chain, &runs),
        _ => Ok(Times::default()),
    };
    let Arguments { peer, cuda_peer, .. } = bench.arguments;
    Ok([time(Peer::Plain, peer, Limits::Webgpu)?, time(Peer::Cuda, cuda_peer, Limits::Adapter)?])
}

fn is_usual(chain: &Chain) -> bool {
    !OTHER_SHAPES.contains(&chain.shape)
}

fn has_const_table(chain: &Chain, limits: Limits, setting: Setting) -> bool {
    is_usual(chain)
        && chain.format.has_table()
        && (limits, setting.precision, setting.n) == (Limits::Adapter, Precision::Fast, 1)
}

/// The usual shape gets every setting, and other shapes those that a model spends its time in.
fn settings(bench: &Bench<'_>, chain: &Chain, limits: Limits) -> Vec<Setting> {
    let is_usual = is_usual(chain);
    let prefill = bench.sized(512, 40);
    let every = [1, 2, 3, 4, 5, 6, 7, 8, 16, 32, 64, 128, 256, 512];
    let is_main = is_usual && chain.format.has_table();
    let mut settings = Vec::new();
    for precision in [Precision::Fast, Precision::Exact].into_iter().filter(|&precision| bench.wants(precision)) {
        let usual = match (limits, precision) {
            (Limits::Adapter, Precision::Fast) if is_main && !bench.is_software => every.to_vec(),
            (Limits::Adapter, Precision::Fast) if !is_usual => vec![1, prefill],
            (Limits::Adapter, _) | (_, Precision::Fast) if is_main && !bench.is_software => {
                vec![1, 8, 16, 32, 64, 128, 512]
            }
            (Limits::Adapter, _) | (_, Precision::Fast) if is_usual => vec![1, 8, prefill],
            _ => continue,
        };
        settings.extend(bench.counts(&usual).into_iter().map(|n| Setting::new(n, precision)));
    }
    settings
}

/// Matrices many times the usual size get fewer matmuls.
fn steps(bench: &Bench<'_>, chain: &Chain, n: usize) -> usize {
    bench.sized(if n <= 8 { 480 } else { 48 } / chain.oversize(), 4)
}
