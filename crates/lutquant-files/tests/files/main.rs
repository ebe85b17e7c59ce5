//! Tests of the public API. They form one binary, so that they share their fixtures and link once.

mod block_sizes;
mod choices;
mod exercise;
mod fixtures;
mod fp4_makers;
mod generated_gguf;
mod generated_safetensors;
mod gguf_opens;
mod gguf_refusals;
mod mutations;
mod pieces;
mod safetensors_comfy;
mod safetensors_fp4;
mod safetensors_plain;
mod safetensors_refusals;
mod scales;
mod shards;
