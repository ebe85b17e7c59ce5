use lutquant::Context;
use lutquant::wgpu::{self, Buffer, ComputePipeline};
use lutquant_shaders::syntax::Binding;
use lutquant_shaders::{Compiler, Shader};

use super::scoped;
use crate::error::{Error, Result};
use crate::tasks::in_background;

/// One of this crate's shaders, compiled.
#[derive(Clone)]
pub struct Kernel(ComputePipeline);

/// A kernel with its buffers.
#[derive(Clone)]
pub struct Dispatch {
    pipeline: ComputePipeline,
    group: wgpu::BindGroup,
}

impl Kernel {
    pub(super) async fn compile(gpu: &Context, shader: Shader) -> Result<Self> {
        let (gpu, label) = (gpu.clone(), shader.label.clone());
        let compiler = if cfg!(target_family = "wasm") { Compiler::Browser } else { Compiler::Naga };
        let source = in_background(move || shader.compose(compiler)).await.map_err(|message| Error::Gpu { message })?;
        #[cfg(all(target_arch = "wasm32", target_os = "unknown"))]
        let _ahead = match gpu.device().as_webgpu() {
            Some(device) => source.compile_ahead(device).await,
            None => None,
        };
        let start = move || {
            let mut module = None;
            let pipeline = scoped(&gpu, "compiling a shader", || {
                let module = module.insert(create_module(gpu.device(), &label, &source.text));
                create_pipeline(gpu.device(), &label, module, &source.bindings)
            });
            (pipeline, module.expect("the work has run"), source)
        };
        let (pipeline, module, source) = in_background(start).await;
        let error = match pipeline.await {
            Err(error @ Error::Gpu { .. }) => error,
            other => return other.map(Self),
        };
        // The error scope says only that a shader is invalid, and the module says why.
        let mut messages = module.get_compilation_info().await.messages.into_iter();
        Err(messages.find(|message| message.message_type == wgpu::CompilationMessageType::Error).map_or(
            error,
            |first| {
                let fault = source.explain(&first.message, first.location.map(|at| at.line_number));
                Error::Gpu { message: format!("the GPU device failed while compiling {fault}") }
            },
        ))
    }

    /// Call this inside an error scope.
    pub fn bind(&self, gpu: &Context, buffers: &[&Buffer]) -> Dispatch {
        let entry = |(binding, buffer)| wgpu::BindGroupEntry { binding, resource: Buffer::as_entire_binding(buffer) };
        let entries: Vec<_> = (0..).zip(buffers.iter().copied()).map(entry).collect();
        let layout = self.0.get_bind_group_layout(0);
        let descriptor = wgpu::BindGroupDescriptor { label: None, layout: &layout, entries: &entries };
        Dispatch { pipeline: self.0.clone(), group: gpu.device().create_bind_group(&descriptor) }
    }
}

impl Dispatch {
    pub fn record(&self, pass: &mut wgpu::ComputePass<'_>, [x, y, z]: [usize; 3]) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.group, &[]);
        pass.dispatch_workgroups(x as u32, y as u32, z as u32);
    }
}

fn create_module(device: &wgpu::Device, label: &str, text: &str) -> wgpu::ShaderModule {
    let descriptor = wgpu::ShaderModuleDescriptor { label: Some(label), source: wgpu::ShaderSource::Wgsl(text.into()) };
    // Loop guards would stop drivers from unrolling, and from keeping small arrays in registers.
    let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
    // SAFETY: every loop counts up by a positive step, to a constant, a buffer's length, or at most a split's span.
    unsafe { device.create_shader_module_trusted(descriptor, checks) }
}

fn create_pipeline(
    device: &wgpu::Device,
    label: &str,
    module: &wgpu::ShaderModule,
    bindings: &[Binding],
) -> ComputePipeline {
    // Chromium takes no pipeline with a derived layout for equal to one that was compiled ahead.
    let entries: Vec<_> = (0..).zip(bindings).map(|(index, &binding)| layout_entry(index, binding)).collect();
    let group = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries });
    let layout = wgpu::PipelineLayoutDescriptor { bind_group_layouts: &[Some(&group)], ..Default::default() };
    device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: Some(label),
        layout: Some(&device.create_pipeline_layout(&layout)),
        module,
        entry_point: Some("main"),
        // Our kernels write workgroup memory before they read it.
        compilation_options: wgpu::PipelineCompilationOptions {
            constants: &[],
            zero_initialize_workgroup_memory: false,
        },
        cache: None,
    })
}

fn layout_entry(binding: u32, kind: Binding) -> wgpu::BindGroupLayoutEntry {
    let ty = match kind {
        Binding::Uniform => wgpu::BufferBindingType::Uniform,
        _ => wgpu::BufferBindingType::Storage { read_only: kind == Binding::Read },
    };
    let ty = wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
    wgpu::BindGroupLayoutEntry { binding, visibility: wgpu::ShaderStages::COMPUTE, ty, count: None }
}
