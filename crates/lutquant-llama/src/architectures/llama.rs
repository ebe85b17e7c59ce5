//! Llama, and the many models in its mould, such as Mistral Small and SmolLM2.

use crate::attention::{Pairs, Rotary};
use crate::blocks::{Attention, FeedForward};
use crate::blueprint::{Blueprint, Reader};
use crate::error::Result;

pub fn describe(file: &Reader<'_>, model: &mut Blueprint) -> Result<()> {
    let rotary = Rotary::read(file, Pairs::Adjacent)?.with_divisors(file)?;
    for layer in file.layers()? {
        model.push(Attention::read(&layer, &rotary)?);
        model.push(FeedForward::dense(&layer, "ffn_norm")?);
    }
    Ok(())
}
