use crate::Error;
use crate::error::{Result, checked_count, ensure_at_most};

/// A thread holds a channel's weights and inputs in registers.
const MAX_WIDTH: usize = 32;

/// The sizes of a convolution, other than its tokens and sequences, and its activation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ConvShape {
    pub(super) channels: usize,
    pub(super) width: usize,
    pub(super) has_bias: bool,
    pub(super) silu: bool,
}

impl ConvShape {
    /// Each channel has `width` weights, and remembers its last `width - 1` inputs.
    pub fn new(channels: usize, width: usize) -> Self {
        Self { channels, width, has_bias: false, silu: false }
    }

    /// Adds a number to each channel's sums, which [`ConvInputs::bias`](crate::ConvInputs::bias) must then hold.
    #[must_use]
    pub fn bias(self, has_bias: bool) -> Self {
        Self { has_bias, ..self }
    }

    /// Ends with `v * sigmoid(v)`.
    #[must_use]
    pub fn silu(self, silu: bool) -> Self {
        Self { silu, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.width == 0 {
            return Err(Error::Unsupported { reason: "a convolution of width 0".into() });
        }
        ensure_at_most("the width of the convolution", self.width, MAX_WIDTH)?;
        checked_count("the number of weights", &[self.channels, self.width]).map(drop)
    }

    pub(super) fn check_bias(&self, is_given: bool) -> Result<()> {
        let reason = match (self.has_bias, is_given) {
            (true, false) => "no bias for a convolution whose shape has one",
            (false, true) => "a bias for a convolution whose shape has none (see `ConvShape::bias`)",
            _ => return Ok(()),
        };
        Err(Error::Unsupported { reason: reason.into() })
    }
}
