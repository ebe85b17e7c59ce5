//! The scan on the CPU, in f64.

use super::{ScanInputs, ScanShape};
use crate::error::{Result, checked_count, ensure_equal};
use crate::ops::sequences::reference::{SsmOutput, recur};
use crate::reference::{sigmoid, softplus};

/// The options of a [`ScanBuilder`](crate::ScanBuilder), for [`ssm_scan_fused`]. By default it has none.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ScanFusion<'a> {
    /// `[heads]`
    pub dt_bias: Option<&'a [f32]>,
    /// `[heads]`
    pub skip: Option<&'a [f32]>,
    /// In the shape of `x`.
    pub gates: Option<&'a [f32]>,
}

/// The selective scan of `tokens` tokens for each of `ids`, which choose slots of `state`. A sequence whose id is out
/// of range gives zeros. See [`SsmScan`](crate::SsmScan).
pub fn ssm_scan(
    shape: ScanShape,
    inputs: ScanInputs<&[f32]>,
    state: &[f32],
    ids: &[i32],
    tokens: usize,
) -> Result<SsmOutput> {
    ssm_scan_fused(shape, inputs, ScanFusion::default(), state, ids, tokens)
}

/// As [`ssm_scan`], with a bias on `dt`, a skip term and a gate, as far as `fusion` has them.
pub fn ssm_scan_fused(
    shape: ScanShape,
    inputs: ScanInputs<&[f32]>,
    fusion: ScanFusion<'_>,
    state: &[f32],
    ids: &[i32],
    tokens: usize,
) -> Result<SsmOutput> {
    let ScanFusion { dt_bias, skip, gates } = fusion;
    shape.check()?;
    shape.check_constants(dt_bias, skip)?;
    let (ScanInputs { x, dt, a, b, c }, ScanShape { heads, head_size, state_size, groups, .. }) = (inputs, shape);
    let columns = u64::from(checked_count("the number of tokens in all sequences", &[ids.len(), tokens])?);
    ensure_equal("the length of x", x.len(), columns * shape.rows() as u64)?;
    ensure_equal("the length of dt", dt.len(), columns * heads as u64)?;
    ensure_equal("the length of a", a.len(), heads * shape.a_per_head())?;
    ensure_equal("the length of b", b.len(), columns * (groups * state_size) as u64)?;
    ensure_equal("the length of c", c.len(), b.len())?;
    ensure_equal("the number of gates", gates.unwrap_or(x).len(), x.len())?;

    recur(state, ids, [tokens, shape.rows(), state_size], |column, row, state| {
        let (head, at) = (row / head_size, column * shape.rows() + row);
        let delta = softplus(f64::from(dt[column * heads + head]) + dt_bias.map_or(0.0, |bias| bias[head].into()));
        let dt_x = f64::from(x[at]) * delta;
        let first = (column * groups + row / shape.group_rows()) * state_size;
        let decay_at = |index: usize| (delta * f64::from(a[index])).exp();
        let head_decay = (!shape.a_per_element).then(|| decay_at(head));
        let mut y = skip.map_or(0.0, |d| f64::from(d[head]) * f64::from(x[at]));
        for (n, state) in state.iter_mut().enumerate() {
            let decay = head_decay.unwrap_or_else(|| decay_at(head * state_size + n));
            *state = *state * decay + f64::from(b[first + n]) * dt_x;
            y += *state * f64::from(c[first + n]);
        }
        y * gates.map_or(1.0, |gates| f64::from(gates[at]) * sigmoid(gates[at].into()))
    })
}
