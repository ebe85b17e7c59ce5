//! One Gated DeltaNet of Qwen3.5-9B's sizes, repeated. The peer writes its final state elsewhere, and is not timed for
//! copying it back.

use anyhow::Result;

use super::results::{Op, Row};
use super::{Bench, check, timing};
use crate::layers::delta_net::Layer;

pub fn run(bench: &mut Bench<'_>) -> Result<()> {
    for tokens in bench.counts(bench.sized(&[1, 8, 512], &[1, 20])).into_iter().filter(|&tokens| tokens > 0) {
        let layer = Layer::random(bench.sized([16, 32, 128], [1, 2, 32]), tokens, 1);
        let (expected, steps) = (layer.on_cpu()?, bench.sized(if tokens <= 8 { 480 } else { 48 }, 2));
        let mut peer_us = None;
        if let Some(peer) = &bench.peer {
            let mut builder = peer.graph();
            let output = layer.in_graph(&mut builder)?;
            let mut graph = builder.build_repeated(&[output], steps)?;
            peer_us = Some(timing::median_us(steps, || graph.run())?);
            check("the peer's Gated DeltaNet", &graph.read_f32(output)?, &expected, 1e-7)?;
        }
        for (limits, gpu) in bench.devices.clone() {
            let ours = layer.bind(&gpu)?;
            check("our Gated DeltaNet", &ours.run(&gpu)?, &expected, 1e-9)?;
            let time = timing::time(&gpu, steps, |pass, _| ours.call.record(pass))?;
            let (row, kernel) =
                (Row::new(Op::DeltaNet, "f32", tokens, time.wall_us), ours.op.kernel(tokens).to_string());
            bench.report(Row { limits, gpu_us: time.gpu_us, peer_us, kernel: Some(kernel), ..row })?;
        }
    }
    Ok(())
}
