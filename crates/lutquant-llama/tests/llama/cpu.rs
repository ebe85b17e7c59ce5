//! A Llama forward pass, as its formulas read.

use half::f16;
use lutquant::reference;

use crate::tiny::{EPSILON, LAYERS, ROPE_BASE, Tiny, VOCABULARY, WIDTH};

/// The logits after each of `tokens`.
pub fn logits(tiny: &Tiny, tokens: &[u32]) -> Vec<f32> {
    let model = tiny.model();
    let tensor = |name: &str| model.tensor(&format!("{name}.weight")).unwrap();
    let vector = |name: &str| reference::dequantize(&tensor(name), 0..1).unwrap();
    let times = |name: &str, x: &[f32]| reference::matmul(&tensor(name), x, tokens.len()).unwrap();
    let add = |x: &mut [f32], y: Vec<f32>| x.iter_mut().zip(y).for_each(|(x, y)| *x += y);
    let halves = |x: Vec<f32>| x.into_iter().map(|x| f16::from_f32(x).to_f32()).collect::<Vec<_>>();

    let ids: Vec<i32> = tokens.iter().map(|&token| token as i32).collect();
    let mut x = reference::get_rows(&tensor("token_embd"), &ids).unwrap();
    for layer in 0..LAYERS {
        let part = |name: &str| format!("blk.{layer}.{name}");
        let normed = rms_norm(&x, &vector(&part("attn_norm")));
        let q = rotate(tiny, times(&part("attn_q"), &normed), tiny.heads, &vector("rope_freqs"));
        let k = rotate(tiny, times(&part("attn_k"), &normed), tiny.kv_heads, &vector("rope_freqs"));
        let attended = attend(tiny, &q, &halves(k), &halves(times(&part("attn_v"), &normed)));
        add(&mut x, times(&part("attn_output"), &attended));

        let normed = rms_norm(&x, &vector(&part("ffn_norm")));
        let (gate, up) = (times(&part("ffn_gate"), &normed), times(&part("ffn_up"), &normed));
        let gated: Vec<f32> = gate.iter().zip(up).map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up).collect();
        add(&mut x, times(&part("ffn_down"), &gated));
    }
    times(if tiny.is_tied { "token_embd" } else { "output" }, &rms_norm(&x, &vector("output_norm")))
}

/// The most likely token after each of `tokens`.
pub fn most_likely(tiny: &Tiny, tokens: &[u32]) -> Vec<u32> {
    let best = |logits: &[f32]| (0..).zip(logits).max_by(|a, b| a.1.total_cmp(b.1)).unwrap().0;
    logits(tiny, tokens).chunks(VOCABULARY).map(best).collect()
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn rms_norm(x: &[f32], gains: &[f32]) -> Vec<f32> {
    let normed = x.chunks(WIDTH).flat_map(|x| {
        let rms = (dot(x, x) / WIDTH as f32 + EPSILON).sqrt();
        x.iter().zip(gains).map(move |(x, gain)| x / rms * gain)
    });
    normed.collect()
}

fn rotate(tiny: &Tiny, mut x: Vec<f32>, heads: usize, slowing: &[f32]) -> Vec<f32> {
    for (index, head) in x.chunks_mut(tiny.head_size).enumerate() {
        for (pair, (numbers, &slowing)) in head.chunks_mut(2).zip(slowing).enumerate() {
            let frequency = f64::from(ROPE_BASE).powf(-2.0 * pair as f64 / tiny.turning as f64) / f64::from(slowing);
            let (sin, cos) = ((index / heads) as f64 * frequency).sin_cos();
            let (a, b) = (f64::from(numbers[0]), f64::from(numbers[1]));
            numbers.copy_from_slice(&[(a * cos - b * sin) as f32, (a * sin + b * cos) as f32]);
        }
    }
    x
}

fn attend(tiny: &Tiny, q: &[f32], k: &[f32], v: &[f32]) -> Vec<f32> {
    let Tiny { heads, kv_heads, head_size, .. } = *tiny;
    let mut attended = Vec::new();
    for (index, query) in q.chunks(head_size).enumerate() {
        let (token, kv_head) = (index / heads, index % heads / (heads / kv_heads));
        let start = |position: usize| (position * kv_heads + kv_head) * head_size;
        let score = |position| dot(query, &k[start(position)..]) / (head_size as f32).sqrt();
        let weights: Vec<f32> = (0..=token).map(|position| score(position).exp()).collect();
        let weighted = |at: usize| (0..=token).map(|position| weights[position] * v[start(position) + at]).sum::<f32>();
        let total: f32 = weights.iter().sum();
        attended.extend((0..head_size).map(|at| weighted(at) / total));
    }
    attended
}
