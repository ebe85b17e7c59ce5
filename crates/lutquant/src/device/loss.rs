//! Finds out whether the device is lost. Natively, wgpu tells only the one callback, which is the app's.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_channel::oneshot;
use futures_util::FutureExt;

use super::scope::catch_errors;
use crate::Error;

/// Whether the loss of a device has been seen. Futures that a context stores hold this, and not the context.
#[derive(Clone)]
pub(crate) struct Loss {
    device: wgpu::Device,
    is_known: Arc<AtomicBool>,
}

impl Loss {
    pub fn watch(device: &wgpu::Device) -> Self {
        let is_known = Arc::new(AtomicBool::new(false));
        // A browser calls every callback that was set, so ours does not displace the app's.
        if device.adapter_info().backend == wgpu::Backend::BrowserWebGpu {
            let is_known = is_known.clone();
            device.set_device_lost_callback(move |_, _| is_known.store(true, Ordering::Relaxed));
        }
        Self { device: device.clone(), is_known }
    }

    pub fn is_known(&self) -> bool {
        self.is_known.load(Ordering::Relaxed)
    }

    /// As far as can be told without waiting. Natively that is certain.
    pub fn is_lost_now(&self) -> bool {
        self.note(cfg!(not(target_family = "wasm")) && self.ignores_a_mistake().now_or_never() == Some(true))
    }

    /// Also waits for a browser's answer, since Firefox reports errors before it reports their cause.
    pub async fn is_lost(&self) -> bool {
        self.is_lost_now() || cfg!(target_family = "wasm") && self.note(self.refuses_to_map().await)
    }

    /// Returns whether it is known now.
    pub fn note(&self, is_lost: bool) -> bool {
        self.is_known.fetch_or(is_lost, Ordering::Relaxed) || is_lost
    }

    /// Makes a mistake now, and says whether it went unreported, as on a lost device. That allocates nothing, so it never
    /// waits for a thread that does, and a browser answers it together with the scopes before it.
    pub fn ignores_a_mistake(&self) -> impl Future<Output = bool> + use<> {
        let scope = self.device.push_error_scope(wgpu::ErrorFilter::Validation);
        self.probe(wgpu::BufferUsages::empty());
        scope.pop().map(|error| error.is_none())
    }

    async fn refuses_to_map(&self) -> bool {
        let (sender, mapped) = oneshot::channel();
        let (_probe, verdict) = catch_errors(&self.device, "probing the device", || {
            let probe = self.probe(wgpu::BufferUsages::MAP_READ);
            probe.map_async(wgpu::MapMode::Read, .., move |result| _ = sender.send(result));
            probe
        });
        !matches!(verdict.await, Err(Error::OutOfMemory { .. })) && matches!(mapped.await, Ok(Err(_)))
    }

    fn probe(&self, usage: wgpu::BufferUsages) -> wgpu::Buffer {
        let label = Some("lutquant probe");
        self.device.create_buffer(&wgpu::BufferDescriptor { label, size: 4, usage, mapped_at_creation: false })
    }
}
