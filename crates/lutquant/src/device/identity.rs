//! Which GPU a device is on.

use wgpu::{Backend, DeviceType, Features};

use super::gpus::{Gpu, NVIDIA, SOFTWARE};

/// The GPU as this back end lets kernels use it, and whether it is a large one.
pub(super) fn identify(device: &wgpu::Device) -> (Gpu, bool) {
    let info = device.adapter_info();
    if info.device_type == DeviceType::Cpu {
        return (SOFTWARE, false);
    }
    if let Some([vendor, architecture]) = names_in_browser(device) {
        // A browser does not say whether a GPU is discrete. Nearly all of NVIDIA's are.
        return (Gpu::named(&vendor, &architecture), vendor == NVIDIA.1);
    }
    let gpu = Gpu::with_ids(info.vendor, info.device);
    let has_packed_dot = gpu.has_packed_dot && passes_dots_on(info.backend, device.features());
    (Gpu { has_packed_dot, ..gpu }, info.device_type == DeviceType::DiscreteGpu)
}

/// MSL, GLSL and FXC's HLSL have no packed dot. Only subgroups tell that DX12 compiles with DXC instead.
fn passes_dots_on(backend: Backend, features: Features) -> bool {
    backend == Backend::Vulkan || backend == Backend::Dx12 && features.contains(Features::SUBGROUP)
}

/// The vendor and the architecture, which wgpu does not pass on. A browser may leave either empty.
#[cfg(all(target_arch = "wasm32", target_os = "unknown"))]
fn names_in_browser(device: &wgpu::Device) -> Option<[String; 2]> {
    use wgpu::web_sys::js_sys::Reflect;

    let info = Reflect::get(device.as_webgpu()?, &"adapterInfo".into()).ok()?;
    let field = |name: &str| Reflect::get(&info, &name.into()).ok()?.as_string();
    Some([field("vendor")?, field("architecture")?])
}

#[cfg(not(all(target_arch = "wasm32", target_os = "unknown")))]
fn names_in_browser(_: &wgpu::Device) -> Option<[String; 2]> {
    None
}
