//! Per-tensor and per-expert scales, which files keep in a tensor of their own.

use crate::{ElementType, ErrorKind, Span, TensorInfo};

/// Where a tensor's scales are stored, and how they act on its weights.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ScaleSource {
    name: String,
    pub(crate) span: Span,
    action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Action {
    Multiplies,
    Divides,
}

impl ScaleSource {
    /// Accepts `scale` if it is one F32 for all of `weights`, or one for each of its matrices.
    pub(crate) fn new(weights: &TensorInfo, scale: &TensorInfo, action: Action) -> Result<Box<Self>, ErrorKind> {
        let experts: u64 = weights.shape.iter().rev().skip(2).product();
        if scale.element_type == ElementType::F32 && [1, experts].contains(&scale.weight_count()) {
            return Ok(Box::new(Self { name: scale.name.clone(), span: scale.data, action }));
        }
        let per_expert = if experts > 1 { format!(" or one for each of {experts} experts") } else { String::new() };
        let reason = format!("{} should be one F32{per_expert}", scale.summary());
        Err(ErrorKind::BadScale { tensor: weights.name.clone(), reason })
    }
}

/// Turns the bytes of `tensor`'s scale source, if it has one, into multipliers.
pub(crate) fn multipliers(tensor: &TensorInfo, bytes: &[u8]) -> Result<Vec<f32>, ErrorKind> {
    let bad_scale = |reason| ErrorKind::BadScale { tensor: tensor.name.clone(), reason };
    let expected = tensor.scale.as_ref().map_or(0, |source| source.span.len());
    if bytes.len() as u64 != expected {
        return Err(bad_scale(format!("{} bytes were given, but its scales take {expected}", bytes.len())));
    }
    let Some(source) = &tensor.scale else { return Ok(Vec::new()) };
    let multiplier = |(index, &bytes): (usize, &[u8; 4])| {
        let stored = f32::from_le_bytes(bytes);
        let multiplier = match source.action {
            Action::Multiplies => stored,
            Action::Divides => stored.recip(),
        };
        if multiplier.is_finite() {
            return Ok(multiplier);
        }
        Err(bad_scale(format!("value {index} of '{}' is {stored:?}, which gives no finite multiplier", source.name)))
    };
    bytes.as_chunks().0.iter().enumerate().map(multiplier).collect()
}
