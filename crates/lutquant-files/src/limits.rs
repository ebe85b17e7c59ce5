//! Bounds on what a header may claim. Each is checked before anything is allocated for the claim.

use crate::ErrorKind;

pub(crate) struct Limit {
    what: &'static str,
    pub(crate) most: u64,
}

pub(crate) const GGUF_HEADER_BYTES: Limit = Limit { what: "the header's size in bytes", most: 512 << 20 };
pub(crate) const JSON_BYTES: Limit = Limit { what: "the size of the JSON in bytes", most: 256 << 20 };
pub(crate) const TENSORS: Limit = Limit { what: "the number of tensors", most: 1 << 22 };
pub(crate) const METADATA_ENTRIES: Limit = Limit { what: "the number of metadata entries", most: 1 << 20 };
pub(crate) const NAME_BYTES: Limit = Limit { what: "a name's length in bytes", most: 4096 };
pub(crate) const STRING_BYTES: Limit = Limit { what: "a string's length in bytes", most: 256 << 20 };
pub(crate) const MARK_BYTES: Limit = Limit { what: "its size in bytes", most: 4096 };
pub(crate) const ARRAY_LENGTH: Limit = Limit { what: "an array's length", most: 1 << 26 };
pub(crate) const ARRAY_DEPTH: Limit = Limit { what: "the nesting of arrays", most: 8 };
pub(crate) const RANK: Limit = Limit { what: "a tensor's number of axes", most: 16 };
pub(crate) const SHARDS: Limit = Limit { what: "the number of shards", most: 16_384 };

impl Limit {
    /// Every limit fits 32 bits, so a value that passes is a `usize` on any target.
    pub(crate) fn check(&self, value: u64) -> Result<usize, ErrorKind> {
        if value > self.most {
            return Err(ErrorKind::OverLimit { what: self.what, value, limit: self.most });
        }
        Ok(value as usize)
    }
}
