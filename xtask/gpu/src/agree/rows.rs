//! Dequantize, get_rows and E2M1 conversion against ggml's `GET_ROWS`, with no tolerance.

use anyhow::Result;
use lutquant::synthetic::Random;
use lutquant::{Call, Context, FloatType, Format, reference, wgpu};
use pollster::block_on;

use super::Comparison;
use super::matmul::random_blocks;
use crate::bench::rows::OUTPUTS;
use crate::layers::Blocks;

const M: usize = 70;
const K: usize = 768;

pub fn dequantize(comparison: &mut Comparison) -> Result<()> {
    let (gpu, all_rows) = (comparison.gpu.clone(), Vec::from_iter(0..M as u32));
    for format in comparison.formats() {
        let blocks = random_blocks(format, &[M, K], 1);
        let weights = block_on(gpu.upload(&blocks.matrix()?))?;
        let theirs = looked_up(comparison, &blocks, &[M], &all_rows)?;
        for output in OUTPUTS {
            let op = block_on(gpu.dequantize(&weights).output_type(output).prepare())?;
            let ours = run(&gpu, M * K, output, |y| op.bind(y))?;
            let case = format!("dequantize {format} {M}x{K} to {output:?}");
            comparison.report(case, &ours, &reference::round(&theirs, output), 0.0);
        }
    }
    Ok(())
}

pub fn get_rows(comparison: &mut Comparison) -> Result<()> {
    let (gpu, [outer, inner, count]) = (comparison.gpu.clone(), [2, 3, 21]);
    let mut random = Random(2);
    let ids: Vec<u32> = (0..outer * inner * count).map(|_| random.below(M) as u32).collect();
    let ids_buffer = block_on(gpu.create_buffer(&ids))?;
    for format in comparison.formats() {
        let blocks = random_blocks(format, &[outer, inner, M, K], 1);
        let op = block_on(gpu.get_rows(&block_on(gpu.upload(&blocks.matrix()?))?).prepare())?;
        let ours = run(&gpu, ids.len() * K, FloatType::F32, |y| op.bind(&ids_buffer, y, count))?;
        let theirs = looked_up(comparison, &blocks, &[count, inner, outer], &ids)?;
        comparison.report(
            format!("get_rows {format} {count} from each of {outer}x{inner} matrices"),
            &ours,
            &theirs,
            0.0,
        );
    }
    Ok(())
}

/// ggml has no plain E2M1, so it decodes the same codes as MXFP4 with a scale of 1.
pub fn e2m1(comparison: &mut Comparison) -> Result<()> {
    let (gpu, packed) = (comparison.gpu.clone(), Vec::from_iter(0..=u8::MAX));
    let count = 2 * packed.len();
    let code = |index: usize| packed[index / 2] >> (4 * (index % 2)) & 15;
    let block =
        |first: usize| [127].into_iter().chain((first..first + 16).map(|index| code(index) | code(index + 16) << 4));
    let blocks: Vec<u8> = (0..count).step_by(32).flat_map(block).collect();
    let theirs = comparison.ggml(|graph| {
        let (row, id) = (graph.input(Format::Mxfp4.ggml_id(), &[count], &blocks)?, graph.input_ids(&[1], &[0])?);
        graph.get_rows(row, id)
    })?;
    let packed = block_on(gpu.create_buffer(&packed))?;
    for kernel in gpu.convert_e2m1().kernels() {
        for output in OUTPUTS {
            let op = block_on(gpu.convert_e2m1().kernel(kernel).output_type(output).prepare())?;
            let ours = run(&gpu, count, output, |y| op.bind(&packed, y, count))?;
            comparison.report(format!("e2m1 every byte to {output:?} by {kernel}"), &ours, &theirs, 0.0);
        }
    }
    Ok(())
}

fn looked_up(comparison: &Comparison, blocks: &Blocks, dims: &[usize], ids: &[u32]) -> Result<Vec<f32>> {
    comparison.ggml(|graph| {
        let (weights, ids) = (blocks.input(graph)?, graph.input_ids(dims, ids)?);
        graph.get_rows(weights, ids)
    })
}

/// The `count` numbers that a call writes over NaNs.
fn run(
    gpu: &Context,
    count: usize,
    output: FloatType,
    bind: impl FnOnce(&wgpu::Buffer) -> Result<Call, lutquant::Error>,
) -> Result<Vec<f32>> {
    let y = block_on(gpu.create_buffer(&vec![u8::MAX; count * output.size()]))?;
    block_on(gpu.submit(&bind(&y)?))?;
    Ok(reference::widen(&block_on(gpu.read(&y))?, output))
}
