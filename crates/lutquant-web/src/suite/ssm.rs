//! The state-space scan and its convolution, for sequences that find their state by id.

use anyhow::{Context as _, Result};
use lutquant::reference::{self, SsmOutput};
use lutquant::synthetic::Random;
use lutquant::{Context, ConvInputs, ConvShape, FloatType, Precision, ScanInputs, ScanShape, Sequences};

use super::List;
use super::operands::{Operand, Placement, blank, bytes};
use crate::check::{bound, ensure_close};

const IDS: [i32; 2] = [2, 0];
const SLOTS: usize = 3;
/// What the scan promises at `Precision::Exact`.
const EXACT_BOUND: f64 = 1e-9;

#[derive(Clone, Copy)]
struct Scan {
    is_mamba1: bool,
    heads: usize,
    head_size: usize,
    state_size: usize,
    groups: usize,
}

pub fn add(list: &mut List<'_>) {
    let mamba1 = Scan { is_mamba1: true, heads: 70, head_size: 1, state_size: 16, groups: 1 };
    let mamba2 = Scan { is_mamba1: false, heads: 4, head_size: 16, state_size: 64, groups: 2 };
    for (tokens, placement) in [(1, Placement::Apart), (70, Placement::Arena)] {
        let name = |op| format!("{op}, {tokens} tokens{}", placement.suffix());
        list.add(name("Mamba-1 scan"), move |gpu| mamba1.check(gpu, tokens, placement));
        list.add(name("Mamba-2 scan"), move |gpu| mamba2.check(gpu, tokens, placement));
        list.add(name("convolution"), move |gpu| convolution(gpu, tokens, placement));
    }
}

impl Scan {
    /// Runs every kernel of either precision.
    async fn check(self, gpu: Context, tokens: usize, placement: Placement) -> Result<String> {
        let Self { is_mamba1, heads, head_size, state_size, groups } = self;
        let shape = if is_mamba1 { ScanShape::mamba1 } else { ScanShape::mamba2 };
        let shape = shape(heads, head_size, state_size).groups(groups);
        let (mut random, columns) = (Random(1), IDS.len() * tokens);
        let [x, dt, b, c] = [heads * head_size, heads, groups * state_size, groups * state_size]
            .map(|length| random.values(columns * length));
        let a: Vec<f32> = random.values(if is_mamba1 { heads * state_size } else { heads });
        let a: Vec<f32> = a.into_iter().map(|a| -a.abs()).collect();
        let state = random.values(SLOTS * heads * head_size * state_size);
        let inputs = ScanInputs::<&[f32]> { x: &x, dt: &dt, a: &a, b: &b, c: &c };
        let expected = reference::ssm_scan(shape, inputs, &state, &IDS, tokens)?;

        let (mut checked, mut worst) = (Vec::new(), 0f64);
        for (precision, bound) in [(Precision::Exact, EXACT_BOUND), (Precision::Fast, bound(Precision::Fast))] {
            let builder = gpu.ssm_scan(shape).precision(precision);
            for kernel in builder.kernels() {
                if checked.contains(&kernel) {
                    continue;
                }
                let y = blank(x.len(), FloatType::F32);
                let contents = [bytes(&x), bytes(&dt), bytes(&a), bytes(&b), bytes(&c), bytes(&IDS), bytes(&state), &y];
                let operands = placement.place(&gpu, contents).await?;
                let [x, dt, a, b, c, ids, state, y] = operands.each_ref().map(Operand::view);
                let op = builder.clone().kernel(kernel).prepare().await?;
                let sequences = Sequences::new(IDS.len(), state).ids(ids, SLOTS);
                gpu.submit(&op.bind(ScanInputs { x, dt, a, b, c }, sequences, y, tokens)?).await?;
                let [.., state, y] = &operands;
                worst = worst.max(compare(y, state, &expected, bound).await.context(kernel)?);
                checked.push(kernel);
            }
        }
        Ok(format!("{} kernels, {worst:.0e}", checked.len()))
    }
}

async fn convolution(gpu: Context, tokens: usize, placement: Placement) -> Result<String> {
    let (channels, width, mut random) = (150, 4, Random(1));
    let shape = ConvShape::new(channels, width).bias(true).silu(true);
    let [x, weights, bias, history] =
        [IDS.len() * tokens, width, 1, SLOTS * (width - 1)].map(|count| random.values(count * channels));
    let inputs = ConvInputs::<&[f32]> { x: &x, weights: &weights, bias: Some(&bias) };
    let expected = reference::ssm_conv(shape, inputs, &history, &IDS, tokens)?;

    let y = blank(x.len(), FloatType::F32);
    let operands =
        placement.place(&gpu, [bytes(&x), bytes(&weights), bytes(&bias), bytes(&IDS), bytes(&history), &y]).await?;
    let [x, weights, bias, ids, history, y] = operands.each_ref().map(Operand::view);
    let (inputs, sequences) = (ConvInputs { x, weights, bias: Some(bias) }, Sequences::new(IDS.len(), history));
    gpu.submit(&gpu.ssm_conv(shape).prepare().await?.bind(inputs, sequences.ids(ids, SLOTS), y, tokens)?).await?;
    let [.., history, y] = &operands;
    Ok(format!("{:.0e}", compare(y, history, &expected, bound(Precision::Exact)).await?))
}

/// Returns the larger error.
async fn compare(y: &Operand, state: &Operand, expected: &SsmOutput, bound: f64) -> Result<f64> {
    let slots = state.read(FloatType::F32).await?;
    let slots: Vec<_> = slots.chunks(slots.len() / SLOTS).collect();
    let state_error =
        ensure_close(&IDS.map(|id| slots[id as usize]).concat(), &expected.state, bound).context("state")?;
    Ok(ensure_close(&y.read(FloatType::F32).await?, &expected.y, bound).context("y")?.max(state_error))
}
