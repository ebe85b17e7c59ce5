//! Holds a tiny model to llama.cpp's figures for its f32 twin, which `cargo xtask fixtures` makes.

use std::sync::LazyLock;

use lutquant::{Context, Precision};
use lutquant_llama::{Model, ModelFile, perplexity};
use serde_json::Value;
use xtask_models::{GREEDY_PROMPT, GREEDY_TOKENS, SCORED_CHUNK, SCORED_CHUNKS};

use crate::common::*;

pub static FIXTURES: LazyLock<Value> = LazyLock::new(|| serde_json::from_str(include_str!("llama_cpp.json")).unwrap());
const TEXT: &str = include_str!("../../LICENSE-APACHE");

pub fn at_exact(name: &str) {
    let (file, expected) = (tiny(name), &FIXTURES["models"][name]);
    let (mut model, tokenizer) = (for_chunks(&AT_WEBGPU_LIMITS, &file, Precision::Exact), file.tokenizer().wait());
    let mut decoder = tokenizer.decode();
    let tokens = greedy(&mut model, &tokenizer.encode(GREEDY_PROMPT).unwrap(), GREEDY_TOKENS);
    assert_eq!(tokens.into_iter().map(|token| decoder.push(token)).collect::<String>(), expected["greedy"]);

    // In one batch, in several, and a token at a time.
    let tokens = random_tokens(BATCH);
    let in_one = model.logits(&tokens, BATCH).wait();
    let after = |count: usize| in_one.chunks(file.config().vocabulary).nth(count - 1).unwrap();
    for ends in [vec![1, 14, 17, BATCH], (1..=BATCH).collect()] {
        ends.into_iter().for_each(|end| assert_same_logits(&model.logits(&tokens[..end], 1).wait(), after(end)));
    }
    assert_perplexity(model, &file, expected, 3e-4);
}

pub fn at_fast(name: &str) {
    let file = tiny(name);
    assert_perplexity(for_chunks(&WITH_ALL_FEATURES, &file, Precision::Fast), &file, &FIXTURES["models"][name], 0.05);
}

fn for_chunks(gpu: &Context, file: &ModelFile, precision: Precision) -> Model {
    Model::builder(gpu, file).context(SCORED_CHUNK).batch(BATCH).outputs(BATCH).precision(precision).load().wait()
}

fn assert_perplexity(model: Model, file: &ModelFile, expected: &Value, tolerance: f64) {
    let tokenizer = file.tokenizer().wait();
    // git may have checked it out with other line ends.
    let tokens = tokenizer.encode(&TEXT.replace("\r\n", "\n")).unwrap();
    let actual = perplexity(&mut model.into(), &tokens[..SCORED_CHUNKS * SCORED_CHUNK], tokenizer.start).unwrap();
    let expected = expected["perplexity"].as_f64().unwrap();
    assert!((actual / expected - 1.0).abs() < tolerance, "{actual} against llama.cpp's {expected}");
}
