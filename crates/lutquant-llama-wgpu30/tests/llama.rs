//! A sample of lutquant-llama's own tests: whole models against llama.cpp's figures.

extern crate lutquant_llama_wgpu30 as lutquant_llama;

#[path = "../../lutquant-llama/tests/llama"]
#[allow(dead_code, reason = "the other tests use the rest")]
mod sample {
    pub mod common;
    pub mod figures;
}

use sample::{common, figures};

#[test]
fn experts_and_recurrent_layers_agree_with_llama_cpp_at_exact() {
    figures::at_exact("granitehybrid");
}

#[test]
fn windows_and_sinks_agree_with_llama_cpp_at_fast() {
    figures::at_fast("gpt-oss");
}
