use wgpu::Features;

use crate::error::Result;
use crate::{Capabilities, Context, Error, extend_device_descriptor};

/// Finds a device, for programs that have none of their own. It honours wgpu's environment variables, such as
/// `WGPU_BACKEND` and `WGPU_POWER_PREF`.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct DeviceRequest {
    webgpu_limits: bool,
    experimental: wgpu::ExperimentalFeatures,
    features: Features,
}

impl Context {
    /// A context on the fastest adapter that can be found. [`DeviceRequest`] has the options.
    pub async fn request() -> Result<Self> {
        DeviceRequest::new().open().await
    }
}

impl DeviceRequest {
    /// A request for what [`device_descriptor`](crate::device_descriptor) suggests.
    pub fn new() -> Self {
        Self::default()
    }

    /// Asks for WebGPU's default limits and no optional feature. Packed dots, which are part of WGSL, stay in use.
    pub fn webgpu_limits(self, webgpu_limits: bool) -> Self {
        Self { webgpu_limits, ..self }
    }

    /// With wgpu's token for experimental features, asks for cooperative matrices where the adapter has them.
    pub fn experimental_features(self, experimental: wgpu::ExperimentalFeatures) -> Self {
        Self { experimental, ..self }
    }

    /// Asks for features of the caller's own, such as timestamps, as far as the adapter has them.
    pub fn optional_features(self, features: Features) -> Self {
        Self { features, ..self }
    }

    /// Opens a device on the fastest adapter.
    pub async fn open(self) -> Result<Context> {
        if wgpu::Instance::enabled_backend_features().is_empty() {
            return Err(no_device("wgpu was built without a back end for this platform"));
        }
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        // Debug builds would otherwise load validation layers and compile shaders without optimisation.
        descriptor.flags = wgpu::InstanceFlags::empty();
        let instance = wgpu::Instance::new(descriptor.with_env());
        let power_preference = wgpu::PowerPreference::from_env().unwrap_or(wgpu::PowerPreference::HighPerformance);
        let options = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
        let adapter = instance.request_adapter(&options).await.map_err(no_device)?;
        self.open_on(&instance, &adapter).await
    }

    /// Opens a device on `adapter`.
    pub async fn open_on(self, instance: &wgpu::Instance, adapter: &wgpu::Adapter) -> Result<Context> {
        let mut descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.features() & self.features,
            required_limits: wgpu::Limits::default().or_worse_values_from(&adapter.limits()),
            experimental_features: self.experimental,
            ..Default::default()
        };
        if !self.webgpu_limits {
            extend_device_descriptor(adapter, &mut descriptor);
        }
        let (device, queue) = adapter.request_device(&descriptor).await.map_err(no_device)?;
        Ok(Context::new(&device, &queue, Capabilities::of(instance, adapter)))
    }
}

fn no_device(reason: impl ToString) -> Error {
    Error::NoDevice { reason: reason.to_string() }
}
