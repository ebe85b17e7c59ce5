use std::fmt::{self, Display};
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::Escaped;

/// Why a file or one of its tensors cannot be read. It prints as one line, led by the path if there is one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: Box<ErrorKind>,
    path: Option<PathBuf>,
}

impl Error {
    /// The cause, with its numbers.
    pub fn kind(&self) -> &ErrorKind {
        &self.kind
    }

    /// The file at fault, for a model that was opened by path.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Names the file, unless a more specific one is named already.
    pub(crate) fn at<'a>(mut self, path: impl Into<Option<&'a Path>>) -> Self {
        self.path = self.path.or_else(|| path.into().map(Path::to_owned));
        self
    }
}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self { kind: Box::new(kind), path: None }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = &self.path {
            write!(f, "{}: ", Escaped(path.display()))?;
        }
        self.kind.fmt(f)
    }
}

impl std::error::Error for Error {}

/// The cause of an [`Error`]. Fields hold a file's text as it is; printing escapes it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The operating system could not open or map the file.
    #[error("{}", Escaped(message))]
    Io {
        /// The system's category for the failure.
        kind: std::io::ErrorKind,
        /// The system's description.
        message: String,
    },
    /// The file or folder holds something other than a model.
    #[error("not a GGUF or safetensors model: {}", Escaped(found))]
    NotAModel {
        /// What it seems to be.
        found: String,
    },
    /// A GGUF version other than 2 or 3.
    #[error("GGUF version {version} is not supported; versions 2 and 3 are")]
    UnsupportedVersion {
        /// The version that the file states.
        version: u32,
    },
    /// A GGUF file for big-endian machines.
    #[error("big-endian GGUF files are not supported; use the little-endian file")]
    BigEndian,
    /// The file ends before something that it describes.
    #[error("the file is truncated: it has {actual} bytes, but needs at least {needed} for {what}")]
    Truncated {
        /// The part that is cut off.
        what: &'static str,
        /// The least size that the file should have.
        needed: u64,
        /// The size that it has.
        actual: u64,
    },
    /// A count, length or depth is beyond what any real model needs.
    #[error("{what} is {value}, over the limit of {limit}")]
    OverLimit {
        /// The quantity.
        what: &'static str,
        /// What the file claims.
        value: u64,
        /// The most that is accepted.
        limit: u64,
    },
    /// The header breaks its format's rules, or the shards contradict each other.
    #[error("malformed model: {}", Escaped(reason))]
    Malformed {
        /// The rule and the values that break it.
        reason: String,
    },
    /// One file of a sharded model is absent.
    #[error("shard {} is missing; the model has {count}", Escaped(shard))]
    MissingShard {
        /// Its file name, or its number from 1 where no names are known.
        shard: String,
        /// How many shards there should be.
        count: usize,
    },
    /// The model has no tensor of this name.
    #[error("no tensor is named '{}'{}", Escaped(name), Escaped(suggest(nearest)))]
    NoSuchTensor {
        /// The name asked for.
        name: String,
        /// The most similar names, best first.
        nearest: Vec<String>,
    },
    /// The tensor's type is one that this crate has never heard of.
    #[error("tensor '{}' has the unknown type {}", Escaped(tensor), Escaped(stored_as))]
    UnknownType {
        /// The tensor's name.
        tensor: String,
        /// The GGUF type id or the safetensors dtype.
        stored_as: String,
    },
    /// The tensor is stored in a way that cannot be given as GGUF blocks.
    #[error("tensor '{}' has an unsupported layout: {}", Escaped(tensor), Escaped(reason))]
    UnsupportedLayout {
        /// The tensor's name.
        tensor: String,
        /// The layout's name, or the shapes that do not fit.
        reason: String,
    },
    /// A scale of the tensor has the wrong type, shape or value.
    #[error("tensor '{}' has a bad scale: {}", Escaped(tensor), Escaped(reason))]
    BadScale {
        /// The scaled tensor's name.
        tensor: String,
        /// Which scale, and what is wrong with it.
        reason: String,
    },
    /// The rows asked for are not a range within the tensor.
    #[error("rows {rows:?} are not within the {count} rows of tensor '{}'", Escaped(tensor))]
    RowsOutOfRange {
        /// The tensor's name.
        tensor: String,
        /// The rows asked for.
        rows: Range<u64>,
        /// How many rows it has.
        count: u64,
    },
}

fn suggest(nearest: &[String]) -> String {
    match nearest {
        [] => "; the model has none".to_owned(),
        names => format!("; nearest: '{}'", names.join("', '")),
    }
}

/// Builds an [`ErrorKind::Malformed`] from format arguments.
macro_rules! malformed {
    ($($reason:tt)*) => { $crate::ErrorKind::Malformed { reason: format!($($reason)*) } };
}
pub(crate) use malformed;
