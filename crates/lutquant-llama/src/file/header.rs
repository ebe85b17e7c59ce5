use lutquant::files::{GgufHeader, Model, TensorInfo, Value};

use crate::error::{Error, Result, malformed};

/// The metadata and the list of tensors, of a file that is mapped or of one that is read by ranges.
#[derive(Clone, Copy)]
pub enum Header<'a> {
    Mapped(&'a Model),
    Parsed(&'a GgufHeader),
}

impl<'a> Header<'a> {
    pub fn metadata(self, key: &str) -> Option<&'a Value> {
        match self {
            Self::Mapped(model) => model.metadata(key),
            Self::Parsed(header) => header.metadata(key),
        }
    }

    pub fn info(self, name: &str) -> Option<&'a TensorInfo> {
        match self {
            Self::Mapped(model) => model.info(name),
            Self::Parsed(header) => header.info(name),
        }
    }

    pub fn tensors(self) -> Vec<&'a TensorInfo> {
        match self {
            Self::Mapped(model) => model.tensors().collect(),
            Self::Parsed(header) => header.tensors().collect(),
        }
    }

    /// The value of `key` as `convert` takes it, if the file has the key. `expected` completes "must be ...".
    pub fn get<T>(self, key: &str, expected: &str, convert: impl FnOnce(&'a Value) -> Option<T>) -> Result<Option<T>> {
        let wrong = |value: &Value| malformed(format!("{key} is {value}, but must be {expected}"));
        self.metadata(key).map(|value| convert(value).ok_or_else(|| wrong(value))).transpose()
    }

    pub fn text(self, key: &str) -> Result<&'a str> {
        self.get(key, "text", Value::as_str)?.ok_or_else(|| Self::lacks(key))
    }

    pub fn lacks(name: &str) -> Error {
        malformed(format!("the file lacks {name}"))
    }
}
