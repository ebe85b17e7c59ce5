//! Walks JSON objects without building a tree, so that limits apply as members arrive and repeated keys are seen.

use std::fmt::{self, Display};

use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::error::malformed;
use crate::{ErrorKind, limits};

/// Calls `member` with each key and unparsed value of the object `json`, which errors call `what`.
pub(crate) fn for_each_member<'a>(
    json: &'a [u8],
    what: impl Display,
    mut member: impl FnMut(String, &'a RawValue) -> Result<(), ErrorKind>,
) -> Result<(), ErrorKind> {
    if !json.trim_ascii_start().starts_with(b"{") {
        return Err(malformed!("{what} is not a JSON object"));
    }
    // A serde error holds only text, so the typed cause goes around it.
    let mut refusal = None;
    let visitor = Members(|key: String, value| {
        refusal = limits::NAME_BYTES.check(key.len() as u64).and_then(|_| member(key, value)).err();
        refusal.is_none()
    });
    let mut parser = serde_json::Deserializer::from_slice(json);
    let parsed = parser.deserialize_map(visitor).and_then(|()| parser.end());
    parsed.map_err(|error| {
        let length = json.len() as u64;
        refusal.unwrap_or_else(|| {
            if error.is_eof() {
                malformed!("{what} is cut short after {length} bytes")
            } else {
                malformed!("{what} is not valid JSON: {error}")
            }
        })
    })
}

pub(crate) fn string(value: &RawValue) -> Option<String> {
    serde_json::from_str(value.get()).ok()
}

/// Passes each member to a function, until that returns false.
struct Members<F>(F);

impl<'a, F: FnMut(String, &'a RawValue) -> bool> Visitor<'a> for Members<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some((key, value)) = map.next_entry()? {
            if !(self.0)(key, value) {
                return Err(de::Error::custom("refused"));
            }
        }
        Ok(())
    }
}
