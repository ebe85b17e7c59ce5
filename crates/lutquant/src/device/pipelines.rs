use std::collections::HashMap;
use std::sync::Mutex;

use futures_util::FutureExt;
use futures_util::future::Shared;
use lutquant_shaders::compose::{Binding, Compiler, Shader, SharedGroup};

use super::lock;
use super::scope::{device_error, with_verdict};
use super::threads::{BoxFuture, in_background};
use crate::error::Result;
use crate::{Context, Error};

#[derive(Clone, Debug)]
pub(crate) struct Pipeline {
    pub raw: wgpu::ComputePipeline,
    /// The layout of group 0.
    pub layout: wgpu::BindGroupLayout,
    pub shared_group: SharedGroup,
}

/// Every pipeline that was asked for, compiled or on its way, so that each is built once.
#[derive(Default)]
pub(crate) struct Pipelines {
    built: Mutex<HashMap<Shader, Shared<BoxFuture<Result<Pipeline>>>>>,
    layouts: Mutex<HashMap<&'static [Binding], wgpu::BindGroupLayout>>,
    pub cache: Mutex<Option<wgpu::PipelineCache>>,
    /// A text to replace in every shader, which is how tests stand in for a faulty driver.
    pub corruption: Mutex<Option<(&'static str, &'static str)>>,
}

impl Pipelines {
    pub fn count(&self) -> usize {
        lock(&self.built).len()
    }
}

impl Context {
    /// Speeds up compiling with the app's pipeline cache, for ops that are prepared from now on.
    pub fn set_pipeline_cache(&self, cache: &wgpu::PipelineCache) {
        *lock(&self.0.pipelines.cache) = Some(cache.clone());
    }

    /// Makes every shader whose source holds `text` fail to compile.
    #[cfg(feature = "test-hooks")]
    #[doc(hidden)]
    pub fn sabotage_shaders(&self, text: &'static str) {
        self.corrupt_shaders(text, "@");
    }

    /// Replaces `right` with `wrong` in every shader that is compiled from now on.
    #[cfg(feature = "test-hooks")]
    #[doc(hidden)]
    pub fn corrupt_shaders(&self, right: &'static str, wrong: &'static str) {
        *lock(&self.0.pipelines.corruption) = Some((right, wrong));
    }

    /// Compiling starts at once, in the background, so ask for all that an op needs before awaiting any.
    pub(crate) fn pipeline(&self, shader: Shader) -> impl Future<Output = Result<Pipeline>> + use<> {
        let mut built = lock(&self.0.pipelines.built);
        let entry = built.entry(shader.clone()).or_insert_with(|| self.compile(&shader).shared()).clone();
        let context = self.clone();
        entry.inspect(move |result| {
            // Unlike a compiler's refusal, a lack of memory may pass.
            if matches!(result, Err(Error::OutOfMemory { .. })) {
                lock(&context.0.pipelines.built).remove(&shader);
            }
        })
    }

    pub(crate) fn shared_group_layout(&self, group: SharedGroup) -> wgpu::BindGroupLayout {
        self.layout(match group {
            SharedGroup::None => &[],
            SharedGroup::Inputs => &[Binding::Read, Binding::Read],
            SharedGroup::Workspace => &[Binding::Write],
        })
    }

    fn layout(&self, bindings: &'static [Binding]) -> wgpu::BindGroupLayout {
        let create = || {
            let entries: Vec<_> = (0..).zip(bindings).map(|(index, &binding)| layout_entry(index, binding)).collect();
            self.device().create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries })
        };
        lock(&self.0.pipelines.layouts).entry(bindings).or_insert_with(create).clone()
    }

    fn compile(&self, shader: &Shader) -> BoxFuture<Result<Pipeline>> {
        let (context, shader) = (self.clone(), shader.clone());
        in_background(move || {
            let (device, action) = (context.device().clone(), format!("compiling {}", shader.label));
            let ((pipeline, module), verdict) = with_verdict(&device, &action, move || {
                let module = context.create_module(&shader);
                (context.create_pipeline(&shader, &module), module)
            });
            async move {
                let error = match verdict.await {
                    Err(error @ Error::Device { .. }) => error,
                    other => return other.map(|()| pipeline),
                };
                // The scope says only that a shader is invalid, and the module says why.
                let messages = module.get_compilation_info().await.messages;
                let reason =
                    messages.iter().find(|message| message.message_type == wgpu::CompilationMessageType::Error);
                Err(reason.map_or(error, |reason| device_error(action, &reason.message)))
            }
        })
    }

    fn create_pipeline(&self, shader: &Shader, module: &wgpu::ShaderModule) -> Pipeline {
        let label = Some(shader.label.as_str());
        let (layout, shared_layout) = (self.layout(shader.bindings), self.shared_group_layout(shader.shared_group));
        let groups = if shader.shared_group == SharedGroup::None { 1 } else { 2 };
        let pipeline_layout = self.device().create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label,
            bind_group_layouts: &[Some(&layout), Some(&shared_layout)][..groups],
            immediate_size: 0,
        });
        let cache = lock(&self.0.pipelines.cache).clone();
        let raw = self.device().create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&pipeline_layout),
            module,
            entry_point: Some("main"),
            // Our kernels write workgroup memory before they read it.
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: false,
            },
            cache: cache.as_ref(),
        });
        Pipeline { raw, layout, shared_group: shader.shared_group }
    }

    fn create_module(&self, shader: &Shader) -> wgpu::ShaderModule {
        let is_browser = cfg!(target_family = "wasm");
        let mut source = shader.source(if is_browser { Compiler::Browser } else { Compiler::Naga });
        let corruption = *lock(&self.0.pipelines.corruption);
        if let Some((right, wrong)) = corruption {
            source = source.replace(right, wrong);
        }
        let descriptor = wgpu::ShaderModuleDescriptor {
            label: Some(&shader.label),
            source: wgpu::ShaderSource::Wgsl(source.into()),
        };
        // Loop guards stop drivers from unrolling, which can double a kernel's time.
        let checks = wgpu::ShaderRuntimeChecks {
            force_loop_bounding: corruption.is_some(),
            bounds_checks: !shader.stays_in_bounds || corruption.is_some(),
            ..wgpu::ShaderRuntimeChecks::checked()
        };
        // SAFETY: without loop guards, every loop must end. Ours count by a positive step between zero and a
        // constant, a count that the host has checked against `MAX_COUNT`, or one derived from those. None depends on
        // the values of weights or activations, and ids are clamped before they are counted. A shader that gives up
        // bounds checks says why it may where it sets `stays_in_bounds`.
        unsafe { self.device().create_shader_module_trusted(descriptor, checks) }
    }
}

fn layout_entry(binding: u32, kind: Binding) -> wgpu::BindGroupLayoutEntry {
    let ty = match kind {
        Binding::Uniform => wgpu::BufferBindingType::Uniform,
        Binding::Read | Binding::Write => wgpu::BufferBindingType::Storage { read_only: kind == Binding::Read },
    };
    wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
        count: None,
    }
}
