//! How numbers are stored, and how exactly they are multiplied.

/// How much rounding a matmul may do before it sums. Sums are always f32.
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
    /// The normalised mean squared error that a matmul promises to stay within.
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

    /// The constant in common/floats.wgsl.
    pub(crate) fn in_wgsl(self) -> &'static str {
        match self {
            Self::F32 => "F32",
            Self::F16 => "F16",
            Self::Bf16 => "BF16",
        }
    }
}
