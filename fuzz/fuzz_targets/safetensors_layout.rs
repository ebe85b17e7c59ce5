//! An FP4 weight in any maker's layout, which must read as it was written, and then the same with damaged parts.

#![no_main]

#[path = "../../crates/lutquant-files/tests/files/choices.rs"]
mod choices;
#[path = "../../crates/lutquant-files/tests/files/exercise.rs"]
mod exercise;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../crates/lutquant-files/tests/files/fixtures.rs"]
mod fixtures;
#[path = "../../crates/lutquant-files/tests/files/fp4_makers.rs"]
mod fp4_makers;
#[path = "../../crates/lutquant-files/tests/files/generated_safetensors.rs"]
mod generated_safetensors;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| generated_safetensors::exercise_layouts(choices::Choices(bytes)));
