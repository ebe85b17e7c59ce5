//! A whole mixture-of-experts layer, from its norm to the residual, in four calls. Nothing leaves the GPU in between.

use lutquant::{Context, Format, Gate, Matrix, NormShape, Precision, reference};

const EXPERTS: usize = 4;
const SLOTS: usize = 2;
const TOKENS: usize = 3;
const WIDTH: usize = 64;
const HIDDEN: usize = 96;
const EPSILON: f32 = 1e-5;

fn main() -> Result<(), lutquant::Error> {
    pollster::block_on(run())
}

async fn run() -> Result<(), lutquant::Error> {
    let (bytes, router_rows) = ([3, 5, 7].map(made_up_mxfp4), wave(EXPERTS * WIDTH, 0.9));
    let router = Matrix::new(Format::F32, &[EXPERTS, WIDTH], bytemuck::cast_slice(&router_rows))?;
    let gate = Matrix::new(Format::Mxfp4, &[EXPERTS, HIDDEN, WIDTH], &bytes[0])?;
    let up = Matrix::new(Format::Mxfp4, &[EXPERTS, HIDDEN, WIDTH], &bytes[1])?;
    let down = Matrix::new(Format::Mxfp4, &[EXPERTS, WIDTH, HIDDEN], &bytes[2])?;
    let (gains, x) = (wave(WIDTH, 0.1), wave(TOKENS * WIDTH, 1.0));

    let gpu = Context::request().await?;
    let score = gpu.matmul(&gpu.upload(&router).await?).rms_norm(&gains, EPSILON).precision(Precision::Exact);
    let score = score.max_columns(TOKENS).prepare().await?;
    let pick = gpu.router(EXPERTS, SLOTS).prepare().await?;
    let expand = gpu.experts(&gpu.upload(&Matrix::gate_and_up(&gate, &up)?).await?, SLOTS);
    let expand = expand.rms_norm(&gains, EPSILON).gate(Gate::SwiGlu).max_columns(TOKENS).prepare().await?;
    let shrink = gpu.experts(&gpu.upload(&down).await?, SLOTS).input_per_slot(true);
    let shrink = shrink.sum_slots(true).accumulate(true).max_columns(TOKENS).prepare().await?;

    let per_token = |length: usize| gpu.create_zeroed_buffer(4 * (TOKENS * length) as u64);
    let (residual, logits) = (gpu.create_buffer(&x).await?, per_token(EXPERTS).await?);
    let (ids, weights, hidden) = (per_token(SLOTS).await?, per_token(SLOTS).await?, per_token(SLOTS * HIDDEN).await?);
    let calls = [
        score.bind(&residual, &logits, TOKENS)?,
        pick.bind(&logits, &ids, &weights, TOKENS)?,
        expand.bind(&residual, &ids, &hidden, TOKENS)?,
        shrink.bind_summed(&hidden, &ids, &weights, &residual, TOKENS)?,
    ];
    for call in &calls {
        gpu.submit(call).await?;
    }

    // The same on the CPU.
    let normed = reference::rms_norm(NormShape::new(WIDTH, EPSILON), &gains, &x, None)?;
    let routing = reference::router(EXPERTS, SLOTS, &reference::matmul(&router, &normed, TOKENS)?)?;
    let [gates, ups] = [&gate, &up].map(|matrix| reference::experts(matrix, &normed, &routing.ids, SLOTS));
    let results = reference::experts(&down, &reference::gate(Gate::SwiGlu, &gates?, &ups?)?, &routing.ids, 1)?;
    let sums = reference::sum_slots(&results, &routing.weights, SLOTS)?;
    let expected: Vec<f32> = x.iter().zip(sums).map(|(x, sum)| x + sum).collect();
    let error = reference::nmse(&gpu.read(&residual).await?, &expected);
    println!("experts {:?}; normalised mean squared error: {error:.1e}", gpu.read::<i32>(&ids).await?);
    assert!(error < 2e-4);
    Ok(())
}

fn wave(count: usize, step: f32) -> Vec<f32> {
    (0..count).map(|i| (step * i as f32).cos()).collect()
}

/// Blocks with the scale ⅛, and codes that depend on `step`.
fn made_up_mxfp4(step: usize) -> Vec<u8> {
    let bytes = EXPERTS * HIDDEN * WIDTH / Format::Mxfp4.block_weights() * Format::Mxfp4.block_bytes();
    (0..bytes).map(|i| if i % Format::Mxfp4.block_bytes() == 0 { 124 } else { (i * i * step / 7) as u8 }).collect()
}
