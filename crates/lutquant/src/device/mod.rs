//! What a device can do, and the plumbing between ops and wgpu.

mod capabilities;
mod host;
mod loss;
mod pipelines;
mod request;
mod scope;
mod threads;
mod traits;
mod transfer;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use capabilities::{Capabilities, device_descriptor};
pub(crate) use loss::Loss;
pub(crate) use pipelines::{Pipeline, Pipelines, Program};
pub use request::DeviceRequest;
pub(crate) use threads::{BoxFuture, for_each_in_parallel};
pub(crate) use traits::{DeviceTraits, Feature, MULTIPROCESSORS};
pub(crate) use transfer::Download;

/// What our locks guard is whole between any two statements, so a panic elsewhere does not spoil it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
