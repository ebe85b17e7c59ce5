//! One mixture-of-experts matmul of gpt-oss-20b's shape, repeated.

use anyhow::Result;
use lutquant::synthetic::{Random, scale_for_rms};
use lutquant::{Format, Matrix, reference};
use pollster::block_on;

use super::results::{Op, Precision, Row};
use super::{Bench, PEER_BOUND, check, timing};

const SLOTS: usize = 4;

pub fn run(bench: &mut Bench<'_>) -> Result<()> {
    let (limits, gpu) = bench.device();
    let [experts, m, k]: [usize; 3] = bench.sized([32, 2880, 2880], [8, 96, 256]);
    let formats = bench.formats(|format| format == Format::Mxfp4);
    for format in formats.into_iter().filter(|format| k.is_multiple_of(format.block_weights())) {
        let bytes = Random(1).blocks(format, experts * m * k, scale_for_rms(format, (k as f32).powf(-0.5)));
        let matrix = Matrix::new(format, &[experts, m, k], &bytes)?;
        let weights = block_on(gpu.upload(&matrix))?;
        for tokens in bench.counts(&[1, 8, bench.sized(512, 40)]) {
            let (x, ids) = (Random(2).values(tokens * k), distinct_ids(tokens, experts));
            let op = block_on(gpu.experts(&weights, SLOTS).tuned_for(&[tokens]).prepare())?;
            let y = block_on(gpu.create_zeroed_buffer(4 * (tokens * SLOTS * m) as u64))?;
            let call = op.bind(&block_on(gpu.create_buffer(&x))?, &block_on(gpu.create_buffer(&ids))?, &y, tokens)?;
            block_on(gpu.submit(&call))?;
            let ours: Vec<f32> = block_on(gpu.read(&y))?;
            check(
                "our mixture of experts",
                &ours,
                &reference::experts(&matrix, &x, &ids, SLOTS)?,
                Precision::Fast.bound(),
            )?;

            let steps = bench.sized(if tokens <= 8 { 480 } else { 48 }, 2);
            let time = timing::time(&gpu, steps, |pass, _| call.record(pass))?;
            let mut row = Row::new(Op::Moe, format, tokens, time.wall_us);
            if let Some(peer) = &bench.peer {
                let mut builder = peer.graph();
                let weights = builder.input(format.ggml_id(), &[k, m, experts], &bytes[..])?;
                let (x, ids) = (
                    builder.input_f32(&[k, 1, tokens], &x)?,
                    builder.input_ids(&[SLOTS, tokens], bytemuck::cast_slice(&ids))?,
                );
                let y = builder.mul_mat_id(weights, x, ids)?;
                let mut graph = builder.build_repeated(&[y], steps)?;
                row.peer_us = Some(timing::median_us(steps, || graph.run())?);
                check("our mixture of experts, against the peer's,", &ours, &graph.read_f32(y)?, PEER_BOUND)?;
            }
            bench.report(Row { limits, gpu_us: time.gpu_us, kernel: Some(op.kernel(tokens).to_string()), ..row })?;
        }
    }
    Ok(())
}

/// For each token, `SLOTS` different experts, as a router picks them.
pub fn distinct_ids(tokens: usize, experts: usize) -> Vec<i32> {
    let mut random = Random(3);
    let mut of_token = |_| {
        let mut left: Vec<i32> = (0..experts as i32).collect();
        [(); SLOTS].map(|()| left.swap_remove(random.below(left.len())))
    };
    (0..tokens).flat_map(&mut of_token).collect()
}
