//! Tests of the public API. They form one binary, so that they share their fixtures and link once.

mod block_sizes;
mod choices;
mod exercise;
mod fixtures;
mod generated_gguf;
mod gguf_opens;
mod gguf_refusals;
mod mutations;
mod pieces;
mod safetensors_fp4;
mod safetensors_plain;
mod scales;
mod shards;
