//! IQ1_S and IQ1_M for [lutquant](https://docs.rs/lutquant): each group of 8 weights is one of 2048 ternary vectors,
//! shifted by ±⅛ and scaled.
//!
//! The formats and their codebook originate in [ggml](https://github.com/ggml-org/ggml) (MIT licence).

mod iq1_m;
mod iq1_s;

pub use iq1_m::Iq1M;
pub use iq1_s::Iq1S;

use lutquant_block::codebook;
use lutquant_block::decoder::Table;

static CODEBOOK: [[i8; 8]; 2048] = codebook::parse(include_str!("../codebooks/iq1.txt"));

/// An entry is eight nibbles in one word, as ternary.wgsl describes: half the memory and bank conflicts of bytes.
const TABLE: Table = Table { entries: 2048, entry_words: 1, words: || CODEBOOK.iter().map(nibbles).collect() };

/// The largest sub-scale times the largest shifted value.
const LARGEST_LEVEL: f32 = 15.0 * 1.125;

fn nibbles(entry: &[i8; 8]) -> u32 {
    let shift = |i: usize| 8 * (i % 4) + if i < 4 { 4 } else { 0 };
    entry.iter().enumerate().map(|(i, value)| ((8 + 4 * value) as u32) << shift(i)).sum()
}
