//! The norm, the router, Gated DeltaNet and whole expert layers, against the chains of ggml's ops that they replace.

use anyhow::Result;
use lutquant::synthetic::Random;
use lutquant::{Format, NormGate, NormShape, Precision};
use pollster::block_on;

use super::Comparison;
use super::matmul::{BOUND, COLUMN_COUNTS, run};
use crate::ggml::F32;
use crate::layers::experts::{Buffers, Sizes};
use crate::layers::{EPSILON, delta_net, experts, gains};

/// ggml's own bound for all but matmuls.
const F32_BOUND: f64 = 1e-7;

pub fn norms(comparison: &mut Comparison) -> Result<()> {
    let (gpu, n) = (comparison.gpu.clone(), 7);
    // The length of a group, the groups, and those that have gains of their own.
    for ([length, groups, gain_groups], gate) in [
        ([4096, 1, 1], None),
        ([128, 6, 1], None),
        ([700, 4, 4], Some(NormGate::Before)),
        ([128, 6, 1], Some(NormGate::After)),
    ] {
        let (gains, count) = (gains(length * gain_groups, 1), n * groups * length);
        let (x, gates) = (Random(2).values(count), Random(3).values(count));
        let shape = gate.into_iter().fold(NormShape::new(groups * length, EPSILON).groups(groups), NormShape::gate);
        let mut op = block_on(gpu.rms_norm(shape, &gains).prepare())?;
        if gate.is_some() {
            op = op.with_gates(&block_on(gpu.create_buffer(&gates))?);
        }
        let ours = run(&gpu, &x, &vec![f32::NAN; count], |x, y| op.bind(x, y, n))?;
        let theirs = comparison.ggml(|graph| {
            let (x, gates) =
                (graph.input_f32(&[length, groups, n], &x)?, graph.input_f32(&[length, groups, n], &gates)?);
            let gains = graph.input_f32(&[length, gain_groups], &gains)?;
            let x = if gate == Some(NormGate::Before) { graph.swiglu_split(gates, x)? } else { x };
            let normed = graph.rms_norm(x, gains, EPSILON)?;
            if gate == Some(NormGate::After) { graph.swiglu_split(gates, normed) } else { Ok(normed) }
        })?;
        comparison.report(format!("rms_norm {groups} groups of {length}, gate {gate:?}"), &ours, &theirs, F32_BOUND);
    }
    Ok(())
}

pub fn routers(comparison: &mut Comparison) -> Result<()> {
    let (gpu, tokens) = (comparison.gpu.clone(), 9);
    for (experts, slots) in [(32, 4), (128, 8), (512, 10)] {
        let logits: Vec<f32> = Random(1).values(tokens * experts).iter().map(|draw| 8.0 * draw).collect();
        let (op, ids) = (block_on(gpu.router(experts, slots).prepare())?, vec![-1; tokens * slots]);
        let ids = block_on(gpu.create_buffer(&ids))?;
        let weights = run(&gpu, &logits, &vec![f32::NAN; tokens * slots], |x, y| op.bind(x, &ids, y, tokens))?;
        let ids: Vec<f32> = block_on(gpu.read::<i32>(&ids))?.into_iter().map(|id| id as f32).collect();

        // Only f32 can be read from a graph, so the ids look themselves up.
        let numbers: Vec<f32> = (0..tokens * experts).map(|index| (index % experts) as f32).collect();
        for (name, ours, table, bound) in [("ids", ids, &numbers, 0.0), ("weights", weights, &logits, F32_BOUND)] {
            let theirs = comparison.ggml(|graph| {
                let logits = graph.input_f32(&[experts, tokens], &logits)?;
                let table = graph.input(F32, &[1, experts, tokens], bytemuck::cast_slice(table))?;
                let ids = graph.top_k(logits, slots)?;
                let chosen = graph.get_rows(table, ids)?;
                let rows = graph.reshape(chosen, &[slots, tokens])?;
                if name == "ids" { Ok(chosen) } else { graph.soft_max(rows) }
            })?;
            comparison.report(format!("router {slots} of {experts}, {name}"), &ours, &theirs, bound);
        }
    }
    Ok(())
}

pub fn expert_layers(comparison: &mut Comparison) -> Result<()> {
    let gpu = comparison.gpu.clone();
    for (format, is_gpt_oss) in [(Format::Mxfp4, true), (Format::Iq3S, false)] {
        let sizes = Sizes { width: 512, inner_width: 256, experts: 8, slots: 3, is_gpt_oss };
        let layer = experts::Layer::random(sizes, format, 4.0);
        let weights = layer.upload(&gpu)?;
        for tokens in COLUMN_COUNTS {
            let x = Random(2).values(tokens * sizes.width);
            let buffers = Buffers::new(&gpu, sizes, &x)?;
            // ggml's CPU back end does not round the inputs of an F32 router either.
            for call in layer.prepare(&gpu, &weights, tokens, Precision::Exact)?.bind(&buffers, tokens)? {
                block_on(gpu.submit(&call))?;
            }
            let theirs = comparison.ggml(|graph| {
                let x = graph.input_f32(&[sizes.width, tokens], &x)?;
                layer.tensors(graph)?.apply(graph, x, tokens)
            })?;
            let case = format!("expert_layer {format}{} tokens={tokens}", if is_gpt_oss { " as gpt-oss" } else { "" });
            comparison.report(case, &block_on(gpu.read(&buffers.residual))?, &theirs, BOUND);
        }
    }
    Ok(())
}

pub fn delta_nets(comparison: &mut Comparison) -> Result<()> {
    let gpu = comparison.gpu.clone();
    for sizes @ [key_heads, heads, size] in [[2, 4, 128], [3, 9, 20]] {
        for tokens in [1, 100] {
            let layer = delta_net::Layer::random(sizes, tokens, 3);
            let (ours, theirs) = (layer.bind(&gpu)?.run(&gpu)?, comparison.ggml(|graph| layer.in_graph(graph))?);
            comparison.report(
                format!("delta_net {key_heads} and {heads} heads of {size} n={tokens}"),
                &ours,
                &theirs,
                F32_BOUND,
            );
        }
    }
    Ok(())
}
