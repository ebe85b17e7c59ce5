//! Error scopes, so that wgpu's errors come back as ours and never reach the app's handler, which panics by default.

use futures_channel::oneshot;
use futures_util::{FutureExt, TryFutureExt};
use wgpu::ErrorFilter;

use crate::Error;
use crate::error::Result;

/// Runs `work` now. The future gives its value, unless the device reports an error for it.
/// `action` completes "while ...".
pub(crate) fn scoped<T, Work: FnOnce() -> T>(
    device: &wgpu::Device,
    action: &str,
    work: Work,
) -> impl Future<Output = Result<T>> + use<T, Work> {
    let (value, verdict) = with_verdict(device, action, work);
    verdict.map(|verdict| verdict.map(|()| value))
}

/// For callers that cannot wait. Natively the verdict is ready at once; a browser's comes too late, and is dropped.
pub(crate) fn scoped_now<T>(device: &wgpu::Device, action: &str, work: impl FnOnce() -> T) -> Result<T> {
    let (value, verdict) = with_verdict(device, action, work);
    verdict.now_or_never().unwrap_or(Ok(())).map(|()| value)
}

pub(super) fn with_verdict<T, Work: FnOnce() -> T>(
    device: &wgpu::Device,
    action: &str,
    work: Work,
) -> (T, impl Future<Output = Result<()>> + use<T, Work>) {
    let (value, verdict) = catch_errors(device, action, work);
    let device = device.clone();
    // wgpu reports nothing for a lost device but the invalid objects that it then makes.
    let explain = move |error| match error {
        Error::Device { .. } if is_lost(&device) => Error::DeviceLost,
        other => other,
    };
    (value, verdict.map_err(explain))
}

/// Natively, a lost device refuses at once to map a new buffer. A browser reports no errors for one in the first place.
fn is_lost(device: &wgpu::Device) -> bool {
    let (sender, mut mapped) = oneshot::channel();
    let (_probe, verdict) = catch_errors(device, "probing the device", || {
        let usage = wgpu::BufferUsages::MAP_READ;
        let probe =
            device.create_buffer(&wgpu::BufferDescriptor { label: None, size: 4, usage, mapped_at_creation: false });
        probe.map_async(wgpu::MapMode::Read, .., move |result| _ = sender.send(result));
        probe
    });
    let is_out_of_memory = matches!(verdict.now_or_never(), Some(Err(Error::OutOfMemory { .. })));
    !is_out_of_memory && matches!(mapped.try_recv(), Ok(Some(Err(_))))
}

fn catch_errors<T, Work: FnOnce() -> T>(
    device: &wgpu::Device,
    action: &str,
    work: Work,
) -> (T, impl Future<Output = Result<()>> + use<T, Work>) {
    let [validation, internal, memory] = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory]
        .map(|kind| device.push_error_scope(kind));
    let value = work();
    // Running out of memory comes first, because it causes validation errors further on.
    let errors = [memory.pop(), internal.pop(), validation.pop()];
    let action = action.to_owned();
    let verdict = async move {
        for error in errors {
            match error.await {
                None => {}
                Some(wgpu::Error::OutOfMemory { .. }) => return Err(Error::OutOfMemory { action }),
                Some(error) => return Err(device_error(&action, &error.to_string())),
            }
        }
        Ok(())
    };
    (value, verdict)
}

/// wgpu's messages have many lines, and ours one.
pub(super) fn device_error(action: &str, message: &str) -> Error {
    Error::Device { action: action.into(), message: message.split_whitespace().collect::<Vec<_>>().join(" ") }
}
