use std::io;
use std::ops::Range;

use lutquant::wgpu::{WasmNotSend, WasmNotSendSync};

use crate::error::Result;
use crate::tasks::BoxFuture;

/// A file whose bytes are read by ranges: a browser's `File`, a URL, or an entry of an archive.
///
/// Several reads of up to a few MiB are under way at a time. Offsets are `u64`, since a `usize` may end at 4 GiB.
pub trait Source: WasmNotSendSync + 'static {
    /// The size of the file, in bytes.
    fn length(&self) -> u64;

    /// All of `range`, which is never empty and lies within the file.
    fn read(&self, range: Range<u64>) -> impl Future<Output = io::Result<Vec<u8>>> + WasmNotSend;
}

/// A [`Source`] of any type, whose answers are checked.
pub trait AnySource: WasmNotSendSync {
    fn read_exactly(&self, range: Range<u64>) -> BoxFuture<'_, Result<Vec<u8>>>;
}

impl<S: Source> AnySource for S {
    fn read_exactly(&self, range: Range<u64>) -> BoxFuture<'_, Result<Vec<u8>>> {
        Box::pin(async move {
            let bytes = if range.is_empty() { Vec::new() } else { self.read(range.clone()).await? };
            if bytes.len() as u64 != range.end - range.start {
                return Err(io::Error::other(format!("{} bytes came for the range {range:?}", bytes.len())).into());
            }
            Ok(bytes)
        })
    }
}
