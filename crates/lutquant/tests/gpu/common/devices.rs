use std::sync::{LazyLock, OnceLock};

use lutquant::{Capabilities, Context, DeviceRequest, wgpu};

use super::Wait;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    /// The adapter's limits and features, cooperative matrices included.
    Full,
    /// WebGPU's default limits, and no optional feature.
    WebGpu,
    /// As `Full`, with bindings of at most 64 KiB.
    Tiny,
}

impl Device {
    pub const ALL: [Self; 3] = [Self::Full, Self::WebGpu, Self::Tiny];

    /// The context that tests share, and with it their pipelines.
    pub fn shared(self) -> &'static Context {
        static CONTEXTS: [OnceLock<Context>; 3] = [const { OnceLock::new() }; 3];
        CONTEXTS[self as usize].get_or_init(|| self.open())
    }

    /// A context on a device of its own, for a test that counts, breaks or keeps a queue busy.
    pub fn open(self) -> Context {
        let (instance, adapter) = adapter();
        match self {
            Self::Tiny => open_with(|limits| limits.max_storage_buffer_binding_size = 64 << 10),
            _ => {
                let request = DeviceRequest::new().experimental_features(experimental());
                request.webgpu_limits(self == Self::WebGpu).open_on(instance, adapter).wait()
            }
        }
    }
}

/// A device like [`Device::Full`], with limits that `lower` has changed.
pub fn open_with(lower: impl FnOnce(&mut wgpu::Limits)) -> Context {
    let ((instance, adapter), full) = (adapter(), Device::Full.shared().device());
    let mut descriptor = wgpu::DeviceDescriptor {
        required_features: full.features(),
        required_limits: full.limits(),
        experimental_features: experimental(),
        ..Default::default()
    };
    lower(&mut descriptor.required_limits);
    let (device, queue) = pollster::block_on(adapter.request_device(&descriptor)).unwrap();
    Context::new(&device, &queue, Capabilities::of(instance, adapter))
}

pub fn adapter() -> &'static (wgpu::Instance, wgpu::Adapter) {
    static ADAPTER: LazyLock<Result<(wgpu::Instance, wgpu::Adapter), String>> = LazyLock::new(|| {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        descriptor.flags = wgpu::InstanceFlags::empty();
        let instance = wgpu::Instance::new(descriptor.with_env());
        let power_preference = wgpu::PowerPreference::from_env().unwrap_or(wgpu::PowerPreference::HighPerformance);
        let options = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
        let adapter = pollster::block_on(instance.request_adapter(&options)).map_err(|error| error.to_string())?;
        Ok((instance, adapter))
    });
    ADAPTER.as_ref().unwrap_or_else(|error| panic!("no adapter; `cargo xtask test` can fetch a software one: {error}"))
}

/// A software adapter takes seconds to compile each kernel for many columns, so there only a sample of the tests use
/// those. A GPU runs them all, and so does `LUTQUANT_THOROUGH=1`.
fn is_thorough() -> bool {
    adapter().1.get_info().device_type != wgpu::DeviceType::Cpu || std::env::var_os("LUTQUANT_THOROUGH").is_some()
}

/// `always`, and then `further` if the run [is thorough](is_thorough).
pub fn sample<T: Clone>(always: &[T], further: &[T]) -> Vec<T> {
    [always, if is_thorough() { further } else { &[] }].concat()
}

pub fn experimental() -> wgpu::ExperimentalFeatures {
    // SAFETY: the token admits that wgpu's cooperative matrices may have faults, which these tests are there to find.
    unsafe { wgpu::ExperimentalFeatures::enabled() }
}
