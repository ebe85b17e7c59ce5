use std::path::Path;

use crate::{Error, ErrorKind, Model};

pub(crate) fn open(path: &Path) -> Result<Model, Error> {
    let io_error = |error: std::io::Error| ErrorKind::Io { kind: error.kind(), message: error.to_string() };
    let file = std::fs::File::open(path).map_err(io_error)?;
    // SAFETY: the map is read-only, and `Model::open` tells callers that the file must not change while it is open.
    let map = unsafe { memmap2::Mmap::map(&file) }.map_err(io_error)?;
    Ok(Model { path: Some(path.to_owned()), ..Model::from_bytes(map)? })
}
