//! The scan and the convolution against ggml's `SSM_SCAN` and `SSM_CONV`.

use anyhow::Result;
use lutquant::synthetic::Random;
use lutquant::{Call, Context, ConvInputs, ConvShape, Precision, ScanInputs, ScanShape, Sequences, wgpu};
use pollster::block_on;

use super::Comparison;
use crate::ggml;

const SLOTS: usize = 4;
const IDS: [u32; 3] = [2, 0, 3];

pub fn scans(comparison: &mut Comparison) -> Result<()> {
    let gpu = comparison.gpu.clone();
    for (is_mamba1, [heads, size, state_size, groups]) in
        [(false, [4, 64, 128, 1]), (false, [6, 80, 256, 2]), (false, [8, 3, 20, 4]), (true, [100, 1, 16, 1])]
    {
        let shape = if is_mamba1 { ScanShape::mamba1 } else { ScanShape::mamba2 };
        let (shape, a_per_head) =
            (shape(heads, size, state_size).groups(groups), if is_mamba1 { state_size } else { 1 });
        for tokens in [1, 200] {
            let (mut random, columns) = (Random(1), IDS.len() * tokens);
            let lengths = [heads * size, heads, groups * state_size, groups * state_size];
            let [x, dt, b, c] = lengths.map(|length| random.values(columns * length));
            let a: Vec<f32> = random.values(heads * a_per_head).iter().map(|draw| -(3.0 * draw - 2.0).exp()).collect();
            let state = random.values(SLOTS * heads * size * state_size);
            let theirs = comparison.ggml(|graph| {
                let inputs = ggml::ScanInputs {
                    states: graph.input_f32(&[state_size, size, heads, SLOTS], &state)?,
                    x: graph.input_f32(&[size, heads, tokens, IDS.len()], &x)?,
                    dt: graph.input_f32(&[heads, tokens, IDS.len()], &dt)?,
                    a: graph.input_f32(&[a_per_head, heads], &a)?,
                    b: graph.input_f32(&[state_size, groups, tokens, IDS.len()], &b)?,
                    c: graph.input_f32(&[state_size, groups, tokens, IDS.len()], &c)?,
                    ids: graph.input_ids(&[IDS.len()], &IDS)?,
                };
                graph.ssm_scan(inputs)
            })?;

            let [x, dt, a, b, c] = [&x, &dt, &a, &b, &c].map(|values| block_on(gpu.create_buffer(values)));
            let inputs = ScanInputs { x: &x?, dt: &dt?, a: &a?, b: &b?, c: &c? };
            // The first bound is ggml's own for its scan.
            for (precision, bound) in [(Precision::Exact, 1e-7), (Precision::Fast, 2e-4)] {
                let op = block_on(gpu.ssm_scan(shape).precision(precision).prepare())?;
                let ours = run(&gpu, &state, inputs.x.size(), |sequences, y| op.bind(inputs, sequences, y, tokens))?;
                let kind = if is_mamba1 { 1 } else { 2 };
                let case = format!(
                    "ssm_scan Mamba-{kind} {heads}x{size}x{state_size} groups={groups} n={tokens} {precision:?}"
                );
                comparison.report(case, &ours.concat(), &theirs, bound);
            }
        }
    }
    Ok(())
}

/// Mamba-2 from dt's bias to the gate, on one sequence.
pub fn fused_scans(comparison: &mut Comparison) -> Result<()> {
    let (gpu, [heads, size, state_size]) = (comparison.gpu.clone(), [4, 64, 128]);
    for tokens in [1, 200] {
        let mut random = Random(1);
        let [x, gates, dt, b, c] =
            [heads * size, heads * size, heads, state_size, state_size].map(|length| random.values(tokens * length));
        let [dt_bias, skip, state] = [heads, heads, heads * size * state_size].map(|length| random.values(length));
        let a = [-0.01, -0.1, -1.0, -3.0];
        let theirs = comparison.ggml(|graph| {
            let (dt, dt_bias) = (graph.input_f32(&[heads, tokens], &dt)?, graph.input_f32(&[heads], &dt_bias)?);
            let inputs = ggml::ScanInputs {
                states: graph.input_f32(&[state_size, size, heads], &state)?,
                x: graph.input_f32(&[size, heads, tokens], &x)?,
                dt: graph.add(dt, dt_bias)?,
                a: graph.input_f32(&[1, heads], &a)?,
                b: graph.input_f32(&[state_size, 1, tokens], &b)?,
                c: graph.input_f32(&[state_size, 1, tokens], &c)?,
                ids: graph.input_ids(&[1], &[0])?,
            };
            let (flat, skip) = (graph.ssm_scan(inputs)?, graph.input_f32(&[1, heads], &skip)?);
            let (y, skipped) = (graph.front(flat, &[size, heads, tokens])?, graph.mul(inputs.x, skip)?);
            let (sums, gates) = (graph.add(y, skipped)?, graph.input_f32(&[size, heads, tokens], &gates)?);
            graph.swiglu_split(gates, sums)
        })?;

        let builder = gpu.ssm_scan(ScanShape::mamba2(heads, size, state_size)).precision(Precision::Exact);
        let op = block_on(builder.dt_bias(&dt_bias).skip(&skip).gate(true).prepare())?;
        let [y, x, dt, a, b, c, gates, state] =
            [&x[..], &x, &dt, &a, &b, &c, &gates, &state].map(|values| block_on(gpu.create_buffer(values)));
        let (inputs, y) = (ScanInputs { x: &x?, dt: &dt?, a: &a?, b: &b?, c: &c? }, y?);
        block_on(gpu.submit(&op.with_gates(&gates?).bind(inputs, Sequences::new(1, &state?), &y, tokens)?))?;
        let case = format!("mamba2 scan with a bias, a skip term and a gate n={tokens}");
        comparison.report(case, &block_on(gpu.read(&y))?, &theirs, 1e-7);
    }
    Ok(())
}

pub fn convolutions(comparison: &mut Comparison) -> Result<()> {
    let gpu = comparison.gpu.clone();
    for (channels, width, is_fused) in [(200, 4, false), (200, 4, true), (33, 9, true)] {
        let op = block_on(gpu.ssm_conv(ConvShape::new(channels, width).bias(is_fused).silu(is_fused)).prepare())?;
        for tokens in [1, 2, 50] {
            let mut random = Random(1);
            let lengths = [IDS.len() * tokens, width, 1, SLOTS * (width - 1)];
            let [x, weights, bias, history] = lengths.map(|length| random.values(channels * length));
            // ggml takes each channel's history and inputs as one row.
            let rows = (0..IDS.len() * channels).map(|row| {
                let (sequence, channel) = (row / channels, row % channels);
                let remembered = &history[(IDS[sequence] as usize * channels + channel) * (width - 1)..][..width - 1];
                let inputs = x[sequence * tokens * channels + channel..].iter().step_by(channels).take(tokens);
                remembered.iter().chain(inputs).copied().collect()
            });
            let rows: Vec<Vec<f32>> = rows.collect();
            let mut theirs = comparison.ggml(|graph| {
                let rows = graph.input_f32(&[width - 1 + tokens, channels, IDS.len()], &rows.concat())?;
                let weights = graph.input_f32(&[width, channels], &weights)?;
                let sums = graph.ssm_conv(rows, weights)?;
                if !is_fused {
                    return Ok(sums);
                }
                let bias = graph.input_f32(&[channels], &bias)?;
                let biased = graph.add(sums, bias)?;
                graph.silu(biased)
            })?;
            theirs.extend(rows.iter().flat_map(|row| &row[tokens..]));

            let [x, weights, bias] = [&x, &weights, &bias].map(|values| block_on(gpu.create_buffer(values)));
            let (x, weights, bias) = (x?, weights?, bias?);
            let inputs = ConvInputs { x: &x, weights: &weights, bias: is_fused.then_some(&bias) };
            let ours = run(&gpu, &history, inputs.x.size(), |sequences, y| op.bind(inputs, sequences, y, tokens))?;
            let case = format!("ssm_conv {channels}x{width} n={tokens}{}", if is_fused { " +bias +silu" } else { "" });
            comparison.report(case, &ours.concat(), &theirs, 1e-7);
        }
    }
    Ok(())
}

/// y, and the final state of each sequence.
fn run(
    gpu: &Context,
    state: &[f32],
    y_bytes: u64,
    bind: impl FnOnce(Sequences<'_>, &wgpu::Buffer) -> Result<Call, lutquant::Error>,
) -> Result<[Vec<f32>; 2]> {
    block_on(async {
        let (slots, ids) = (gpu.create_buffer(state).await?, gpu.create_buffer(&IDS).await?);
        let final_state = gpu.create_buffer(&vec![f32::NAN; state.len() / SLOTS * IDS.len()]).await?;
        let y = gpu.create_buffer(&vec![f32::NAN; y_bytes as usize / 4]).await?;
        gpu.submit(&bind(Sequences::new(IDS.len(), &slots).ids(&ids, SLOTS).final_state(&final_state), &y)?).await?;
        Ok([gpu.read(&y).await?, gpu.read(&final_state).await?])
    })
}
