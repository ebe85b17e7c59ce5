//! How numbers are stored, and how exactly they are multiplied.

use lutquant_shaders::rows::Float;

/// How much rounding a product may do before it sums. Sums are always f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// Activations may be rounded to int8 per 32, and either operand to f16 after scaling.
    /// The normalised mean squared error on random input is at most 2e-4.
    #[default]
    Fast,
    /// Everything stays f32. The normalised mean squared error on random input is at most 1e-10.
    Exact,
}

impl Precision {
    /// The normalised mean squared error that a product promises to stay within.
    #[doc(hidden)]
    pub const fn error_bound(self) -> f64 {
        match self {
            Self::Fast => 2e-4,
            Self::Exact => 1e-10,
        }
    }
}

/// The type of the numbers in a buffer. None of them needs a device feature.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FloatType {
    /// IEEE binary32.
    #[default]
    F32,
    /// IEEE binary16.
    F16,
    /// The upper half of a binary32.
    Bf16,
}

impl FloatType {
    /// The bytes that one number takes.
    pub const fn size(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F16 | Self::Bf16 => 2,
        }
    }

    pub(crate) fn in_shaders(self) -> Float {
        match self {
            Self::F32 => Float::F32,
            Self::F16 => Float::F16,
            Self::Bf16 => Float::Bf16,
        }
    }
}
