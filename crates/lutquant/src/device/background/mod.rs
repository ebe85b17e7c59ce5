//! Work that is too long for a future's `poll`: on the context's own threads natively, and in place in a browser.

#[cfg_attr(not(target_family = "wasm"), path = "native.rs")]
#[cfg_attr(target_family = "wasm", path = "web.rs")]
mod platform;
#[cfg(not(target_family = "wasm"))]
mod poller;

pub(crate) use platform::*;
use wgpu::WasmNotSend;

use crate::Context;

impl Context {
    /// As [`scoped`](Self::scoped), in the background. `work` must not submit: an app that is reconfiguring its surface
    /// fails if another thread does.
    pub(crate) fn scoped_in_background<T: WasmNotSend + 'static>(
        &self,
        action: &'static str,
        work: impl FnOnce(&Context) -> T + WasmNotSend + 'static,
    ) -> Task<T> {
        self.in_background(move |context| context.clone().scoped(action, move || work(&context)))
    }
}
