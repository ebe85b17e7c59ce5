//! Gated DeltaNet on the CPU, in f64.

use super::{DeltaNetInputs, DeltaNetShape};
use crate::error::{Result, checked_count, ensure_equal};
use crate::ops::sequences::reference::{SsmOutput, recur};
use crate::reference::{sigmoid, softplus};

/// Gated DeltaNet over `tokens` tokens for each of `ids`, which choose slots of `state`. A sequence whose id is out of
/// range gives zeros. See [`DeltaNet`](crate::DeltaNet).
pub fn delta_net(
    shape: DeltaNetShape,
    a: &[f32],
    dt_bias: &[f32],
    inputs: DeltaNetInputs<&[f32]>,
    state: &[f32],
    ids: &[i32],
    tokens: usize,
) -> Result<SsmOutput> {
    let shape = shape.checked(a, dt_bias)?;
    let (DeltaNetInputs { q, k, v, alpha, beta }, DeltaNetShape { key_heads, value_heads, head_size, epsilon }) =
        (inputs, shape);
    let columns = u64::from(checked_count("the number of tokens in all sequences", &[ids.len(), tokens])?);
    ensure_equal("the length of q", q.len(), columns * shape.key_length() as u64)?;
    ensure_equal("the length of k", k.len(), q.len())?;
    ensure_equal("the length of v", v.len(), columns * shape.rows() as u64)?;
    ensure_equal("the length of alpha", alpha.len(), columns * value_heads as u64)?;
    ensure_equal("the length of beta", beta.len(), alpha.len())?;

    let normalised = |head: &[f32]| {
        let norm = head.iter().map(|&number| f64::from(number).powi(2)).sum::<f64>().sqrt().max(epsilon.into());
        head.iter().map(|&number| f64::from(number) / norm).collect()
    };
    let [q, k]: [Vec<Vec<f64>>; 2] = [q, k].map(|heads| heads.chunks(head_size.max(1)).map(normalised).collect());
    let dot = |first: &[f64], second: &[f64]| first.iter().zip(second).map(|(a, b)| a * b).sum::<f64>();

    recur(state, ids, [tokens, shape.rows(), head_size], |column, row, state| {
        let head = row / head_size;
        let (gates_at, key_head) = (column * value_heads + head, column * key_heads + head % key_heads);
        let decay = (f64::from(a[head]) * softplus(f64::from(alpha[gates_at]) + f64::from(dt_bias[head]))).exp();
        state.iter_mut().for_each(|state| *state *= decay);
        let error = f64::from(v[column * shape.rows() + row]) - dot(state, &k[key_head]);
        let update = sigmoid(beta[gates_at].into()) * error;
        state.iter_mut().zip(&k[key_head]).for_each(|(state, k)| *state += k * update);
        dot(state, &q[key_head]) / (head_size as f64).sqrt()
    })
}
