//! The router on the CPU, in f64.

use std::cmp::Ordering;

use super::RouterProblem;
use crate::error::{Result, ensure_multiple};

/// What a router gives, each as `[tokens, slots]`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Routing {
    /// The experts, from the largest logit down.
    pub ids: Vec<i32>,
    /// The softmax of their logits.
    pub weights: Vec<f32>,
}

/// The top `slots` of each token's `experts` logits. See [`Router`](crate::Router).
pub fn router(experts: usize, slots: usize, logits: &[f32]) -> Result<Routing> {
    RouterProblem::new(experts, slots)?;
    ensure_multiple("the number of logits", logits.len(), experts)?;
    let mut routing = Routing { ids: Vec::new(), weights: Vec::new() };
    for logits in logits.chunks(experts) {
        let mut ids: Vec<usize> = (0..experts).collect();
        // The sort is stable, so of equal logits the lower id comes first.
        ids.sort_by(|&a, &b| nan_is_largest(logits[b], logits[a]));
        let odds = ids[..slots].iter().map(|&id| (f64::from(logits[id]) - f64::from(logits[ids[0]])).exp());
        let sum: f64 = odds.clone().sum();
        routing.weights.extend(odds.map(|odds| (odds / sum) as f32));
        routing.ids.extend(ids[..slots].iter().map(|&id| id as i32));
    }
    Ok(routing)
}

fn nan_is_largest(a: f32, b: f32) -> Ordering {
    a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
}
