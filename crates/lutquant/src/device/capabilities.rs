use wgpu::{CooperativeScalarType, Features};

/// What kernels may use beyond the features and limits of their device, which a device cannot tell us itself.
///
/// The default is safe on any device, but leaves out the fastest kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    pub(crate) packed_dots: bool,
    /// The size of the square f16 cooperative matrices with f32 sums that the adapter lists.
    pub(crate) mma_dim: Option<u32>,
}

impl Capabilities {
    /// The capabilities of a device that comes from `adapter`.
    pub fn of(instance: &wgpu::Instance, adapter: &wgpu::Adapter) -> Self {
        let shapes = adapter.cooperative_matrix_properties();
        let is_listed = |&dim: &u32| {
            shapes.iter().any(|shape| {
                [shape.m_size, shape.n_size, shape.k_size] == [dim; 3]
                    && (shape.ab_type, shape.cr_type) == (CooperativeScalarType::F16, CooperativeScalarType::F32)
            })
        };
        // lavapipe lists its matrices at every subgroup width, but works only at 8: at 4 it gives no device with
        // them, and at 16 it crashes.
        let info = adapter.get_info();
        let can_use_matrices = info.device_type != wgpu::DeviceType::Cpu || info.subgroup_max_size == 8;
        let language = instance.wgsl_language_features();
        Self {
            packed_dots: language.contains(wgpu::WgslLanguageFeatures::Packed4x8IntegerDotProduct),
            mma_dim: [16, 8].into_iter().find(is_listed).filter(|_| can_use_matrices),
        }
    }
}

/// The features and limits that are worth requesting from `adapter`. Add your own to them; none is required.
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
        ..wgpu::Limits::default().or_worse_values_from(&most)
    };
    wgpu::DeviceDescriptor {
        required_features: adapter.features() & (Features::SUBGROUP | Features::SHADER_F16),
        required_limits,
        ..Default::default()
    }
}
