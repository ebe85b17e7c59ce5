//! MXFP4 and NVFP4 for [lutquant](https://docs.rs/lutquant): each weight is a four-bit E2M1 float, scaled.
//!
//! The numbers come from the Open Compute Project. The blocks originate in [ggml](https://github.com/ggml-org/ggml)
//! (MIT licence) and decode as they do there: code 8 is +0, and no scale byte means NaN.
//! [`e2m1_value`] reads plain packed E2M1, which has no blocks.

mod e2m1;
mod mxfp4;
mod nvfp4;

pub use e2m1::e2m1_value;
pub use mxfp4::Mxfp4;
pub use nvfp4::Nvfp4;

use lutquant_block::decoder::Table;
use lutquant_block::nibbles;

/// Twice the E2M1 values, which makes them integers. The formats halve their scales to match.
const DOUBLED: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

const TABLE: Table = Table { entries: 256, entry_words: 1, words: || nibbles::pair_table(&DOUBLED) };
