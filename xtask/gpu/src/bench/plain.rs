//! The benchmark's own small shaders, whose layouts wgpu works out.

use lutquant::{Context, wgpu};

pub fn pipeline(gpu: &Context, source: wgpu::ShaderModuleDescriptor<'_>, entry_point: &str) -> wgpu::ComputePipeline {
    gpu.device().create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: source.label,
        layout: None,
        module: &gpu.device().create_shader_module(source.clone()),
        entry_point: Some(entry_point),
        compilation_options: Default::default(),
        cache: None,
    })
}

pub fn bind_group<'a>(
    gpu: &Context,
    pipeline: &wgpu::ComputePipeline,
    buffers: impl IntoIterator<Item = &'a wgpu::Buffer>,
) -> wgpu::BindGroup {
    let entry = |(binding, buffer)| wgpu::BindGroupEntry { binding, resource: wgpu::Buffer::as_entire_binding(buffer) };
    let entries: Vec<_> = (0..).zip(buffers).map(entry).collect();
    let layout = pipeline.get_bind_group_layout(0);
    gpu.device().create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout: &layout, entries: &entries })
}
