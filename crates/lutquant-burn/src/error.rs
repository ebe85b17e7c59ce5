use burn::tensor::DType;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a layer could not be made, or refused its input.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what the fields are")]
pub enum Error {
    /// The file, the weights or the GPU were at fault.
    #[error(transparent)]
    Lutquant(#[from] lutquant::Error),

    /// The weights are a vector, or a batch of matrices.
    #[error("the weights have the shape {shape:?}, but a layer needs one matrix")]
    #[non_exhaustive]
    NotAMatrix { shape: Vec<usize> },

    /// The input's last axis is not the layer's `d_input`.
    #[error("the input has the shape {shape:?}, but its last axis must be {d_input}")]
    #[non_exhaustive]
    InputShape { shape: Vec<usize>, d_input: usize },

    /// The input's type is not the one that the layer was made for.
    #[error("the input is {actual:?}, but the layer takes {expected:?}: cast it, or see `with_dtype`")]
    #[non_exhaustive]
    InputType { actual: DType, expected: DType },

    /// A layer was asked for in another type than f32 or f16, or in f16 on a device without it.
    #[error("layers work in F32, or in F16 if the device has it, but not in {dtype:?}")]
    #[non_exhaustive]
    UnsupportedType { dtype: DType },

    /// A tensor or a setup belongs to another device, or the device records gradients.
    #[error("wrong device: {reason}")]
    #[non_exhaustive]
    WrongDevice { reason: String },
}

impl From<lutquant::files::Error> for Error {
    fn from(error: lutquant::files::Error) -> Self {
        Self::Lutquant(error.into())
    }
}
