//! Any bytes behind GGUF's magic, or a valid file made from them, read whole and in pieces.

#![no_main]

#[path = "../../crates/lutquant-files/tests/files/choices.rs"]
mod choices;
#[path = "../../crates/lutquant-files/tests/files/exercise.rs"]
mod exercise;
#[path = "../../crates/lutquant-files/tests/files/generated_gguf.rs"]
mod generated_gguf;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if bytes.starts_with(b"GGUF") {
        exercise::exercise(bytes);
    } else {
        exercise::exercise(&[b"GGUF", bytes].concat());
        exercise::exercise(&generated_gguf::file(choices::Choices(bytes)));
    }
});
