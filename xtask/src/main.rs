//! Development tasks.

#[allow(dead_code, unused_imports)]
mod ggml;

fn main() {}
