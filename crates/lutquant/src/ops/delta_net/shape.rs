use crate::error::{Result, checked_count, checked_epsilon, ensure_at_most, ensure_equal, ensure_multiple};

/// A team of threads holds a row's state in registers.
const MAX_HEAD_SIZE: usize = 512;
/// The inverse of an epsilon must leave room for the numbers that it multiplies.
const MIN_EPSILON: f32 = 1e-18;

/// The sizes of a Gated DeltaNet, other than its tokens and sequences, and the epsilon of its norms.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DeltaNetShape {
    pub(super) key_heads: usize,
    pub(super) value_heads: usize,
    pub(super) head_size: usize,
    pub(super) epsilon: f32,
}

impl DeltaNetShape {
    /// All heads have `head_size` numbers, at most 512. Value head `h` uses key head `h % key_heads`, as in GGUF files.
    pub fn new(key_heads: usize, value_heads: usize, head_size: usize, epsilon: f32) -> Self {
        Self { key_heads, value_heads, head_size, epsilon }
    }

    /// Checks the shape and its constants, and gives it the epsilon that kernels take. The lengths below then fit 32
    /// bits.
    pub(super) fn checked(self, a: &[f32], dt_bias: &[f32]) -> Result<Self> {
        ensure_at_most("the head size", self.head_size, MAX_HEAD_SIZE)?;
        ensure_multiple("the number of value heads, for the key heads,", self.value_heads, self.key_heads)?;
        let (heads, size) = (self.value_heads.max(self.key_heads), self.head_size.max(1));
        checked_count("the length of a sequence's state", &[heads, size, size])?;
        ensure_equal("the length of a", a.len(), self.value_heads)?;
        ensure_equal("the length of the bias of alpha", dt_bias.len(), self.value_heads)?;
        Ok(Self { epsilon: checked_epsilon(self.epsilon)?.max(MIN_EPSILON), ..self })
    }

    /// The numbers in a token's v or y.
    pub(super) fn rows(&self) -> usize {
        self.value_heads * self.head_size
    }

    /// The numbers in a token's q or k.
    pub(super) fn key_length(&self) -> usize {
        self.key_heads * self.head_size
    }
}
