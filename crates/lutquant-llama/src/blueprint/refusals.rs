//! Leaving out a key or a tensor that changes the result would give wrong text and no error.

use lutquant::files::Value;

use super::Reader;
use crate::error::{Result, malformed, unsupported};

/// Keys that none of our architectures applies: what each asks for, and the values at which it asks for nothing.
const INERT_AT: &[(&str, &str, &[f64])] = &[
    ("attention.causal", "attention to later tokens", &[1.0]),
    ("attention.max_alibi_bias", "ALiBi", &[0.0]),
    ("attention.clamp_kqv", "clamped queries, keys and values", &[0.0]),
    ("attention.temperature_scale", "a temperature that grows with the position", &[0.0]),
    ("attn_logit_softcapping", "capped scores", &[0.0]),
    ("final_logit_softcapping", "capped logits", &[0.0]),
    ("expert_weights_scale", "scaled routing weights", &[0.0, 1.0]),
    ("expert_gating_func", "a router without a softmax", &[0.0, 1.0]),
    ("expert_group_count", "experts in groups", &[0.0, 1.0]),
    ("pooling_type", "embeddings in place of text", &[0.0]),
];

/// Keys that may only repeat another, since we have one value for both.
const SAME_AS: &[(&str, &str)] = &[
    ("attention.key_length_swa", "attention.key_length"),
    ("attention.value_length_swa", "attention.value_length"),
    ("rope.dimension_count_swa", "rope.dimension_count"),
    ("rope.freq_base_swa", "rope.freq_base"),
];

pub(super) fn refuse_keys(file: &Reader<'_>) -> Result<()> {
    let stated = |key: &str, value: &Value| format!("{} = {value}", file.key(key));
    for &(key, meaning, inert) in INERT_AT {
        if let Some(value) =
            file.value(key).filter(|value| !number(value).is_some_and(|number| inert.contains(&number)))
        {
            return Err(unsupported(stated(key, value), format!("it asks for {meaning}")));
        }
    }
    for &(key, other) in SAME_AS {
        if let Some(value) = file.value(key).filter(|value| number(value) != file.value(other).and_then(number)) {
            return Err(unsupported(stated(key, value), format!("it must equal {}", file.key(other))));
        }
    }
    Ok(())
}

pub(super) fn refuse_unused_tensors(file: &Reader<'_>) -> Result<()> {
    let (used, layers) = (file.used.borrow(), file.size("block_count")?);
    // lutquant-files attaches a matrix's scale to it. That of its input serves only those who quantize the input to FP4.
    let is_companion = |name: &str| {
        let stem = name.strip_suffix(".scale").or_else(|| name.strip_suffix(".input_scale"));
        stem.is_some_and(|stem| used.contains_key(stem) || used.contains_key(format!("{stem}.weight").as_str()))
    };
    let mut names = file.header.tensors().into_iter().map(|info| info.name());
    let Some(name) = names.find(|name| !used.contains_key(name) && !is_companion(name)) else { return Ok(()) };
    let layer = name.strip_prefix("blk.").and_then(|rest| rest.split('.').next()?.parse::<usize>().ok());
    Err(if layer.is_some_and(|layer| layer >= layers) {
        malformed(format!("{} is {layers}, but the file has tensor {name}", file.key("block_count")))
    } else {
        unsupported(format!("tensor {name}"), format!("it is no part of a '{}' model", file.architecture))
    })
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or(value.as_bool().map(f64::from))
}
