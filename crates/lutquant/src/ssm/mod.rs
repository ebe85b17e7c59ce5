//! The ops of state-space models: the selective scan, and the convolution that comes before it.

mod bind;
#[cfg(feature = "test-hooks")]
pub(crate) mod catalogue;
pub(crate) mod choose;
pub(crate) mod convolution;
mod copy;
mod kernel;
pub(crate) mod reference;
mod scan;
pub(crate) mod self_test;
mod sequences;
mod shape;

pub use convolution::{ConvBuilder, ConvInputs, SsmConv};
pub use kernel::ScanKernel;
pub use scan::{ScanBuilder, ScanInputs, SsmScan};
pub(crate) use self_test::check_scan_kernels;
pub use sequences::Sequences;
pub use shape::{ConvShape, ScanShape};
