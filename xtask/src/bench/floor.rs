//! The floor under a chain of products: floor.wgsl on the same bytes, each dispatch waiting for the one before.

use anyhow::Result;
use lutquant::{Context, wgpu};
use pollster::block_on;

use super::timing;

const BYTES_PER_WORKGROUP: usize = 1024 * 16;

pub fn time(gpu: &Context, matrices: &[Vec<u8>], steps: usize) -> Result<f64> {
    let device = gpu.device();
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: Some("floor"),
        layout: None,
        module: &device.create_shader_module(wgpu::include_wgsl!("floor.wgsl")),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let sink = block_on(gpu.create_zeroed_buffer(4))?;
    let mut dispatches = Vec::new();
    for bytes in matrices {
        let weights = block_on(gpu.create_buffer(bytes))?;
        let entries = [(0, &weights), (1, &sink)]
            .map(|(binding, buffer)| wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() });
        let layout = pipeline.get_bind_group_layout(0);
        let group =
            device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout: &layout, entries: &entries });
        dispatches.push((group, bytes.len().div_ceil(BYTES_PER_WORKGROUP) as u32));
    }
    let time = timing::time(gpu, steps, |pass, step| {
        let (group, workgroups) = &dispatches[step % dispatches.len()];
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, group, &[]);
        pass.dispatch_workgroups(*workgroups, 1, 1);
    })?;
    // Recording can take the CPU longer than reading takes the GPU, and is no part of the floor.
    Ok(time.gpu_us.unwrap_or(time.wall_us))
}
