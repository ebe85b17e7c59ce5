//! Prints the Vulkan adapters that wgpu finds. A driver's manifest proves nothing: its hardware may be absent.

/// Prints a line for each.
pub fn main() {
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    descriptor.flags = wgpu::InstanceFlags::empty().with_env();
    let instance = wgpu::Instance::new(descriptor);
    for adapter in pollster::block_on(instance.enumerate_adapters(wgpu::Backends::VULKAN)) {
        println!("{}{}", xtask::vulkan::ADAPTER_PREFIX, adapter.get_info().name);
    }
}
