//! Times a sequence of dependent steps, on our device or the peer's.

use std::ops::Range;
use std::time::Instant;

use anyhow::Result;
use lutquant::{Context, wgpu};

use super::clocks;

const RUNS: usize = 7;

/// Microseconds a step.
#[derive(Clone, Copy, Debug)]
pub struct Time {
    pub wall_us: f64,
    pub gpu_us: Option<f64>,
}

/// Times `steps` steps, which `record` records by their number.
pub fn time(gpu: &Context, steps: usize, record: impl Fn(&mut wgpu::ComputePass<'_>, usize)) -> Result<Time> {
    let wall_us = median_us(steps, || {
        // The GPU starts on a short first submission while we record longer ones, as with ggml.
        let mut start = 0;
        while start < steps {
            let end = steps.min(2 * start + 8);
            submit(gpu, start..end, &record, None);
            start = end;
        }
        // ggml spins on its fence too. A blocking wait returns about half a millisecond late.
        while !gpu.device().poll(wgpu::PollType::Poll)?.is_queue_empty() {}
        Ok(())
    })?;
    Ok(Time { wall_us, gpu_us: gpu_time(gpu, steps, 3, record)? })
}

/// The median of `runs` by timestamps around one pass, if the device has them.
pub fn gpu_time(
    gpu: &Context,
    steps: usize,
    runs: usize,
    record: impl Fn(&mut wgpu::ComputePass<'_>, usize),
) -> Result<Option<f64>> {
    let device = gpu.device();
    if !device.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
        return Ok(None);
    }
    clocks::raise()?;
    let count = 2 * runs as u32;
    let queries =
        device.create_query_set(&wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count });
    let usage = wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC;
    let size = 8 * u64::from(count);
    let stamps = device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false });
    for first in (0..count).step_by(2) {
        let writes = wgpu::ComputePassTimestampWrites {
            query_set: &queries,
            beginning_of_pass_write_index: Some(first),
            end_of_pass_write_index: Some(first + 1),
        };
        submit(gpu, 0..steps, &record, Some(writes));
    }
    let mut encoder = device.create_command_encoder(&Default::default());
    encoder.resolve_query_set(&queries, 0..count, &stamps, 0);
    gpu.queue().submit([encoder.finish()]);
    let stamps: Vec<[u64; 2]> = pollster::block_on(gpu.read(&stamps))?;
    let us_per_tick = f64::from(gpu.queue().get_timestamp_period()) / 1e3;
    Ok(Some(median(stamps.iter().map(|[start, end]| (end - start) as f64 * us_per_tick / steps as f64).collect())))
}

/// The median wall-clock time a step, where `run` does `steps` of them and waits for the last.
pub fn median_us(steps: usize, mut run: impl FnMut() -> Result<()>) -> Result<f64> {
    // The first run may compile, which lets the clock drop.
    run()?;
    clocks::raise()?;
    run()?;
    let timed = |_| {
        let start = Instant::now();
        run()?;
        Ok(start.elapsed().as_secs_f64() * 1e6 / steps as f64)
    };
    Ok(median((0..RUNS).map(timed).collect::<Result<_>>()?))
}

fn submit(
    gpu: &Context,
    steps: Range<usize>,
    record: &impl Fn(&mut wgpu::ComputePass<'_>, usize),
    timestamp_writes: Option<wgpu::ComputePassTimestampWrites<'_>>,
) {
    let mut encoder = gpu.device().create_command_encoder(&Default::default());
    let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
    steps.for_each(|step| record(&mut pass, step));
    drop(pass);
    gpu.queue().submit([encoder.finish()]);
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
