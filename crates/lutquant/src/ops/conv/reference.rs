//! The convolution on the CPU, in f64.

use super::{ConvInputs, ConvShape};
use crate::error::{Result, checked_count, ensure_equal};
use crate::ops::sequences::reference::{SsmOutput, recur};
use crate::reference::sigmoid;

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
        if shape.silu { sum * sigmoid(sum) } else { sum }
    })
}
