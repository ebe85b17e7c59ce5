//! The ops on a real adapter, against the CPU reference. Without an adapter these tests fail.
//!
//! They are one binary that reads no files, so that it links once and can be copied to another machine.
//! On lavapipe, `cargo xtask test` repeats those with `subgroup` in their name at other subgroup widths.

#![cfg(all(feature = "files", feature = "iq1", feature = "iq2", feature = "iq3"))]
#![cfg(all(feature = "iq4", feature = "fp4", feature = "linear"))]

mod calls;
mod cases;
mod check;
mod common;
mod cooperative;
mod e2m1;
mod edges;
mod families;
mod fp4_scales;
mod freeing;
mod futures;
mod gemv;
mod growth;
mod guest;
#[path = "../harness/mod.rs"]
mod harness;
mod known_faults;
mod layers;
mod odd_devices;
mod options;
mod refusals;
mod rows;
mod self_test;
mod shaders;
mod ssm;
mod tiled;
mod tuning;
mod uploads;
mod wild;
