use wgpu::{Backend, CooperativeScalarType, Features};

use super::gpus::{AMD, NVIDIA};

/// What kernels may use beyond the features and limits of their device, which a device does not list.
///
/// Use [`of`](Self::of) if you have the adapter, and else [`of_device`](Self::of_device). The default is safe on any
/// device, but leaves out the fastest kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    pub(crate) packed_dots: bool,
    /// The size of the square f16 cooperative matrices with f32 sums that the adapter lists.
    pub(crate) mma_dim: Option<u32>,
}

impl Capabilities {
    /// The capabilities of a device that comes from `adapter`.
    pub fn of(instance: &wgpu::Instance, adapter: &wgpu::Adapter) -> Self {
        Self { packed_dots: has_packed_dots(instance), mma_dim: mma_dim_of(adapter) }
    }

    /// What can be told from the device alone. It differs from [`of`](Self::of) only in leaving out the cooperative
    /// matrices of GPUs whose shapes are not known: on Vulkan, all but NVIDIA's and AMD's.
    pub fn of_device(device: &wgpu::Device) -> Self {
        let info = device.adapter_info();
        let mma_dim = match info.backend {
            Backend::Vulkan if [NVIDIA.0, AMD.0].contains(&info.vendor) => Some(16),
            Backend::Metal => Some(8),
            _ => None,
        };
        Self {
            // Natively they are naga's work. In a browser an instance is only a handle on `navigator.gpu`.
            packed_dots: info.backend != Backend::BrowserWebGpu || has_packed_dots(&wgpu::Instance::default()),
            mma_dim: mma_dim.filter(|_| device.features().contains(Features::EXPERIMENTAL_COOPERATIVE_MATRIX)),
        }
    }
}

fn has_packed_dots(instance: &wgpu::Instance) -> bool {
    instance.wgsl_language_features().contains(wgpu::WgslLanguageFeatures::Packed4x8IntegerDotProduct)
}

fn mma_dim_of(adapter: &wgpu::Adapter) -> Option<u32> {
    let shapes = adapter.cooperative_matrix_properties();
    let is_listed = |&dim: &u32| {
        shapes.iter().any(|shape| {
            [shape.m_size, shape.n_size, shape.k_size] == [dim; 3]
                && (shape.ab_type, shape.cr_type) == (CooperativeScalarType::F16, CooperativeScalarType::F32)
        })
    };
    // lavapipe lists its matrices at every subgroup width, but works only at 8: at 4 it gives no device with them, and
    // at 16 it crashes.
    let info = adapter.get_info();
    let can_use_matrices = info.device_type != wgpu::DeviceType::Cpu || info.subgroup_max_size == 8;
    [16, 8].into_iter().find(is_listed).filter(|_| can_use_matrices)
}

/// Adds to an app's own `descriptor` what [`device_descriptor`] would request, and takes nothing away. If it holds wgpu's
/// token for experimental features, cooperative matrices are added too, where `adapter` has them.
pub fn extend_device_descriptor(adapter: &wgpu::Adapter, descriptor: &mut wgpu::DeviceDescriptor<'_>) {
    let wishes = device_descriptor(adapter);
    descriptor.required_features |= wishes.required_features;
    descriptor.required_limits = descriptor.required_limits.clone().or_better_values_from(&wishes.required_limits);
    if descriptor.experimental_features.is_enabled() && mma_dim_of(adapter).is_some() {
        descriptor.required_features |= adapter.features() & Features::EXPERIMENTAL_COOPERATIVE_MATRIX;
    }
}

/// The features and limits that are worth requesting from `adapter`. None is required. To add them to your
/// own, call [`extend_device_descriptor`].
///
/// Cooperative matrices, which speed up matmuls of many columns, are left out, because wgpu guards them with an
/// `unsafe` token. To opt in, set `experimental_features` and add [`Features::EXPERIMENTAL_COOPERATIVE_MATRIX`] where
/// the adapter has it.
pub fn device_descriptor(adapter: &wgpu::Adapter) -> wgpu::DeviceDescriptor<'static> {
    let most = adapter.limits();
    let required_limits = wgpu::Limits {
        max_buffer_size: most.max_buffer_size,
        max_storage_buffer_binding_size: most.max_storage_buffer_binding_size,
        max_compute_workgroup_storage_size: most.max_compute_workgroup_storage_size,
        max_compute_invocations_per_workgroup: most.max_compute_invocations_per_workgroup,
        max_compute_workgroup_size_x: most.max_compute_workgroup_size_x,
        max_storage_buffers_per_shader_stage: most.max_storage_buffers_per_shader_stage.min(9),
        ..wgpu::Limits::default().or_worse_values_from(&most)
    };
    wgpu::DeviceDescriptor {
        required_features: adapter.features()
            & (Features::SUBGROUP | Features::SUBGROUP_BARRIER | Features::SHADER_F16),
        required_limits,
        ..Default::default()
    }
}
