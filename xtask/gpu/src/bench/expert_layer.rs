//! A chain of whole mixture-of-experts layers, each from its norm to the residual.

use anyhow::{Result, ensure};
use lutquant::synthetic::Random;
use lutquant::{Call, Context, Format, reference};
use pollster::block_on;

use super::chain::sampled_columns;
use super::results::{Op, Precision, Row};
use super::{Bench, PEER_BOUND, check, timing};
use crate::ggml::Backend;
use crate::layers::experts::{Buffers, Layer, Sizes};

const MODELS: [(&str, Format, Sizes); 2] = [
    ("gpt-oss-20b", Format::Mxfp4, Sizes { width: 2880, inner_width: 2880, experts: 32, slots: 4, is_gpt_oss: true }),
    (
        "Qwen3-30B-A3B",
        Format::Iq4Xs,
        Sizes { width: 2048, inner_width: 768, experts: 128, slots: 8, is_gpt_oss: false },
    ),
];
/// Copies of the layer, which take turns, so that even one token's experts come from memory rather than the cache.
const COPIES: usize = 8;
/// So little is added to the residual that its tokens stay apart, and spread over the experts, through all runs.
const OUTPUT_RMS: f32 = 1e-3;
/// The errors of the gate, the up and the down add up.
const PRODUCTS: f64 = 3.0;
const STAGES: [&str; 4] = ["logits_us", "router_us", "gate_and_up_us", "down_us"];

pub fn run(bench: &mut Bench<'_>) -> Result<()> {
    for (model, usual_format, sizes) in MODELS {
        let sizes = bench.sized(sizes, Sizes { width: 256, inner_width: 256, experts: 12, ..sizes });
        for format in bench.formats(|format| format == usual_format) {
            if [sizes.width, sizes.inner_width].iter().all(|k| k.is_multiple_of(format.block_weights())) {
                run_layer(bench, model, format, &Layer::random(sizes, format, OUTPUT_RMS))?;
            }
        }
    }
    Ok(())
}

fn run_layer(bench: &mut Bench<'_>, model: &str, format: Format, layer: &Layer) -> Result<()> {
    let (limits, gpu) = bench.device();
    let copies = (0..bench.sized(COPIES, 1)).map(|_| layer.upload(&gpu)).collect::<Result<Vec<_>>>()?;
    for tokens in bench.counts(&[1, bench.sized(512, 20)]).into_iter().filter(|&tokens| tokens > 0) {
        let x = Random(2).values(tokens * layer.sizes.width);
        let buffers = Buffers::new(&gpu, layer.sizes, &x)?;
        let ops = copies.iter().map(|copy| layer.prepare(&gpu, copy, tokens, lutquant::Precision::Fast));
        let ops = ops.collect::<Result<Vec<_>>>()?;
        let calls = ops.iter().map(|ops| ops.bind(&buffers, tokens)).collect::<Result<Vec<_>>>()?;
        let added = run_checked(&gpu, layer, &calls[0], &buffers, &x)?;

        let steps = bench.sized(if tokens <= 8 { 480 } else { 48 }, 2);
        let calls_at = |step: usize| &calls[step % calls.len()];
        let time = timing::time(&gpu, steps, |pass, step| calls_at(step).iter().for_each(|call| call.record(pass)))?;
        let mut row = Row::new(Op::ExpertLayer, format, tokens, time.wall_us);
        for (stage, name) in STAGES.into_iter().enumerate() {
            let us = timing::gpu_time(&gpu, steps, 3, |pass, step| calls_at(step)[stage].record(pass))?;
            row.details.extend(us.map(|us| (name.into(), (us * 10.0).round() / 10.0)));
        }
        row.details.insert("dispatches".into(), calls[0].iter().map(Call::dispatch_count).sum::<usize>() as f64);
        if let Some(peer) = &bench.peer {
            let (us, theirs) = on_peer(peer, layer, &x, [copies.len(), steps])?;
            check_most_tokens(&added, &theirs, layer.sizes.width)?;
            row.peer_us = Some(us);
        }
        let kernel = Some(format!("{} {}", ops[0].gate_and_up.kernel(tokens), ops[0].down.kernel(tokens)));
        bench.report(Row { model: Some(model.into()), limits, gpu_us: time.gpu_us, kernel, ..row })?;
    }
    Ok(())
}

/// Runs one layer, and gives what it added. Each stage is checked on what the one before it gave, because rounding may
/// change which of two close logits wins.
fn run_checked(gpu: &Context, layer: &Layer, calls: &[Call], buffers: &Buffers, x: &[f32]) -> Result<Vec<f32>> {
    calls.iter().try_for_each(|call| block_on(gpu.submit(call)))?;
    let Sizes { width, experts, slots, .. } = layer.sizes;
    let read = |buffer| block_on(gpu.read::<f32>(buffer));
    let (added, logits) = (less(&read(&buffers.residual)?, x), read(&buffers.logits)?);
    let routing = reference::router(experts, slots, &logits)?;
    ensure!(block_on(gpu.read::<i32>(&buffers.ids))? == routing.ids, "our router picked the wrong experts");
    check("our routing weights", &read(&buffers.routing_weights)?, &routing.weights, Precision::Exact.bound())?;

    let (x, ids) = (sampled_columns(x, width), sampled_columns(&routing.ids, slots));
    let (weights, mut expected) = (sampled_columns(&routing.weights, slots), [Vec::new(), Vec::new()]);
    for ((x, ids), weights) in x.chunks(width).zip(ids.chunks(slots)).zip(weights.chunks(slots)) {
        expected[0].extend(layer.logits(x)?);
        expected[1].extend(layer.added(x, ids, weights)?);
    }
    check("our router's matmul", &sampled_columns(&logits, experts), &expected[0], Precision::Fast.bound())?;
    check("our expert layer", &sampled_columns(&added, width), &expected[1], PRODUCTS * Precision::Fast.bound())?;
    Ok(added)
}

/// The time of a layer, and what the first one added.
fn on_peer(peer: &Backend, layer: &Layer, x: &[f32], [copies, steps]: [usize; 2]) -> Result<(f64, Vec<f32>)> {
    let (mut builder, tokens) = (peer.graph(), x.len() / layer.sizes.width);
    let copies = (0..copies).map(|_| layer.tensors(&mut builder)).collect::<Result<Vec<_>>>()?;
    let start = builder.input_f32(&[layer.sizes.width, tokens], x)?;
    let first = copies[0].apply(&mut builder, start, tokens)?;
    let last = (1..steps).try_fold(first, |x, step| copies[step % copies.len()].apply(&mut builder, x, tokens))?;
    let mut graph = builder.build(&[first, last])?;
    Ok((timing::median_us(steps, || graph.run())?, less(&graph.read_f32(first)?, x)))
}

/// The two sides round their logits differently, so a few tokens get another expert.
fn check_most_tokens(ours: &[f32], theirs: &[f32], width: usize) -> Result<()> {
    let errors = ours.chunks(width).zip(theirs.chunks(width)).map(|(ours, theirs)| reference::nmse(ours, theirs));
    let (tokens, differing) = (errors.len(), errors.filter(|&error| error > PRODUCTS * PEER_BOUND).count());
    ensure!(differing <= tokens / 20, "our expert layer differs from the peer's for {differing} of {tokens} tokens");
    Ok(())
}

fn less(after: &[f32], before: &[f32]) -> Vec<f32> {
    after.iter().zip(before).map(|(after, before)| after - before).collect()
}
