//! The chain at one column, with an RMS norm before each matmul that reads 4096 numbers. A row's time is that of a pair
//! of matmuls, of which the first has the norm, and `added_us` is what that takes more than a pair without it, by GPU
//! timestamps.

use anyhow::Result;
use lutquant::Format;

use super::chain::{Chain, Setting, USUAL_SHAPE};
use super::results::{Op, Precision, Row};
use super::{Bench, PEER_BOUND, check, timing};

/// The difference is small, so the two chains take turns.
const TURNS: usize = 5;

pub fn run(bench: &mut Bench<'_>) -> Result<()> {
    let ((limits, gpu), steps) = (bench.device(), bench.sized(480, 4));
    for format in bench.formats(Format::has_table) {
        let chain = Chain::new(format, bench.sized(USUAL_SHAPE, [512, 256]), bench.sized(12, 1));
        let (weights, plain) = (chain.upload(&gpu)?, Setting::new(1, Precision::Fast));
        let setting = Setting { has_norm: true, ..plain };
        let (normed, plain) =
            (chain.bind_checked(&gpu, &weights, setting)?, chain.bind_checked(&gpu, &weights, plain)?);
        let (mut times, mut added) = (Vec::new(), Vec::new());
        for _ in 0..TURNS {
            let (with, without) = (normed.time(&gpu, steps)?, plain.time(&gpu, steps)?);
            times.push(2.0 * with.wall_us);
            added.push(2.0 * (with.gpu_us.unwrap_or(with.wall_us) - without.gpu_us.unwrap_or(without.wall_us)));
        }
        let mut row = Row::new(Op::FusedNorm, format, 1, timing::median(times));
        row.details.insert("added_us".into(), (timing::median(added) * 100.0).round() / 100.0);
        if let Some(peer) = &bench.peer {
            let (mut graph, first) = chain.on_peer(peer, setting, steps)?;
            check("our matmul with a norm, against the peer's,", &normed.first, &first, PEER_BOUND)?;
            row.peer_us = Some(2.0 * timing::median_us(steps, || graph.run())?);
        }
        bench.report(Row { limits, kernel: Some(normed.kernels), ..row })?;
    }
    Ok(())
}
