//! Perplexity, by the method of llama.cpp's `llama-perplexity`.

use anyhow::{Context, Result, ensure};

use crate::Llama;

/// Cuts `tokens` into whole chunks of the model's context, and scores the second half of each, given its first half.
/// `start`, if the model wants one, replaces each chunk's first token.
pub fn perplexity(llama: &mut Llama, tokens: &[u32], start: Option<u32>) -> Result<f64> {
    let (context, batch) = (llama.options().context, llama.options().batch);
    ensure!(context >= 4, "a chunk of {context} tokens leaves nothing to score");
    ensure!(tokens.len() >= context, "the text has {} tokens, fewer than one chunk of {context}", tokens.len());
    let mut surprises = Vec::new();
    for chunk in tokens.chunks_exact(context) {
        let (given, scored) = chunk.split_at(context / 2);
        llama.rewind(0);
        llama.feed(&[&[start.unwrap_or(given[0])], &given[1..]].concat())?;
        for (inputs, targets) in scored[..scored.len() - 1].chunks(batch).zip(scored[1..].chunks(batch)) {
            let logits = llama.logits(inputs, inputs.len())?;
            for (logits, &target) in logits.chunks(logits.len() / inputs.len()).zip(targets) {
                let logit = logits.get(target as usize).with_context(|| format!("token {target} has no logit"))?;
                surprises.push(log_sum_exp(logits) - f64::from(*logit));
            }
        }
    }
    Ok((surprises.iter().sum::<f64>() / surprises.len() as f64).exp())
}

fn log_sum_exp(logits: &[f32]) -> f64 {
    let most = logits.iter().copied().fold(f32::MIN, f32::max);
    f64::from(most) + logits.iter().map(|logit| f64::from((logit - most).exp())).sum::<f64>().ln()
}
