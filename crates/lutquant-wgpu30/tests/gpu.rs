//! A sample of lutquant's own GPU tests: every op, and all that rests on how wgpu behaves.

#![cfg(all(feature = "files", feature = "iq1", feature = "iq2", feature = "iq3"))]
#![cfg(all(feature = "iq4", feature = "fp4", feature = "linear"))]

extern crate lutquant_wgpu30 as lutquant;

#[path = "../../lutquant/tests/gpu"]
mod sample {
    mod cases;
    #[allow(dead_code, unused_imports, unused_macros, reason = "the other tests use the rest")]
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

/// A kernel that this wgpu's compiler refused would only make ops slower, which no other test need notice.
#[test]
fn naga_takes_every_shader() {
    use lutquant::wgpu::naga::valid::{Capabilities, ValidationFlags, Validator};

    let entries = lutquant::catalogue::entries();
    assert!(entries.iter().any(|entry| entry.name.starts_with("matmul/gemm")));
    for entry in entries {
        let module = lutquant::wgpu::naga::front::wgsl::parse_str(&entry.source());
        let module = module.unwrap_or_else(|error| panic!("{}: {error}", entry.name));
        let verdict = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module);
        assert!(verdict.is_ok(), "{}: {:?}", entry.name, verdict.err());
    }
}
