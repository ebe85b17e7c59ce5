//! How long one `poll` holds a frame up, while a model is uploaded and prepared. A row's `n` is the model's megabytes,
//! and its time the longest poll.

use std::pin::pin;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use anyhow::Result;
use lutquant::synthetic::{Random, scale_for_rms};
use lutquant::{Context, Format, Matmul, Matrix, prepare_all};
use pollster::block_on;

use super::chain::check_columns;
use super::results::{Op, Precision, Row};
use super::{Bench, open_device, timing};

/// The rest of each frame, at about 240 a second.
const PAUSE: Duration = Duration::from_millis(4);

pub fn run(bench: &mut Bench<'_>) -> Result<()> {
    let (shape, least_bytes, columns) = bench.sized(([14336, 4096], 1_000_000_000, 512), ([256, 4096], 1_000_000, 1));
    let formats = bench.formats(Format::has_table);
    let blocks_of = |&format: &Format| Random(1).blocks(format, shape[0] * shape[1], scale_for_rms(format, 0.02));
    let blocks: Vec<Vec<u8>> = formats.iter().map(blocks_of).collect();
    let (mut matrices, mut bytes) = (Vec::new(), 0);
    for (&format, blocks) in formats.iter().zip(&blocks).cycle() {
        matrices.push(Matrix::new(format, &shape, blocks)?);
        bytes += blocks.len();
        if bytes >= least_bytes {
            break;
        }
    }

    // A new device has no pipeline, and no memory in its pools.
    let limits = bench.device().0;
    let gpu = open_device(limits)?;
    let start = Instant::now();
    let (ops, Frames { polls, submits }) = in_frames(&gpu, load(&gpu, &matrices, columns))?;
    let seconds = start.elapsed().as_secs_f64();
    let x = Random(2).values(shape[1]);
    for (matrix, op) in matrices.iter().zip(&ops?) {
        check_columns(matrix, &x, &block_on(gpu.multiply(op.weights(), &x))?, Precision::Fast)?;
    }

    let longest = |times: &[f64]| times.iter().copied().fold(0.0, f64::max);
    let mut row = Row { limits, ..Row::new(Op::FrameLoop, "mixed", bytes / 1_000_000, longest(&polls)) };
    row.details.insert("frames".into(), polls.len() as f64);
    row.details.insert("seconds".into(), (seconds * 100.0).round() / 100.0);
    row.details.insert("longest_submit_us".into(), longest(&submits).round());
    row.details.insert("median_poll_us".into(), timing::median(polls).round());
    bench.report(row)
}

async fn load(gpu: &Context, matrices: &[Matrix<'_>], columns: usize) -> Result<Vec<Matmul>> {
    let mut weights = Vec::new();
    for matrix in matrices {
        weights.push(gpu.upload(matrix).await?);
    }
    Ok(prepare_all(weights.iter().map(|weights| gpu.matmul(weights).max_columns(columns).prepare())).await?)
}

/// The microseconds of each frame's poll, and of the app's own submission, which our threads must not hold up either.
#[derive(Default)]
struct Frames {
    polls: Vec<f64>,
    submits: Vec<f64>,
}

fn in_frames<F: Future>(gpu: &Context, future: F) -> Result<(F::Output, Frames)> {
    let screen = block_on(gpu.create_zeroed_buffer(8 << 20))?;
    let draw = || {
        let mut encoder = gpu.device().create_command_encoder(&Default::default());
        encoder.clear_buffer(&screen, 0, None);
        gpu.queue().submit([encoder.finish()]);
    };
    draw();
    let (mut future, mut frames) = (pin!(future), Frames::default());
    loop {
        let start = Instant::now();
        draw();
        let drawn = Instant::now();
        let polled = future.as_mut().poll(&mut std::task::Context::from_waker(Waker::noop()));
        frames.polls.push(drawn.elapsed().as_secs_f64() * 1e6);
        frames.submits.push((drawn - start).as_secs_f64() * 1e6);
        if let Poll::Ready(output) = polled {
            return Ok((output, frames));
        }
        std::thread::sleep(PAUSE);
    }
}
