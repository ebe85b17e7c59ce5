//! What reading a buffer back costs, from one number to many. A row's `n` is their count.

use anyhow::{Result, ensure};
use pollster::block_on;

use super::results::{Op, Row};
use super::{Bench, timing};

pub fn run(bench: &mut Bench<'_>) -> Result<()> {
    let (limits, gpu) = bench.device();
    // A token, a model's logits, and a large tensor.
    for (count, repeats) in [(1, 100), (128 << 10, 20), (bench.sized(64 << 20, 1 << 20), 1)] {
        let values: Vec<u32> = (0..count).collect();
        let buffer = block_on(gpu.create_buffer(&values))?;
        ensure!(block_on(gpu.read::<u32>(&buffer))? == values, "other numbers came back");
        let read = || block_on(gpu.read::<u32>(&buffer)).map(drop);
        let us = timing::median_us(repeats, || Ok((0..repeats).try_for_each(|_| read())?))?;
        bench.report(Row { limits, ..Row::new(Op::Read, "u32", count as usize, us) })?;
    }
    Ok(())
}
