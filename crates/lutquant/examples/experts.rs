//! A mixture-of-experts layer in two ops: gate and up with SwiGLU, then down. The ids never leave the GPU.

use lutquant::{Context, Format, Gate, Matrix, reference};

const EXPERTS: usize = 4;
const SLOTS: usize = 2;
const TOKENS: usize = 3;
const WIDTH: usize = 64;
const HIDDEN: usize = 96;

fn main() -> Result<(), lutquant::Error> {
    pollster::block_on(run())
}

async fn run() -> Result<(), lutquant::Error> {
    let bytes = [3, 5, 7].map(made_up_mxfp4);
    let gate = Matrix::new(Format::Mxfp4, &[EXPERTS, HIDDEN, WIDTH], &bytes[0])?;
    let up = Matrix::new(Format::Mxfp4, &[EXPERTS, HIDDEN, WIDTH], &bytes[1])?;
    let down = Matrix::new(Format::Mxfp4, &[EXPERTS, WIDTH, HIDDEN], &bytes[2])?;

    let gpu = Context::request().await?;
    let gate_and_up = gpu.upload(&Matrix::gate_and_up(&gate, &up)?).await?;
    let expand = gpu.experts(&gate_and_up, SLOTS).gate(Gate::SwiGlu).max_columns(TOKENS).prepare().await?;
    let shrink =
        gpu.experts(&gpu.upload(&down).await?, SLOTS).input_per_slot(true).max_columns(TOKENS).prepare().await?;

    // A router's shader would write these. −1 pads a slot, whose output is zeros.
    let ids: [i32; TOKENS * SLOTS] = [0, 3, 2, 1, 3, -1];
    let x: Vec<f32> = (0..TOKENS * WIDTH).map(|i| (i as f32).sin()).collect();
    let (x_buffer, ids_buffer) = (gpu.create_buffer(&x).await?, gpu.create_buffer(&ids).await?);
    let hidden = gpu.create_zeroed_buffer(4 * (TOKENS * SLOTS * HIDDEN) as u64).await?;
    let y = gpu.create_zeroed_buffer(4 * (TOKENS * SLOTS * WIDTH) as u64).await?;
    gpu.submit(&expand.bind(&x_buffer, &ids_buffer, &hidden, TOKENS)?).await?;
    gpu.submit(&shrink.bind(&hidden, &ids_buffer, &y, TOKENS)?).await?;

    // The app would now weight each token's slots and add them up. Here the CPU checks them.
    let (gates, ups) = (reference::experts(&gate, &x, &ids, SLOTS)?, reference::experts(&up, &x, &ids, SLOTS)?);
    let hidden: Vec<f32> = gates.iter().zip(ups).map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up).collect();
    let error = reference::nmse(&gpu.read(&y).await?, &reference::experts(&down, &hidden, &ids, 1)?);
    println!("normalised mean squared error: {error:.1e}");
    assert!(error < 2e-4);
    Ok(())
}

/// Blocks with the scale ⅛, and codes that depend on `step`.
fn made_up_mxfp4(step: usize) -> Vec<u8> {
    let bytes = EXPERTS * HIDDEN * WIDTH / Format::Mxfp4.block_weights() * Format::Mxfp4.block_bytes();
    (0..bytes).map(|i| if i % Format::Mxfp4.block_bytes() == 0 { 124 } else { (i * i * step / 7) as u8 }).collect()
}
