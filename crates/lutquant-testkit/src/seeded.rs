//! Property tests that try the same cases on every run, and write no files.

use bytemuck::Pod;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// A configuration for `proptest!` that tries `cases` cases from a fixed seed.
pub fn config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0x6C75_7471), failure_persistence: None, ..Config::default() }
}

/// Runs `test`, which fails by panicking, on `cases` values from `strategy`.
#[track_caller]
pub fn for_all<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let outcome = TestRunner::new(config(cases)).run(&strategy, |value| {
        test(value);
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
}

/// The bytes of `count` blocks of `B`, all random. Scales may be infinite or NaN.
pub fn random_blocks<B: Pod>(count: usize) -> impl Strategy<Value = Vec<u8>> {
    proptest::collection::vec(any::<u8>(), count * size_of::<B>())
}
