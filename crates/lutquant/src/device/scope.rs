//! Error scopes, so that wgpu's errors come back as ours and never reach the app's handler, which panics by default.

use futures_util::FutureExt;
use wgpu::ErrorFilter;

use crate::error::Result;
use crate::{Context, Error};

impl Context {
    /// Runs `work` now. The future gives its value, unless the device reports an error for it or is lost.
    /// `action` completes "while ...".
    pub(crate) fn scoped<T, Work: FnOnce() -> T>(
        &self,
        action: &str,
        work: Work,
    ) -> impl Future<Output = Result<T>> + use<T, Work> {
        let (value, verdict) = self.with_verdict(action, work);
        verdict.map(|verdict| verdict.map(|()| value))
    }

    /// For callers that cannot wait. Natively the verdict is ready at once; a browser's comes too late, and is dropped.
    pub(crate) fn scoped_now<T>(&self, action: &str, work: impl FnOnce() -> T) -> Result<T> {
        let (value, errors) = catch_errors(self.device(), action, work);
        match errors.now_or_never() {
            _ if self.0.loss.is_known() => Err(Error::DeviceLost),
            Some(Err(_)) if self.0.loss.is_lost_now() => Err(Error::DeviceLost),
            verdict => verdict.unwrap_or(Ok(())).map(|()| value),
        }
    }

    pub(super) fn with_verdict<T, Work: FnOnce() -> T>(
        &self,
        action: &str,
        work: Work,
    ) -> (T, impl Future<Output = Result<()>> + use<T, Work>) {
        let (value, errors) = catch_errors(self.device(), action, work);
        let (loss, is_silent) = (self.0.loss.clone(), self.0.loss.ignores_a_mistake());
        // A lost device reports nothing, or only the invalid objects that it then makes.
        let verdict = async move {
            let verdict = errors.await;
            let is_lost = if verdict.is_ok() && !is_silent.await { loss.is_known() } else { loss.is_lost().await };
            if is_lost { Err(Error::DeviceLost) } else { verdict }
        };
        (value, verdict)
    }
}

pub(super) fn catch_errors<T, Work: FnOnce() -> T>(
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
                Some(wgpu::Error::OutOfMemory { .. }) => return Err(Error::OutOfMemory { action, on_host: false }),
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
