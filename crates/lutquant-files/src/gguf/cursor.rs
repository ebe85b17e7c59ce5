use crate::limits::{self, Limit};
use crate::{ErrorKind, Text};

/// Reads a header's fields from a prefix of the file. It tells "not read yet" from "not in the file".
pub(super) struct Cursor<'a> {
    prefix: &'a [u8],
    file_length: u64,
    position: usize,
}

/// Why parsing stopped early.
pub(super) enum Stop {
    /// The prefix must be at least this long.
    Need(u64),
    Refuse(ErrorKind),
}

impl From<ErrorKind> for Stop {
    fn from(kind: ErrorKind) -> Self {
        Self::Refuse(kind)
    }
}

impl<'a> Cursor<'a> {
    pub(super) fn new(prefix: &'a [u8], file_length: u64) -> Self {
        Self { prefix, file_length, position: 0 }
    }

    pub(super) fn position(&self) -> u64 {
        self.position as u64
    }

    /// The next `length` bytes, without moving past them.
    pub(super) fn peek(&self, length: u64) -> Result<&'a [u8], Stop> {
        let needed = self.position() + length;
        if needed > self.file_length {
            return Err(ErrorKind::Truncated { what: "its header", needed, actual: self.file_length }.into());
        }
        let end = limits::GGUF_HEADER_BYTES.check(needed)?;
        self.prefix.get(self.position..end).ok_or(Stop::Need(needed))
    }

    pub(super) fn bytes(&mut self, length: usize) -> Result<&'a [u8], Stop> {
        let bytes = self.peek(length as u64)?;
        self.position += length;
        Ok(bytes)
    }

    pub(super) fn number<T, const SIZE: usize>(&mut self, decode: impl Fn([u8; SIZE]) -> T) -> Result<T, Stop> {
        Ok(decode(self.bytes(SIZE)?.as_chunks().0[0]))
    }

    /// Reads the length of an array, and then its numbers.
    pub(super) fn numbers<T, const SIZE: usize>(&mut self, decode: impl Fn([u8; SIZE]) -> T) -> Result<Vec<T>, Stop> {
        let count = self.count(&limits::ARRAY_LENGTH, SIZE as u64)?;
        Ok(self.bytes(count * SIZE)?.as_chunks().0.iter().copied().map(decode).collect())
    }

    /// Reads a count of items that take at least `item_bytes` each, and checks that so many can follow.
    pub(super) fn count(&mut self, limit: &Limit, item_bytes: u64) -> Result<usize, Stop> {
        let count = limit.check(self.number(u64::from_le_bytes)?)?;
        self.peek(count as u64 * item_bytes)?;
        Ok(count)
    }

    pub(super) fn text(&mut self) -> Result<Text, Stop> {
        let length = self.count(&limits::STRING_BYTES, 1)?;
        Ok(self.bytes(length)?.into())
    }

    /// Reads a key or a tensor's name. Invalid bytes become `\xNN`, so that names which differ in them stay distinct.
    pub(super) fn name(&mut self) -> Result<String, Stop> {
        let length = self.count(&limits::NAME_BYTES, 1)?;
        let mut name = String::with_capacity(length);
        for chunk in self.bytes(length)?.utf8_chunks() {
            name.push_str(chunk.valid());
            name.extend(chunk.invalid().escape_ascii().map(char::from));
        }
        Ok(name)
    }
}
