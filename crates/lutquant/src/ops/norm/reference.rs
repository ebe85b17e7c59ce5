//! The RMS norm on the CPU, in f64.

use super::{NormGate, NormShape};
use crate::error::{Result, ensure_equal, ensure_multiple};
use crate::reference::sigmoid;

/// The norm of each column of `x`. `gates` are as many as `x` if the shape has a gate, and otherwise none. See
/// [`RmsNorm`](crate::RmsNorm).
pub fn rms_norm(shape: NormShape, gains: &[f32], x: &[f32], gates: Option<&[f32]>) -> Result<Vec<f32>> {
    let shape = shape.checked(gains.len())?;
    ensure_multiple("the length of x", x.len(), shape.length)?;
    let gates = gates.unwrap_or_default();
    ensure_equal("the number of gates", gates.len(), shape.gate.map_or(0, |_| x.len()))?;
    let gate_at = |index: usize, side: NormGate| match shape.gate == Some(side) {
        true => f64::from(gates[index]) * sigmoid(gates[index].into()),
        false => 1.0,
    };
    let value_at = |index: usize| f64::from(x[index]) * gate_at(index, NormGate::Before);

    let (length, mut y) = (shape.group_length(), Vec::with_capacity(x.len()));
    for group in (0..x.len()).step_by(length.max(1)).map(|start| start..start + length) {
        let mean = group.clone().map(|index| value_at(index).powi(2)).sum::<f64>() / length as f64;
        let rms = (mean + f64::from(shape.epsilon)).sqrt();
        let normed = |index: usize| f64::from(gains[index % gains.len()]) * value_at(index) / rms;
        y.extend(group.map(|index| (normed(index) * gate_at(index, NormGate::After)) as f32));
    }
    Ok(y)
}
