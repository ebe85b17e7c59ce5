use wgpu::Features;

use crate::Capabilities;

/// All that choosing a kernel and splitting a tensor know about a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DeviceTraits {
    pub subgroups: bool,
    /// The least and the most that a subgroup's width may be.
    pub subgroup_widths: [u32; 2],
    pub packed_dots: bool,
    /// Metal has no packed dot, and its emulation costs more than f32 arithmetic.
    pub packed_dots_are_native: bool,
    pub cooperative_side: Option<u32>,
    /// A discrete GPU, which wants many threads in flight.
    pub is_large: bool,
    pub max_threads: u32,
    pub workgroup_bytes: u32,
    pub max_workgroups: u32,
    pub binding_bytes: u64,
    pub binding_alignment: u64,
    pub uniform_alignment: u64,
}

/// About as many as a large GPU has. wgpu does not tell.
pub(crate) const MULTIPROCESSORS: u32 = 128;

/// Kernels index a binding's halves of words in 32 bits.
const MAX_BINDING_BYTES: u64 = 1 << 31;

impl DeviceTraits {
    pub fn of(device: &wgpu::Device, capabilities: Capabilities) -> Self {
        let (features, info) = (device.features(), device.adapter_info());
        let cooperative = Features::SUBGROUP | Features::SHADER_F16 | Features::EXPERIMENTAL_COOPERATIVE_MATRIX;
        Self {
            subgroups: features.contains(Features::SUBGROUP),
            subgroup_widths: [info.subgroup_min_size, info.subgroup_max_size],
            packed_dots: capabilities.packed_dots,
            packed_dots_are_native: info.backend != wgpu::Backend::Metal,
            cooperative_side: capabilities.cooperative_side.filter(|_| features.contains(cooperative)),
            is_large: info.device_type == wgpu::DeviceType::DiscreteGpu,
            ..Self::baseline(&device.limits())
        }
    }

    /// A device with these limits and nothing optional.
    pub fn baseline(limits: &wgpu::Limits) -> Self {
        Self {
            subgroups: false,
            subgroup_widths: [4, 128],
            packed_dots: false,
            packed_dots_are_native: true,
            cooperative_side: None,
            is_large: false,
            max_threads: limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x),
            workgroup_bytes: limits.max_compute_workgroup_storage_size,
            max_workgroups: limits.max_compute_workgroups_per_dimension.max(1),
            binding_bytes: limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(MAX_BINDING_BYTES)
                & !15,
            binding_alignment: u64::from(limits.min_storage_buffer_offset_alignment).max(16),
            uniform_alignment: limits.min_uniform_buffer_offset_alignment.into(),
        }
    }

    /// This device as the baseline kernels see it: nothing optional, and workgroups within WebGPU's default limits.
    pub fn without_options(self) -> Self {
        let defaults = Self::baseline(&wgpu::Limits::default());
        Self {
            subgroups: false,
            packed_dots: false,
            cooperative_side: None,
            max_threads: self.max_threads.min(defaults.max_threads),
            workgroup_bytes: self.workgroup_bytes.min(defaults.workgroup_bytes),
            ..self
        }
    }

    /// The bytes that one binding is sure to reach, wherever they start.
    pub fn reach(&self) -> u64 {
        self.binding_bytes.saturating_sub(self.binding_alignment)
    }
}
