//! Qwen3.5: Gated DeltaNet in most layers, and gated attention in the others.

use lutquant::files::Value;

use crate::attention::{Pairs, Rotary};
use crate::blocks::{Attention, DeltaNet, FeedForward};
use crate::blueprint::{Blueprint, Reader};
use crate::error::{Result, malformed, unsupported};

pub fn describe(file: &Reader<'_>, model: &mut Blueprint) -> Result<()> {
    describe_with(file, model, |layer| FeedForward::dense(layer, "post_attention_norm"))
}

pub(super) fn describe_with(
    file: &Reader<'_>,
    model: &mut Blueprint,
    feed_forward: fn(&Reader<'_>) -> Result<FeedForward>,
) -> Result<()> {
    let rotary = Rotary::read(file, Pairs::Halves)?;
    ensure_text_turns_every_pair(file, rotary.pairs)?;
    let interval = file.size_or("full_attention_interval", 4)?;
    // The last blocks may draft tokens for speculative decoding.
    let (layers, drafting) = (file.layers()?, file.count("nextn_predict_layers")?.unwrap_or(0));
    let count = layers.len().saturating_sub(drafting);
    if count == 0 {
        return Err(malformed(format!("{} is {drafting}, which leaves no layer", file.key("nextn_predict_layers"))));
    }
    for layer in layers {
        if layer.index() >= count {
            layer.skip_layer();
            continue;
        }
        if (layer.index() + 1).is_multiple_of(interval) {
            model.push(Attention::gated(&layer, &rotary)?.with_head_norms(&layer)?);
        } else {
            model.push(DeltaNet::read(&layer)?);
        }
        model.push(feed_forward(&layer)?);
    }
    Ok(())
}

/// The sections deal the pairs out to three axes in turn, which all take a text's position. Pairs left over take none.
fn ensure_text_turns_every_pair(file: &Reader<'_>, pairs: usize) -> Result<()> {
    const KEY: &str = "rope.dimension_sections";
    let read = |value: &Value| {
        let sections: Vec<u16> =
            value.as_array()?.iter().map(|size| size.as_u64()?.try_into().ok()).collect::<Option<_>>()?;
        <[u16; 4]>::try_from(sections).ok()
    };
    let Some(sections) = file.get(KEY, "four counts", read)? else { return Ok(()) };
    let total: usize = sections.map(usize::from).iter().sum();
    if total > 0 && (0..pairs.min(total)).all(|pair| pair / 3 < sections[pair % 3].into()) {
        return Ok(());
    }
    Err(unsupported(format!("{} = {sections:?}", file.key(KEY)), "it leaves some rotary pairs without a position"))
}
