use std::ops::Range;

use crate::Format;

/// Why a call failed. Unless it is [`Error::DeviceLost`], the context is as usable as before.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields hold")]
pub enum Error {
    /// No adapter was found, or it gave no device.
    #[error("no usable GPU: {reason}")]
    #[non_exhaustive]
    NoDevice { reason: String },

    /// The device was lost or destroyed. Everything on it is gone.
    #[error("the GPU device was lost")]
    DeviceLost,

    /// The device could not allocate, or the host had no room for a result.
    #[error("the {} ran out of memory while {action}", if *on_host { "host" } else { "GPU" })]
    #[non_exhaustive]
    OutOfMemory { action: String, on_host: bool },

    /// wgpu or the driver refused something, such as a destroyed buffer or a baseline shader.
    #[error("the GPU device failed while {action}: {message}")]
    #[non_exhaustive]
    Device { action: String, message: String },

    /// A file could not be read.
    #[cfg(feature = "files")]
    #[error(transparent)]
    File(std::sync::Arc<lutquant_files::Error>),

    /// A tensor's type is not a [`Format`], or its family's cargo feature is off.
    #[error("the type {name} is not supported")]
    #[non_exhaustive]
    UnsupportedFormat { name: String },

    /// Something is wrong with one tensor of a file.
    #[error("tensor {name}: {cause}")]
    #[non_exhaustive]
    Tensor { name: String, cause: Box<Error> },

    /// A row is not a whole number of blocks.
    #[error("a row of {length} weights is not a whole number of {format} blocks of {}", format.block_weights())]
    #[non_exhaustive]
    RowLength { format: Format, length: usize },

    /// Sizes that must agree do not.
    #[error("{what} is {actual}, but must be {expected}")]
    #[non_exhaustive]
    Mismatch { what: &'static str, actual: u64, expected: u64 },

    /// A size must be a multiple of another, and is not.
    #[error("{what} is {actual}, but must be a multiple of {factor}")]
    #[non_exhaustive]
    NotMultiple { what: &'static str, actual: u64, factor: u64 },

    /// A size is beyond what the op was prepared for, what the device can bind, or what lutquant handles.
    #[error("{what} is {actual}, but can be at most {limit}")]
    #[non_exhaustive]
    TooLarge { what: &'static str, actual: u64, limit: u64 },

    /// A constant of a model is negative, infinite or not a number, where it must not be.
    #[error("{what} is {actual}, but must be finite and not negative")]
    #[non_exhaustive]
    OutOfRange { what: &'static str, actual: f32 },

    /// Matrices of different formats cannot be joined.
    #[error("cannot join a matrix of {first} with one of {other}")]
    #[non_exhaustive]
    MixedFormats { first: Format, other: Format },

    /// An option does not apply to this op, or a forced kernel does not fit it.
    #[error("unsupported: {reason}")]
    #[non_exhaustive]
    Unsupported { reason: String },

    /// A buffer was created without a usage that it needs.
    #[error("the buffer of {operand} lacks the usage {}", missing.iter_names().map(|flag| flag.0).collect::<String>())]
    #[non_exhaustive]
    BufferUsage { operand: &'static str, missing: wgpu::BufferUsages },

    /// A view is shorter than its shape.
    #[error("{operand} needs {needed} bytes, but has {available}")]
    #[non_exhaustive]
    BufferTooShort { operand: &'static str, needed: u64, available: u64 },

    /// An offset, or an output's stride, is not a whole number of 4-byte words.
    #[error("the {what} of {operand} is {bytes} bytes, which is not a multiple of 4")]
    #[non_exhaustive]
    Misaligned { operand: &'static str, what: &'static str, bytes: u64 },

    /// A stride is shorter than the columns that it separates.
    #[error("the stride of {operand} is {stride}, less than its length of {length}")]
    #[non_exhaustive]
    StrideTooShort { operand: &'static str, stride: u64, length: u64 },

    /// An output shares bytes with another operand.
    #[error("{output} (bytes {output_bytes:?}) overlaps {other} (bytes {other_bytes:?}) in their buffer")]
    #[non_exhaustive]
    Overlap { output: &'static str, output_bytes: Range<u64>, other: &'static str, other_bytes: Range<u64> },

    /// A handle comes from another [`Context`](crate::Context).
    #[error("{what} belongs to another context")]
    #[non_exhaustive]
    WrongContext { what: &'static str },
}

#[cfg(feature = "files")]
impl From<lutquant_files::Error> for Error {
    fn from(error: lutquant_files::Error) -> Self {
        Self::File(error.into())
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A count of either width, as errors hold it.
pub(crate) trait Count: Copy {
    fn wide(self) -> u64;
}

impl Count for usize {
    fn wide(self) -> u64 {
        self as u64
    }
}

impl Count for u64 {
    fn wide(self) -> u64 {
        self
    }
}

impl Count for u32 {
    fn wide(self) -> u64 {
        self.into()
    }
}

pub(crate) fn ensure_equal(what: &'static str, actual: impl Count, expected: impl Count) -> Result<()> {
    let (actual, expected) = (actual.wide(), expected.wide());
    if actual == expected { Ok(()) } else { Err(Error::Mismatch { what, actual, expected }) }
}

pub(crate) fn ensure_multiple(what: &'static str, actual: impl Count, factor: impl Count) -> Result<()> {
    let (actual, factor) = (actual.wide(), factor.wide());
    if actual.is_multiple_of(factor) { Ok(()) } else { Err(Error::NotMultiple { what, actual, factor }) }
}

pub(crate) fn ensure_at_most(what: &'static str, actual: impl Count, limit: impl Count) -> Result<()> {
    let (actual, limit) = (actual.wide(), limit.wide());
    if actual <= limit { Ok(()) } else { Err(Error::TooLarge { what, actual, limit }) }
}

/// A norm's epsilon as kernels take it. It is a normal number, so that zeros stay zeros even without one.
pub(crate) fn checked_epsilon(epsilon: f32) -> Result<f32> {
    if !(0.0..=f32::MAX).contains(&epsilon) {
        return Err(Error::OutOfRange { what: "the norm's epsilon", actual: epsilon });
    }
    Ok(epsilon.max(f32::MIN_POSITIVE))
}

/// A result whose size the caller chose, so that a lack of room for it must not abort.
pub(crate) fn zeroed<T: bytemuck::Zeroable>(count: usize, action: &str) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(count)
        .map_err(|()| Error::OutOfMemory { action: action.into(), on_host: true })
}

/// The largest count of rows, columns or weights in a row. Kernels add two such counts in 32 bits.
pub(crate) const MAX_COUNT: u32 = 1 << 30;

/// The product of `factors`, as a count that kernels can hold.
pub(crate) fn checked_count(what: &'static str, factors: &[usize]) -> Result<u32> {
    let count = factors.iter().fold(1u64, |count, &factor| count.saturating_mul(factor as u64));
    ensure_at_most(what, count, MAX_COUNT)?;
    Ok(count as u32)
}
