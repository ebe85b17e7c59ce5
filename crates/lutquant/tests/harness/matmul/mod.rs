//! Matmul, batches and experts. A [`Case`] describes one, and a [`Trial`] runs it against what is [`Expected`].

mod case;
mod expected;
mod trial;

pub use case::Case;
pub use expected::{Expected, OperandType};
pub use trial::Trial;

use lutquant::Precision;

use super::{Result, guarded};

/// Large enough to show in the results.
const EPSILON: f32 = 0.01;
pub const PRECISIONS: [Precision; 2] = [Precision::Fast, Precision::Exact];
