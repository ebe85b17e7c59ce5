//! Runs an op on guarded buffers and compares it with the CPU reference, natively and in a browser.
//!
//! `tests/gpu/` and `lutquant-web` both include this folder with `#[path]`. So it is async, opens no device, and uses
//! only `lutquant`, `bytemuck` and `half`. A wrong result panics, and an error of the library is returned.

pub mod cases;
pub mod drivers;
pub mod e2m1;
pub mod guarded;
pub mod join;
pub mod matmul;
pub mod norm;
pub mod router;
pub mod rows;
pub mod ssm;

pub type Result<T> = std::result::Result<T, lutquant::Error>;
