//! Times a mat-vec of the same shape for every format, so that small and large models give comparable charts.

use anyhow::{Context as _, Result};
use lutquant::check::{self, Column, Comparison};
use lutquant::synthetic::Random;
use lutquant::{Call, Context, Descriptor, Format, Matrix, Weights, wgpu};

use crate::check::unwritten;

/// The matrix repeats this many rows, which are all that the host holds.
const DISTINCT_ROWS: usize = 64;
/// Long against the wait for a result, and against the coarse clocks of browsers.
const LEAST_MILLISECONDS: f64 = 50.0;
const SAMPLES: usize = 5;

pub struct Speed {
    /// Of one mat-vec, in each sample.
    pub seconds: Vec<f64>,
    /// The matrix's size in a file.
    pub bytes: u64,
    pub kernel: &'static str,
}

/// The shape of the matrix. A software adapter gets a small one.
pub fn shape(gpu: &Context) -> [usize; 2] {
    let is_software = gpu.device().adapter_info().device_type == wgpu::DeviceType::Cpu;
    [if is_software { 512 } else { 4096 }; 2]
}

/// Builds a matrix from random picks of `blocks`, checks its matmul, and times it.
pub async fn measure(gpu: &Context, format: Format, blocks: &[u8]) -> Result<Speed> {
    let (mut random, blocks) = (Random(1), blocks.chunks(format.block_bytes()).collect::<Vec<_>>());
    let descriptor = Descriptor::new(format, &shape(gpu))?;
    let row_length = descriptor.row_length();
    let picks = DISTINCT_ROWS * row_length / format.block_weights();
    let rows: Vec<u8> = (0..picks).flat_map(|_| blocks[random.below(blocks.len())]).copied().collect();
    let mut upload = gpu.begin_upload(&descriptor).await?;
    for _ in 0..descriptor.rows() / DISTINCT_ROWS {
        upload.write(&rows).await?;
    }
    let weights = upload.finish().await?;

    let speed = check_and_time(gpu, &weights, &Matrix::new(format, &[DISTINCT_ROWS, row_length], &rows)?).await;
    weights.destroy();
    speed
}

async fn check_and_time(gpu: &Context, weights: &Weights, distinct_rows: &Matrix<'_>) -> Result<Speed> {
    let shape = weights.descriptor();
    let (x, y) = (check::activations(1, shape.row_length(), 1), unwritten(gpu, shape.rows()).await?);
    let op = gpu.matmul(weights).prepare().await?;
    let call = op.bind(&gpu.create_buffer(&x).await?, &y, 1)?;
    gpu.submit(&call).await?;

    let (outputs, mut comparison) = (gpu.read::<f32>(&y).await?, Comparison::default());
    let mut columns: Vec<Column<'_>> = outputs.chunks(DISTINCT_ROWS).map(|y| Column { x: &x, y }).collect();
    columns.dedup_by_key(|column| column.y);
    comparison.add(op.kernel(1), distinct_rows, 0..DISTINCT_ROWS, 0, &columns)?;
    comparison.verdict().context("in a matrix made of its blocks")?;

    let mut repeats = 1;
    while time(gpu, &call, &y, repeats).await? < LEAST_MILLISECONDS {
        repeats *= 2;
    }
    let mut seconds = Vec::new();
    for _ in 0..SAMPLES {
        seconds.push(time(gpu, &call, &y, repeats).await? / 1e3 / f64::from(repeats));
    }
    Ok(Speed { seconds, bytes: shape.size_in_bytes(), kernel: op.kernel(1).name() })
}

/// Milliseconds from submitting `repeats` calls to having their result.
async fn time(gpu: &Context, call: &Call, y: &wgpu::Buffer, repeats: u32) -> Result<f64> {
    let clock = web_sys::window().and_then(|window| window.performance()).context("there is no clock")?;
    let mut encoder = gpu.device().create_command_encoder(&Default::default());
    let mut pass = encoder.begin_compute_pass(&Default::default());
    (0..repeats).for_each(|_| call.record(&mut pass));
    drop(pass);
    let (commands, start) = (encoder.finish(), clock.now());
    gpu.queue().submit([commands]);
    gpu.read::<f32>(y.slice(..4)).await?;
    Ok(clock.now() - start)
}
