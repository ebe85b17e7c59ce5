//! Runs tiny random models against a plain forward pass on the CPU. These tests fail where there is no adapter.

mod command;
mod cpu;
mod tiny;

use std::ops::ControlFlow;

use lutquant::reference::nmse;
use lutquant::{DeviceRequest, Precision};
use lutquant_llama::{Llama, Options};

use crate::tiny::{Tiny, VOCABULARY};

/// An f32 that differs in its last bit may round to the neighbouring f16 in the cache.
const EXACT_BOUND: f64 = 1e-7;
/// The library's bound, for each of the nine matmuls that follow each other.
const FAST_BOUND: f64 = 9.0 * 2e-4;

fn load(tiny: &Tiny, context: usize, batch: usize, precision: Precision) -> Llama {
    let request = DeviceRequest::new().webgpu_limits(precision == Precision::Exact);
    let gpu = pollster::block_on(request.open()).unwrap();
    Llama::load(&gpu, &tiny.model(), Options { context, batch, all_logits: true, precision }).unwrap()
}

fn tokens(count: usize) -> Vec<u32> {
    let mut random = lutquant::synthetic::Random(5);
    (0..count).map(|_| random.below(VOCABULARY) as u32).collect()
}

/// Batches end partway through tiles, and single tokens come both first and beyond one round of `attend_one`.
fn assert_logits(tiny: &Tiny, precision: Precision, bound: f64) {
    let tokens = tokens(280);
    let expected = cpu::logits(tiny, &tokens);
    let (mut llama, mut fed) = (load(tiny, tokens.len(), 150, precision), 0);
    assert_eq!(llama.feed(&[101]).unwrap_err().to_string(), "token 101 is beyond the model's 101 embeddings");
    for (count, outputs) in [(1, 1), (1, 1), (150, 150), (1, 1), (3, 2), (120, 1), (1, 1), (1, 1), (2, 2)] {
        let logits = llama.logits(&tokens[fed..fed + count], outputs).unwrap();
        fed += count;
        let error = nmse(&logits, &expected[(fed - outputs) * VOCABULARY..fed * VOCABULARY]);
        assert!(error <= bound, "{count} tokens up to {fed}: {error:e}");
    }
    assert_eq!(llama.feed(&[0]).unwrap_err().to_string(), "281 tokens are beyond the context of 280");
}

#[test]
fn logits_match_the_cpu_at_default_limits() {
    assert_logits(&Tiny::GROUPED, Precision::Exact, EXACT_BOUND);
}

#[test]
fn logits_match_the_cpu_at_fast() {
    assert_logits(&Tiny::GROUPED, Precision::Fast, FAST_BOUND);
}

#[test]
fn logits_match_the_cpu_with_tied_embeddings_and_an_odd_head_size() {
    assert_logits(&Tiny::ODD, Precision::Exact, EXACT_BOUND);
}

#[test]
fn generating_picks_the_most_likely_tokens() {
    let (tiny, mut text) = (Tiny::GROUPED, tokens(160));
    let keep = |token| {
        text.push(token);
        ControlFlow::Continue(())
    };
    load(&tiny, 165, 150, Precision::Exact).generate(&tokens(160), 6, keep).unwrap();
    assert_eq!(text[160..], cpu::most_likely(&tiny, &text[..165])[159..]);
}

#[test]
fn perplexity_scores_the_second_half_of_whole_chunks() {
    let (tiny, tokens) = (Tiny::GROUPED, tokens(340));
    let mut surprises = Vec::new();
    for chunk in tokens.chunks_exact(165) {
        let logits = cpu::logits(&tiny, &[&[7], &chunk[1..]].concat());
        for (logits, &next) in logits.chunks(VOCABULARY).zip(&chunk[1..]).skip(82) {
            let total: f64 = logits.iter().map(|&logit| f64::from(logit).exp()).sum();
            surprises.push(total.ln() - f64::from(logits[next as usize]));
        }
    }
    let expected = (surprises.iter().sum::<f64>() / surprises.len() as f64).exp();
    let actual = lutquant_llama::perplexity(&mut load(&tiny, 165, 150, Precision::Exact), &tokens, Some(7)).unwrap();
    assert!((actual / expected - 1.0).abs() < 1e-4, "{actual} against {expected}");
}
