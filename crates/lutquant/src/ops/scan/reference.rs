//! The scan on the CPU, in f64.

use super::{ScanInputs, ScanShape};
use crate::error::{Result, checked_count, ensure_equal};
use crate::ops::sequences::reference::{SsmOutput, recur};

/// The selective scan of `tokens` tokens for each of `ids`, which choose slots of `state`. A sequence whose id is out
/// of range gives zeros. See [`SsmScan`](crate::SsmScan).
pub fn ssm_scan(
    shape: ScanShape,
    inputs: ScanInputs<&[f32]>,
    state: &[f32],
    ids: &[i32],
    tokens: usize,
) -> Result<SsmOutput> {
    shape.check()?;
    let (ScanInputs { x, dt, a, b, c }, ScanShape { heads, head_size, state_size, groups, .. }) = (inputs, shape);
    let columns = u64::from(checked_count("the number of tokens in all sequences", &[ids.len(), tokens])?);
    ensure_equal("the length of x", x.len(), columns * shape.rows() as u64)?;
    ensure_equal("the length of dt", dt.len(), columns * heads as u64)?;
    ensure_equal("the length of a", a.len(), heads * shape.a_per_head())?;
    ensure_equal("the length of b", b.len(), columns * (groups * state_size) as u64)?;
    ensure_equal("the length of c", c.len(), b.len())?;

    recur(state, ids, [tokens, shape.rows(), state_size], |column, row, state| {
        let head = row / head_size;
        let delta = softplus(dt[column * heads + head].into());
        let dt_x = f64::from(x[column * shape.rows() + row]) * delta;
        let first = (column * groups + row / shape.group_rows()) * state_size;
        let decay_at = |index: usize| (delta * f64::from(a[index])).exp();
        let head_decay = (!shape.a_per_element).then(|| decay_at(head));
        let mut y = 0.0;
        for (n, state) in state.iter_mut().enumerate() {
            let decay = head_decay.unwrap_or_else(|| decay_at(head * state_size + n));
            *state = *state * decay + f64::from(b[first + n]) * dt_x;
            y += *state * f64::from(c[first + n]);
        }
        y
    })
}

fn softplus(v: f64) -> f64 {
    v.max(0.0) + (-v.abs()).exp().ln_1p()
}
