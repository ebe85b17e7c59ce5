//! IQ4_NL and IQ4_XS for [lutquant](https://docs.rs/lutquant): each weight is one of 16 unevenly spaced levels, scaled.
//!
//! The formats and their levels originate in [ggml](https://github.com/ggml-org/ggml) (MIT licence).

mod iq4_nl;
mod iq4_xs;

pub use iq4_nl::Iq4Nl;
pub use iq4_xs::Iq4Xs;

use lutquant_block::decoder::Table;
use lutquant_block::nibbles;

const LEVELS: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

const TABLE: Table = Table { entries: 256, entry_words: 1, words: || nibbles::pair_table(&LEVELS) };
