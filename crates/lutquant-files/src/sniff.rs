//! Tells a file's kind from its first bytes, so that a failed download is named for what it is.

use crate::ErrorKind;

/// How many leading bytes [`sniff`] looks at.
pub(crate) const SNIFFED_BYTES: usize = 256;

pub(crate) const GGUF_MAGIC: &[u8] = b"GGUF";
pub(crate) const UTF8_BOM: &[u8] = b"\xEF\xBB\xBF";

/// A safetensors file with no tensors: a length and `{}`.
const SMALLEST_MODEL: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FileKind {
    Gguf,
    Safetensors,
    Json,
}

/// `prefix` holds at least [`SNIFFED_BYTES`], or else the whole file.
pub(crate) fn sniff(prefix: &[u8]) -> Result<FileKind, ErrorKind> {
    let start = &prefix[..prefix.len().min(SNIFFED_BYTES)];
    let text = start.strip_prefix(UTF8_BOM).unwrap_or(start).trim_ascii_start();
    let found = match start {
        _ if start.starts_with(GGUF_MAGIC) => return Ok(FileKind::Gguf),
        // Safetensors has no magic: it opens with a small 64-bit length and a JSON object.
        [_, _, _, _, 0, 0, 0, 0, b'{' | b' ' | b'\t' | b'\r' | b'\n', ..] => return Ok(FileKind::Safetensors),
        _ if start.len() < SMALLEST_MODEL => {
            let (needed, actual) = (SMALLEST_MODEL as u64, start.len() as u64);
            return Err(ErrorKind::Truncated { what: "a header", needed, actual });
        }
        _ if text.starts_with(b"{") => return Ok(FileKind::Json),
        _ if text.starts_with(b"version https://git-lfs") => {
            "it is a Git LFS pointer; `git lfs pull` fetches the model"
        }
        _ if text.starts_with(b"<") => "it is an HTML or XML page, probably saved by a failed download",
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => "it is UTF-16 text; an index must be saved as UTF-8",
        [b'P', b'K', 3, 4, ..] => "it is a zip archive, such as a PyTorch checkpoint",
        [b'l' | b'f', b'm', b'g', b'g', ..] | [b't', b'j', b'g', b'g', ..] => "it is in a GGML format older than GGUF",
        _ if start.iter().all(|&byte| byte == 0) => "it begins with zeros, as an unfinished download can",
        _ => return Err(not_a_model(format!("it begins with \"{}\"", start[..start.len().min(24)].escape_ascii()))),
    };
    Err(not_a_model(found))
}

pub(crate) fn not_a_model(found: impl Into<String>) -> ErrorKind {
    ErrorKind::NotAModel { found: found.into() }
}
