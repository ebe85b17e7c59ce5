//! Qwen2 and Qwen2.5. Their queries, keys and values have biases, which a matrix brings along by itself.

use crate::attention::{Pairs, Rotary};
use crate::blocks::{Attention, FeedForward};
use crate::blueprint::{Blueprint, Reader};
use crate::error::Result;

pub fn describe(file: &Reader<'_>, model: &mut Blueprint) -> Result<()> {
    let rotary = Rotary::read(file, Pairs::Halves)?;
    for layer in file.layers()? {
        model.push(Attention::read(&layer, &rotary)?);
        model.push(FeedForward::dense(&layer, "ffn_norm")?);
    }
    Ok(())
}
