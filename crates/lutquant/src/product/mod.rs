//! Products of quantized matrices and activations: plain, batched, and routed to experts.

mod bind;
mod builder;
mod choose;
mod experts;
mod kernel;
mod matmul;
mod prepared;

pub use builder::{Gate, ProductBuilder};
pub(crate) use choose::{Problem, RUNGS};
pub use experts::Experts;
pub(crate) use kernel::Geometry;
pub use kernel::Kernel;
pub use matmul::Matmul;
pub(crate) use matmul::repeats;
