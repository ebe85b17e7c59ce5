//! A sample of lutquant's own GPU tests: every op, and all that rests on how wgpu behaves.

#![cfg(all(feature = "files", feature = "iq1", feature = "iq2", feature = "iq3"))]
#![cfg(all(feature = "iq4", feature = "fp4", feature = "linear"))]

extern crate lutquant_wgpu30 as lutquant;

#[path = "../../lutquant/tests/gpu"]
mod sample {
    mod cases;
    #[allow(dead_code, unused_imports, reason = "the other tests use the rest")]
    pub mod common;
    mod cooperative;
    mod freeing;
    mod futures;
    mod guest;
}
#[path = "../../lutquant/tests/harness/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the other tests use the rest")]
mod harness;

use sample::common;
