//! Matmuls against ggml's `MUL_MAT` and `MUL_MAT_ID`, and fused ones against the chain of ops that they replace.

use anyhow::Result;
use lutquant::synthetic::Random;
use lutquant::{Call, Context, Format, Gate, Matmul, Matrix, Precision, wgpu};
use pollster::block_on;

use super::Comparison;
use crate::layers::{Blocks, EPSILON, gains};

/// ggml's own bound for matmuls. Its CPU back end rounds activations to 8 bits.
pub const BOUND: f64 = 5e-4;
const M: usize = 70;
const K: usize = 768;
/// One for each way in which a matmul is computed.
pub const COLUMN_COUNTS: [usize; 3] = [1, 5, 100];
const EXPERTS: usize = 8;
const SLOTS: usize = 3;

pub fn formats(comparison: &mut Comparison) -> Result<()> {
    let gpu = comparison.gpu.clone();
    for format in comparison.formats() {
        let blocks = random_blocks(format, &[M, K], 1);
        let weights = block_on(gpu.upload(&blocks.matrix()?))?;
        for (precision, counts) in [(Precision::Fast, &COLUMN_COUNTS[..]), (Precision::Exact, &COLUMN_COUNTS[..1])] {
            let op = block_on(gpu.matmul(&weights).precision(precision).tuned_for(counts).prepare())?;
            for &n in counts {
                let x = Random(2).values(n * K);
                let ours = run(&gpu, &x, &vec![f32::NAN; n * M], |x, y| op.bind(x, y, n))?;
                let theirs = comparison.ggml(|graph| blocks.times(graph, &[K, n], &x))?;
                comparison.report(format!("matmul {format} {M}x{K} n={n} {precision:?}"), &ours, &theirs, BOUND);
            }
        }
    }
    Ok(())
}

pub fn batches(comparison: &mut Comparison) -> Result<()> {
    let gpu = comparison.gpu.clone();
    for ([outer, inner], batches) in [([1, 1], [2, 3]), ([2, 3], [2, 3]), ([1, 2], [1, 6]), ([2, 3], [4, 6])] {
        let blocks = random_blocks(Format::Iq4Xs, &[outer, inner, M, K], 1);
        let weights = block_on(gpu.upload(&blocks.matrix()?))?;
        let op = block_on(gpu.matmul(&weights).tuned_for(&COLUMN_COUNTS).prepare())?;
        for n in COLUMN_COUNTS {
            let count = batches[0] * batches[1] * n;
            let x = Random(2).values(count * K);
            let ours = run(&gpu, &x, &vec![f32::NAN; count * M], |x, y| op.bind_batched(x, y, n, batches))?;
            let theirs = comparison.ggml(|graph| blocks.times(graph, &[K, n, batches[1], batches[0]], &x))?;
            let case = format!("batches IQ4_XS {outer}x{inner} matrices for {}x{} n={n}", batches[0], batches[1]);
            comparison.report(case, &ours, &theirs, BOUND);
        }
    }
    Ok(())
}

pub fn experts(comparison: &mut Comparison) -> Result<()> {
    let gpu = comparison.gpu.clone();
    for (format, input_per_slot) in [(Format::Mxfp4, false), (Format::Iq2S, true)] {
        let blocks = random_blocks(format, &[EXPERTS, M, K], 1);
        let bias = Random(3).values(EXPERTS * M);
        let weights = block_on(gpu.upload(&blocks.matrix()?))?;
        let builder = gpu.experts(&weights, SLOTS).input_per_slot(input_per_slot).bias(&bias);
        let op = block_on(builder.tuned_for(&COLUMN_COUNTS).prepare())?;
        for tokens in COLUMN_COUNTS {
            let inputs = if input_per_slot { SLOTS } else { 1 };
            let (x, ids) = (Random(2).values(tokens * inputs * K), distinct_ids(tokens));
            let ids_buffer = block_on(gpu.create_buffer(&ids))?;
            let ours = run(&gpu, &x, &vec![f32::NAN; ids.len() * M], |x, y| op.bind(x, &ids_buffer, y, tokens))?;
            let theirs = comparison.ggml(|graph| {
                let (experts, x) = (blocks.input(graph)?, graph.input_f32(&[K, inputs, tokens], &x)?);
                let (ids, bias) = (graph.input_ids(&[SLOTS, tokens], &ids)?, graph.input_f32(&[M, EXPERTS], &bias)?);
                let sums = graph.mul_mat_id(experts, x, ids)?;
                graph.add_id(sums, bias, ids)
            })?;
            let case = format!("experts {format} {SLOTS} of {EXPERTS} with bias, inputs={inputs} tokens={tokens}");
            comparison.report(case, &ours, &theirs, BOUND);
        }
    }
    Ok(())
}

pub fn fusion(comparison: &mut Comparison) -> Result<()> {
    scale_bias_and_residual(comparison)?;
    [Gate::SwiGlu, Gate::SwiGluGptOss, Gate::GeGlu].into_iter().try_for_each(|gate| gated(comparison, gate))?;
    mixed_gate_and_up(comparison)?;
    shared_expert(comparison)
}

/// One norm, and a gate and an up that differ in format.
fn mixed_gate_and_up(comparison: &mut Comparison) -> Result<()> {
    let (gpu, gains) = (comparison.gpu.clone(), gains(K, 3));
    let [gates, ups] = [Format::Iq3S, Format::Q4K].map(|format| random_blocks(format, &[M, K], 1));
    let builder = |blocks: &Blocks| {
        let weights = block_on(gpu.upload(&blocks.matrix()?))?;
        anyhow::Ok(gpu.matmul(&weights).rms_norm(&gains, EPSILON).tuned_for(&COLUMN_COUNTS))
    };
    let gate = block_on(builder(&gates)?.prepare())?;
    let up = block_on(builder(&ups)?.gate_against(Gate::SwiGlu, M).prepare())?;
    for n in COLUMN_COUNTS {
        let (x, between) = (Random(2).values(n * K), block_on(gpu.create_zeroed_buffer((4 * n * M) as u64))?);
        let ours = run(&gpu, &x, &vec![f32::NAN; n * M], |x, y| {
            Matmul::bind_shared(x, &[(&gate, (&between).into()), (&up.with_gates(&between), y.into())], n)
        })?;
        let theirs = comparison.ggml(|graph| {
            let (x, gains) = (graph.input_f32(&[K, n], &x)?, graph.input_f32(&[K], &gains)?);
            let (x, gates, ups) = (graph.rms_norm(x, gains, EPSILON)?, gates.input(graph)?, ups.input(graph)?);
            let (gates, ups) = (graph.mul_mat(gates, x)?, graph.mul_mat(ups, x)?);
            graph.swiglu_split(gates, ups)
        })?;
        comparison.report(format!("fusion norm, IQ3_S gate and Q4_K up n={n}"), &ours, &theirs, BOUND);
    }
    Ok(())
}

/// The down projection of a shared expert, with one gate for each token.
fn shared_expert(comparison: &mut Comparison) -> Result<()> {
    let (gpu, blocks, scale) = (comparison.gpu.clone(), random_blocks(Format::Iq2S, &[M, K], 1), 0.22);
    let builder = gpu.matmul(&block_on(gpu.upload(&blocks.matrix()?))?).gate_against(Gate::Sigmoid, 1);
    let op = block_on(builder.output_scale(scale).accumulate(true).tuned_for(&COLUMN_COUNTS).prepare())?;
    for n in COLUMN_COUNTS {
        let (x, gates, residual) = (Random(2).values(n * K), Random(3).values(n), Random(4).values(n * M));
        let op = op.with_gates(&block_on(gpu.create_buffer(&gates))?);
        let ours = run(&gpu, &x, &residual, |x, y| op.bind(x, y, n))?;
        let theirs = comparison.ggml(|graph| {
            let (gates, residual) = (graph.input_f32(&[1, n], &gates)?, graph.input_f32(&[M, n], &residual)?);
            let (sums, factors) = (blocks.times(graph, &[K, n], &x)?, graph.sigmoid(gates)?);
            let gated = graph.mul(sums, factors)?;
            let scaled = graph.scale(gated, scale)?;
            graph.add(scaled, residual)
        })?;
        comparison.report(format!("fusion IQ2_S sigmoid gate, output scale and residual n={n}"), &ours, &theirs, BOUND);
    }
    Ok(())
}

fn scale_bias_and_residual(comparison: &mut Comparison) -> Result<()> {
    let gpu = comparison.gpu.clone();
    let (blocks, bias, scale) = (random_blocks(Format::Nvfp4, &[M, K], 1), Random(3).values(M), [0.25]);
    let weights = block_on(gpu.upload(&blocks.matrix()?.with_scales(&scale)?))?;
    let op = block_on(gpu.matmul(&weights).bias(&bias).accumulate(true).tuned_for(&COLUMN_COUNTS).prepare())?;
    for n in COLUMN_COUNTS {
        let (x, residual) = (Random(2).values(n * K), Random(4).values(n * M));
        let ours = run(&gpu, &x, &residual, |x, y| op.bind(x, y, n))?;
        let theirs = comparison.ggml(|graph| {
            let (sums, scale) = (blocks.times(graph, &[K, n], &x)?, graph.input_f32(&[1], &scale)?);
            let (bias, residual) = (graph.input_f32(&[M], &bias)?, graph.input_f32(&[M, n], &residual)?);
            let scaled = graph.mul(sums, scale)?;
            let biased = graph.add(scaled, bias)?;
            graph.add(biased, residual)
        })?;
        comparison.report(format!("fusion NVFP4 scale, bias and residual n={n}"), &ours, &theirs, BOUND);
    }
    Ok(())
}

fn gated(comparison: &mut Comparison, gate: Gate) -> Result<()> {
    let gpu = comparison.gpu.clone();
    let [gates, ups] = [1, 5].map(|seed| random_blocks(Format::Iq3S, &[M, K], seed));
    let weights = block_on(gpu.upload(&Matrix::gate_and_up(&gates.matrix()?, &ups.matrix()?)?))?;
    let op = block_on(gpu.matmul(&weights).gate(gate).tuned_for(&COLUMN_COUNTS).prepare())?;
    for n in COLUMN_COUNTS {
        let x = Random(2).values(n * K);
        let ours = run(&gpu, &x, &vec![f32::NAN; n * M], |x, y| op.bind(x, y, n))?;
        let theirs = comparison.ggml(|graph| {
            let (gates, ups) = (gates.times(graph, &[K, n], &x)?, ups.times(graph, &[K, n], &x)?);
            match gate {
                Gate::SwiGlu => graph.swiglu_split(gates, ups),
                Gate::GeGlu => graph.geglu_split(gates, ups),
                _ => graph.swiglu_oai(gates, ups, 1.702, 7.0),
            }
        })?;
        comparison.report(format!("fusion IQ3_S gate and up, {gate:?} n={n}"), &ours, &theirs, BOUND);
    }
    Ok(())
}

/// Sums over these come to about ±5, so that some reach the limit of gpt-oss's gate.
pub fn random_blocks(format: Format, shape: &[usize], seed: u64) -> Blocks {
    Blocks::random(format, shape, 0.3, seed)
}

/// ggml expects a token's experts to differ.
fn distinct_ids(tokens: usize) -> Vec<u32> {
    let mut random = Random(6);
    let of_token = |_| {
        let mut unused: Vec<u32> = (0..EXPERTS as u32).collect();
        [(); SLOTS].map(|()| unused.swap_remove(random.below(unused.len())))
    };
    (0..tokens).flat_map(of_token).collect()
}

/// The output of a call that starts from `y`.
pub fn run(
    gpu: &Context,
    x: &[f32],
    y: &[f32],
    bind: impl FnOnce(&wgpu::Buffer, &wgpu::Buffer) -> Result<Call, lutquant::Error>,
) -> Result<Vec<f32>> {
    let (x, y) = (block_on(gpu.create_buffer(x))?, block_on(gpu.create_buffer(y))?);
    block_on(gpu.submit(&bind(&x, &y)?))?;
    Ok(block_on(gpu.read(&y))?)
}
