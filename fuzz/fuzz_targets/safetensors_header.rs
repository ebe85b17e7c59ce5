//! Any bytes as a file, and as the JSON header of a safetensors file.

#![no_main]

#[path = "../../crates/lutquant-files/tests/files/exercise.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    exercise::exercise(json);
    exercise::exercise(&[&(json.len() as u64).to_le_bytes(), json, &[0x38; 1024]].concat());
});
