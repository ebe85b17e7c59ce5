//! Any bytes behind GGUF's magic, read whole and in pieces.

#![no_main]

#[path = "../../crates/lutquant-files/tests/files/exercise.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    exercise::exercise(&[b"GGUF", bytes.strip_prefix(b"GGUF").unwrap_or(bytes)].concat());
});
