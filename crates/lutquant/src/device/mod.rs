//! What a device can do, and the plumbing between ops and wgpu.

mod background;
mod capabilities;
mod completion;
pub(crate) mod gpus;
mod host;
mod identity;
mod loss;
mod pace;
mod pipelines;
mod request;
mod scope;
mod subgroup_order;
mod traits;
mod transfer;
pub(crate) mod wgpu_version;

use std::sync::{Mutex, MutexGuard, PoisonError};

#[cfg(not(target_family = "wasm"))]
pub(crate) use background::Background;
pub(crate) use background::{BoxFuture, Task, for_each_in_parallel};
pub use capabilities::{Capabilities, device_descriptor, extend_device_descriptor};
pub(crate) use completion::Completion;
pub(crate) use loss::Loss;
pub(crate) use pace::{Pace, STEP_BYTES, join_in_slices};
pub(crate) use pipelines::{Pipeline, Pipelines, Program};
pub use request::DeviceRequest;
pub(crate) use subgroup_order::SubgroupOrder;
pub(crate) use traits::{DeviceTraits, Feature, MULTIPROCESSORS};
pub(crate) use transfer::Staging;

/// What our locks guard is whole between any two statements, so a panic elsewhere does not spoil it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
