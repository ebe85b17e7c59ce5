//! OpenAI's gpt-oss: sinks, a window in every other layer, and experts with a clamped gate.

use lutquant::Gate;

use crate::attention::{Pairs, Rotary};
use crate::blocks::{Attention, FeedForward};
use crate::blueprint::{Blueprint, Reader};
use crate::error::Result;

pub fn describe(file: &Reader<'_>, model: &mut Blueprint) -> Result<()> {
    let rotary = Rotary::read(file, Pairs::Halves)?;
    let (window, period) =
        (file.size("attention.sliding_window")?, file.size_or("attention.sliding_window_pattern", 2)?);
    for layer in file.layers()? {
        let window = (!(layer.index() + 1).is_multiple_of(period)).then_some(window);
        model.push(Attention::read(&layer, &rotary)?.with_sinks(&layer)?.with_window(window));
        let experts = FeedForward::experts(&layer, "post_attention_norm", "expert_feed_forward_length")?;
        model.push(experts.with_gate(Gate::SwiGluGptOss));
    }
    Ok(())
}
