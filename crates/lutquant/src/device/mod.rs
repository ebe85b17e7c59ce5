//! The plumbing between ops and a wgpu device.

mod pipelines;
mod scope;
mod threads;
mod traits;
mod transfer;
mod workspace;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use pipelines::{Pipeline, Pipelines};
pub(crate) use scope::{scoped, scoped_now};
pub(crate) use threads::for_each_in_parallel;
pub(crate) use traits::{DeviceTraits, MULTIPROCESSORS};
pub(crate) use transfer::Download;
pub(crate) use workspace::Workspace;

/// What our locks guard is whole between any two statements, so a panic elsewhere does not spoil it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
