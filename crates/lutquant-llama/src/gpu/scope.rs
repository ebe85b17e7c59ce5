//! Error scopes, so that wgpu's errors come back as ours and never reach the app's handler, which panics by default.

use lutquant::Context;
use lutquant::wgpu::{self, ErrorFilter, WasmNotSend};

use crate::error::{Error, Result};
use crate::tasks::BoxFuture;

/// Runs `work` now. The future gives its value, unless the device reports an error for it. `action` completes
/// "while ...".
pub fn scoped<T: WasmNotSend + 'static>(
    gpu: &Context,
    action: &'static str,
    work: impl FnOnce() -> T,
) -> BoxFuture<'static, Result<T>> {
    let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
    let scopes = filters.map(|filter| gpu.device().push_error_scope(filter));
    let value = work();
    // Running out of memory comes first, because it causes validation errors further on.
    let (errors, gpu): (Vec<_>, _) = (scopes.into_iter().rev().map(|scope| scope.pop()).collect(), gpu.clone());
    Box::pin(async move {
        for error in errors {
            let Some(error) = error.await else { continue };
            // If the cause is a lost device, the core says so.
            gpu.create_zeroed_buffer(0).await?;
            let words = error.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
            return Err(match error {
                wgpu::Error::OutOfMemory { .. } => {
                    Error::OutOfMemory { message: format!("the GPU ran out of memory while {action}") }
                }
                _ => Error::Gpu { message: format!("the GPU device failed while {action}: {words}") },
            });
        }
        Ok(value)
    })
}
