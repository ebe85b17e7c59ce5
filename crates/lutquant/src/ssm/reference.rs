//! The scan and the convolution on the CPU, in f64.

use super::{ConvInputs, ConvShape, ScanInputs, ScanShape};
use crate::error::{Result, checked_count, ensure_equal, ensure_multiple};
use crate::reference::zeros;

/// What a scan or a convolution gives.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SsmOutput {
    /// In the shape of `x`.
    pub y: Vec<f32>,
    /// The final state of each sequence in turn.
    pub state: Vec<f32>,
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
        let step = softplus(dt[column * heads + head].into());
        let drive = f64::from(x[column * shape.rows() + row]) * step;
        let first = (column * groups + row / shape.group_rows()) * state_size;
        let decay_at = |index: usize| (step * f64::from(a[index])).exp();
        let head_decay = (!shape.a_per_element).then(|| decay_at(head));
        let mut y = 0.0;
        for (n, state) in state.iter_mut().enumerate() {
            let decay = head_decay.unwrap_or_else(|| decay_at(head * state_size + n));
            *state = *state * decay + f64::from(b[first + n]) * drive;
            y += *state * f64::from(c[first + n]);
        }
        y
    })
}

/// The causal convolution of `tokens` tokens for each of `ids`, which choose slots of `history`. A sequence whose id
/// is out of range gives zeros. See [`SsmConv`](crate::SsmConv).
pub fn ssm_conv(
    shape: ConvShape,
    inputs: ConvInputs<&[f32]>,
    history: &[f32],
    ids: &[i32],
    tokens: usize,
) -> Result<SsmOutput> {
    shape.check()?;
    let (ConvInputs { x, weights, bias }, ConvShape { channels, width, .. }) = (inputs, shape);
    shape.check_bias(bias.is_some())?;
    let columns = u64::from(checked_count("the number of tokens in all sequences", &[ids.len(), tokens])?);
    ensure_equal("the length of x", x.len(), columns * channels as u64)?;
    ensure_equal("the number of weights", weights.len(), channels * width)?;
    ensure_equal("the length of the bias", bias.map_or(channels, <[f32]>::len), channels)?;

    recur(history, ids, [tokens, channels, width - 1], |column, channel, history| {
        history.push(x[column * channels + channel].into());
        let products = history.iter().zip(&weights[channel * width..]).map(|(x, &weight)| x * f64::from(weight));
        let sum = products.sum::<f64>() + bias.map_or(0.0, |bias| bias[channel].into());
        history.remove(0);
        if shape.silu { sum / (1.0 + (-sum).exp()) } else { sum }
    })
}

fn softplus(v: f64) -> f64 {
    v.max(0.0) + (-v.abs()).exp().ln_1p()
}

/// Takes each row of each sequence through its tokens. `advance` gets a column, a row and that row's state.
fn recur(
    slots: &[f32],
    ids: &[i32],
    [tokens, rows, state_size]: [usize; 3],
    advance: impl Fn(usize, usize, &mut Vec<f64>) -> f64,
) -> Result<SsmOutput> {
    ensure_multiple("the length of the state", slots.len(), rows * state_size)?;
    // Empty slots cannot be counted, so every id that is not negative finds one.
    let slot_count = slots.len().checked_div(rows * state_size).unwrap_or(usize::MAX);
    let mut output = SsmOutput { y: zeros(&[ids.len(), tokens, rows])?, state: zeros(&[ids.len(), rows, state_size])? };
    for (sequence, &id) in ids.iter().enumerate() {
        let Some(slot) = usize::try_from(id).ok().filter(|&slot| slot < slot_count) else { continue };
        for row in 0..rows {
            let initial = &slots[slot * (rows * state_size) + row * state_size..][..state_size];
            let mut state: Vec<f64> = initial.iter().map(|&value| value.into()).collect();
            for column in sequence * tokens..(sequence + 1) * tokens {
                output.y[column * rows + row] = advance(column, row, &mut state) as f32;
            }
            let finished = &mut output.state[(sequence * rows + row) * state_size..];
            finished.iter_mut().zip(state).for_each(|(rounded, value)| *rounded = value as f32);
        }
    }
    Ok(output)
}
