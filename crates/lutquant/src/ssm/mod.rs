//! The ops of state-space models: the selective scan, and the convolution that comes before it.

mod bind;
mod choose;
mod convolution;
mod copy;
mod kernel;
pub(crate) mod reference;
mod scan;
mod sequences;
mod shape;

pub use convolution::{ConvBuilder, ConvInputs, SsmConv};
pub use kernel::ScanKernel;
pub use scan::{ScanBuilder, ScanInputs, SsmScan};
pub use sequences::Sequences;
pub use shape::{ConvShape, ScanShape};
