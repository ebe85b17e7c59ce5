//! Finds out whether the device is lost. Natively, wgpu tells only the one callback, which is the app's.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_channel::oneshot;
use futures_util::FutureExt;

use super::scope::catch_errors;
use crate::{Context, Error};

/// Whether the loss of a device has been seen.
pub(crate) struct Loss(Arc<AtomicBool>);

impl Loss {
    pub fn watch(device: &wgpu::Device) -> Self {
        let is_lost = Arc::new(AtomicBool::new(false));
        // A browser calls every callback that was set, so ours does not displace the app's.
        if device.adapter_info().backend == wgpu::Backend::BrowserWebGpu {
            let is_lost = is_lost.clone();
            device.set_device_lost_callback(move |_, _| is_lost.store(true, Ordering::Relaxed));
        }
        Self(is_lost)
    }

    pub fn is_known(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Returns whether it is known now.
    fn note(&self, is_lost: bool) -> bool {
        self.0.fetch_or(is_lost, Ordering::Relaxed) || is_lost
    }
}

impl Context {
    /// As far as can be told without waiting. Natively that is certain, because a probe fails at once.
    pub(super) fn is_lost_now(&self) -> bool {
        self.0.loss.note(cfg!(not(target_family = "wasm")) && self.fails_probe().now_or_never() == Some(true))
    }

    /// Also waits for a browser's answer, since Firefox reports errors before it reports their cause.
    pub(super) async fn is_lost(&self) -> bool {
        self.is_lost_now() || cfg!(target_family = "wasm") && self.0.loss.note(self.fails_probe().await)
    }

    /// A lost device refuses to map a new buffer.
    async fn fails_probe(&self) -> bool {
        let (sender, mapped) = oneshot::channel();
        let (_probe, verdict) = catch_errors(self.device(), "probing the device", || {
            let probe = self.buffer("lutquant probe", 4, wgpu::BufferUsages::MAP_READ);
            probe.map_async(wgpu::MapMode::Read, .., move |result| _ = sender.send(result));
            probe
        });
        !matches!(verdict.await, Err(Error::OutOfMemory { .. })) && matches!(mapped.await, Ok(Err(_)))
    }
}
