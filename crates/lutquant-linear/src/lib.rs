//! The formats without a lookup table, for [lutquant](https://docs.rs/lutquant): Q2_K to Q6_K, Q1_0 to Q8_0, the
//! ternary TQ1_0 and TQ2_0, and plain floats. Every model in a lookup-table format keeps some of its tensors in these.
//!
//! The formats originate in [ggml](https://github.com/ggml-org/ggml) (MIT licence).

mod floats;
mod minima;
mod q1_0;
mod q2_0;
mod q2_k;
mod q3_k;
mod q4_0;
mod q4_1;
mod q4_k;
mod q5_0;
mod q5_1;
mod q5_k;
mod q6_k;
mod q8_0;
mod quads;
mod tq1_0;
mod tq2_0;
mod two_bits;
mod unsigned;

pub use floats::{Bf16, F16, F32};
pub use q1_0::Q1_0;
pub use q2_0::Q2_0;
pub use q2_k::Q2K;
pub use q3_k::Q3K;
pub use q4_0::Q4_0;
pub use q4_1::Q4_1;
pub use q4_k::Q4K;
pub use q5_0::Q5_0;
pub use q5_1::Q5_1;
pub use q5_k::Q5K;
pub use q6_k::Q6K;
pub use q8_0::Q8_0;
pub use tq1_0::Tq1_0;
pub use tq2_0::Tq2_0;
