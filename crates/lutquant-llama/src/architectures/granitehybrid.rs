//! Granite 4.0-H: Mamba-2 in most layers, and constant scales throughout.

use lutquant::files::Value;

use crate::attention::{Pairs, Rotary};
use crate::blocks::{Attention, FeedForward, Mamba};
use crate::blueprint::{Blueprint, Reader, Scales};
use crate::error::Result;

pub fn describe(file: &Reader<'_>, model: &mut Blueprint) -> Result<()> {
    model.scales = Scales {
        embedding: file.factor("embedding_scale")?.unwrap_or(1.0),
        residual: file.factor("residual_scale")?.unwrap_or(1.0),
        logits: file.factor("logit_scale")?.unwrap_or(1.0).recip(),
    };
    let rotates = file.get("rope.scaling.finetuned", "true or false", Value::as_bool)?.unwrap_or(true);
    let rotary = if rotates { Rotary::read(file, Pairs::Adjacent)?.with_divisors(file)? } else { Rotary::none(file)? };
    for layer in file.layers()? {
        if layer.count("attention.head_count_kv")? == Some(0) {
            model.push(Mamba::read(&layer)?);
        } else {
            model.push(Attention::read(&layer, &rotary)?.with_scale(file.factor("attention.scale")?));
        }
        model.push(match file.count("expert_count")? {
            None | Some(0) => FeedForward::dense(&layer, "ffn_norm")?,
            Some(_) => FeedForward::experts(&layer, "ffn_norm", "feed_forward_length")?.with_shared(&layer)?,
        });
    }
    Ok(())
}
