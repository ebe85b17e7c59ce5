//! Qwen3, which norms each head of its queries and keys.

use crate::attention::{Pairs, Rotary};
use crate::blocks::{Attention, FeedForward};
use crate::blueprint::{Blueprint, Reader};
use crate::error::Result;

pub fn describe(file: &Reader<'_>, model: &mut Blueprint) -> Result<()> {
    let rotary = Rotary::read(file, Pairs::Halves)?;
    for layer in file.layers()? {
        model.push(Attention::read(&layer, &rotary)?.with_head_norms(&layer)?);
        model.push(FeedForward::dense(&layer, "ffn_norm")?);
    }
    Ok(())
}
