use std::io;
use std::sync::Arc;

use lutquant::files::{self, Escaped};

/// Why a call failed. It prints as one line, in which a file's text is escaped.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields hold")]
pub enum Error {
    /// The file is not a whole GGUF model, or cannot be opened.
    #[error(transparent)]
    File(#[from] files::Error),

    /// A [`Source`](crate::Source) failed.
    #[error("the file could not be read: {}", Escaped(.0))]
    Unreadable(Arc<io::Error>),

    /// The model has an architecture, a tokenizer, a key or a tensor that this crate cannot run.
    #[error("{} is not supported: {}", Escaped(what), Escaped(reason))]
    #[non_exhaustive]
    Unsupported { what: String, reason: String },

    /// A key or a tensor is missing, impossible, or at odds with the others.
    #[error("{}", Escaped(cause))]
    #[non_exhaustive]
    Malformed { cause: String },

    /// A weight is infinite or NaN. Without a `tensor`, the weights are numbers but their results are not.
    #[error("{}", match tensor {
        Some(name) => format!("tensor {} holds a NaN or an infinity, so the file is damaged", Escaped(name)),
        None => "the model's logits hold a NaN or an infinity, though its weights do not".into(),
    })]
    #[non_exhaustive]
    NotFinite { tensor: Option<String> },

    /// The chat template cannot be parsed, or refuses the conversation.
    #[error("the chat template failed: {}", Escaped(message))]
    #[non_exhaustive]
    Template { message: String },

    /// The model was not trained for so long a context.
    #[error("{context} tokens are beyond the model's context of {most}")]
    #[non_exhaustive]
    ContextBeyondModel { context: usize, most: usize },

    /// The device cannot hold so long a context.
    #[error("a context of {context} tokens is beyond this device: its cache takes {} MiB", bytes.div_ceil(1 << 20))]
    #[non_exhaustive]
    ContextBeyondDevice { context: usize, bytes: u64 },

    /// The prompt does not fit the context that the model was loaded with. Nothing has changed.
    #[error("{tokens} tokens are beyond the context of {context}")]
    #[non_exhaustive]
    ContextFull { tokens: usize, context: usize },

    /// There is nothing to continue.
    #[error("the prompt is empty")]
    EmptyPrompt,

    /// A token has no embedding.
    #[error("token {token} is beyond the model's {vocabulary} embeddings")]
    #[non_exhaustive]
    UnknownToken { token: u32, vocabulary: usize },

    /// An option or an argument is out of its range.
    #[error("{name} is {value}, but must be {range}")]
    #[non_exhaustive]
    Setting { name: &'static str, value: f64, range: String },

    /// The progress callback broke the loading off.
    #[error("the loading was cancelled")]
    Cancelled,

    /// The device was lost or destroyed. Load the model again, on a new one.
    #[error("the GPU device was lost")]
    DeviceLost,

    /// The GPU or the host ran out of memory.
    #[error("{message}")]
    #[non_exhaustive]
    OutOfMemory { message: String },

    /// lutquant, wgpu or the driver refused something.
    #[error("{message}")]
    #[non_exhaustive]
    Gpu { message: String },
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl From<lutquant::Error> for Error {
    fn from(error: lutquant::Error) -> Self {
        match error {
            lutquant::Error::DeviceLost => Self::DeviceLost,
            lutquant::Error::File(error) => Self::File((*error).clone()),
            lutquant::Error::OutOfMemory { .. } => Self::OutOfMemory { message: error.to_string() },
            _ => Self::Gpu { message: error.to_string() },
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error.into())
    }
}

pub(crate) fn malformed(cause: impl Into<String>) -> Error {
    Error::Malformed { cause: cause.into() }
}

pub(crate) fn unsupported(what: impl Into<String>, reason: impl Into<String>) -> Error {
    Error::Unsupported { what: what.into(), reason: reason.into() }
}

/// `range` completes "must be ...".
pub(crate) fn ensure_setting(is_valid: bool, name: &'static str, value: f64, range: impl Into<String>) -> Result<()> {
    if is_valid { Ok(()) } else { Err(Error::Setting { name, value, range: range.into() }) }
}

pub(crate) fn ensure_count(name: &'static str, count: usize, most: usize) -> Result<()> {
    ensure_setting((1..=most).contains(&count), name, count as f64, format!("from 1 to {most}"))
}
