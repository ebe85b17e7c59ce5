//! Qwen3.5 with experts, and a shared one behind a gate.

use super::qwen35;
use crate::blocks::FeedForward;
use crate::blueprint::{Blueprint, Reader};
use crate::error::Result;

pub fn describe(file: &Reader<'_>, model: &mut Blueprint) -> Result<()> {
    qwen35::describe_with(file, model, |layer| {
        FeedForward::experts(layer, "post_attention_norm", "expert_feed_forward_length")?.with_gated_shared(layer)
    })
}
