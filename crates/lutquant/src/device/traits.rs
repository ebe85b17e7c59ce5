use wgpu::Features;

use super::gpus::{Gpu, UNKNOWN};
use super::identity::identify;
use crate::Capabilities;

/// All that choosing a kernel and splitting a tensor know about a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DeviceTraits {
    pub subgroups: bool,
    /// The least and the most that a subgroup's width may be.
    pub subgroup_widths: [u32; 2],
    pub packed_dots: bool,
    /// The size of the square cooperative matrices that kernels may use.
    pub mma_dim: Option<u32>,
    /// Whether a subgroup can hand data on through workgroup memory without waiting for the others.
    pub subgroup_barriers: bool,
    /// Whether f16 outputs may come from `pack2x16float`. Only the self-test rules out this and the next.
    pub packs_f16: bool,
    /// Whether matmuls may be tiled through workgroup memory.
    pub tiles: bool,
    pub gpu: Gpu,
    /// A discrete GPU, which wants many threads in flight.
    pub is_large: bool,
    /// One more storage buffer to a shader than WebGPU's default limits allow.
    pub has_ninth_buffer: bool,
    pub max_threads: u32,
    pub workgroup_bytes: u32,
    pub max_workgroups: u32,
    pub binding_bytes: u64,
    pub binding_alignment: u64,
    pub uniform_alignment: u64,
}

/// What a kernel may need beyond the baseline, and the self-test may take away.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Feature {
    Subgroups,
    PackedDots,
    CooperativeMatrices,
    SubgroupBarriers,
    F16Packing,
    Tiling,
}

/// About as many as a large GPU has. wgpu does not tell.
pub(crate) const MULTIPROCESSORS: u32 = 128;

/// Kernels count a binding's 16-bit numbers in a `u32`.
const MAX_BINDING_BYTES: u64 = 1 << 31;

impl DeviceTraits {
    /// With all that wgpu lists.
    pub fn of(device: &wgpu::Device, capabilities: Capabilities) -> Self {
        let (features, info, (gpu, is_large)) = (device.features(), device.adapter_info(), identify(device));
        let cooperative = Features::SUBGROUP | Features::SHADER_F16 | Features::EXPERIMENTAL_COOPERATIVE_MATRIX;
        Self {
            subgroups: features.contains(Features::SUBGROUP),
            subgroup_widths: [info.subgroup_min_size, info.subgroup_max_size],
            packed_dots: capabilities.packed_dots,
            mma_dim: capabilities.mma_dim.filter(|_| features.contains(cooperative)),
            subgroup_barriers: features.contains(Features::SUBGROUP_BARRIER) && gpu.orders_subgroup_memory,
            gpu,
            is_large,
            ..Self::baseline(&device.limits())
        }
    }

    /// Without what cannot work on `backend`. In MSL, naga gives a cooperative load a pointer to vectors and a stride in
    /// vectors, where Metal wants numbers.
    pub fn usable_on(self, backend: wgpu::Backend) -> Self {
        Self { mma_dim: self.mma_dim.filter(|_| backend != wgpu::Backend::Metal), ..self }
    }

    /// A device with these limits and nothing optional.
    pub fn baseline(limits: &wgpu::Limits) -> Self {
        Self {
            subgroups: false,
            subgroup_widths: [4, 128],
            packed_dots: false,
            mma_dim: None,
            subgroup_barriers: false,
            packs_f16: true,
            tiles: true,
            gpu: UNKNOWN,
            is_large: false,
            has_ninth_buffer: limits.max_storage_buffers_per_shader_stage >= 9,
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
            mma_dim: None,
            subgroup_barriers: false,
            packs_f16: false,
            tiles: false,
            has_ninth_buffer: false,
            max_threads: self.max_threads.min(defaults.max_threads),
            workgroup_bytes: self.workgroup_bytes.min(defaults.workgroup_bytes),
            ..self
        }
    }

    pub fn has(&self, feature: Feature) -> bool {
        match feature {
            Feature::Subgroups => self.subgroups,
            Feature::PackedDots => self.packed_dots,
            Feature::CooperativeMatrices => self.mma_dim.is_some(),
            Feature::SubgroupBarriers => self.subgroup_barriers,
            Feature::F16Packing => self.packs_f16,
            Feature::Tiling => self.tiles,
        }
    }

    pub fn remove(&mut self, feature: Feature) {
        match feature {
            Feature::Subgroups => self.subgroups = false,
            Feature::PackedDots => self.packed_dots = false,
            Feature::CooperativeMatrices => self.mma_dim = None,
            Feature::SubgroupBarriers => self.subgroup_barriers = false,
            Feature::F16Packing => self.packs_f16 = false,
            Feature::Tiling => self.tiles = false,
        }
    }

    /// The bytes that one binding is sure to hold, wherever they start.
    pub fn bindable_bytes(&self) -> u64 {
        self.binding_bytes.saturating_sub(self.binding_alignment)
    }
}

impl Feature {
    pub fn name(self) -> &'static str {
        match self {
            Self::Subgroups => "subgroups",
            Self::PackedDots => "packed dots",
            Self::CooperativeMatrices => "cooperative matrices",
            Self::SubgroupBarriers => "subgroup barriers",
            Self::F16Packing => "f16 packing",
            Self::Tiling => "tiled matmuls",
        }
    }
}
