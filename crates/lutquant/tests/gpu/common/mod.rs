//! What the tests have in common: devices, guarded buffers, and a product as a one-line case.

mod case;
mod devices;
mod expected;
mod guarded;

pub use case::Case;
pub use devices::{Device, adapter, open_with};
pub use expected::{Expected, Rounding};
pub use guarded::{Columns, Guarded, Spacing, place_together};

use lutquant::Precision;

pub const PRECISIONS: [Precision; 2] = [Precision::Fast, Precision::Exact];

/// `future.wait()` for `block_on(future).unwrap()`, and `future.refusal()` for its error.
pub trait Wait<T>: Future<Output = Result<T, lutquant::Error>> + Sized {
    #[track_caller]
    fn wait(self) -> T {
        match pollster::block_on(self) {
            Ok(value) => value,
            Err(error) => panic!("{error}"),
        }
    }

    #[track_caller]
    fn refusal(self) -> lutquant::Error {
        pollster::block_on(self).err().expect("it was not refused")
    }
}

impl<T, F: Future<Output = Result<T, lutquant::Error>>> Wait<T> for F {}
