use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use futures_util::future::{Shared, join_all};
use lutquant_shaders::syntax::Binding;
use lutquant_shaders::uniform::{Layout, Uniform};
use lutquant_shaders::{Compiler, Shader, Source};

use super::scope::device_error;
use super::{SubgroupOrder, Task, lock};
use crate::error::{Result, ensure_at_most};
use crate::{Context, Error};

#[derive(Clone, Debug)]
pub(crate) struct Pipeline {
    pub raw: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
    kernel: &'static str,
    args: &'static Layout,
}

/// The pipelines of a kernel and of the passes that prepare its operands. The type of their `args` tells them apart.
#[derive(Debug)]
pub(crate) struct Program(Vec<Pipeline>);

impl Program {
    pub fn pipeline<Args: Uniform>(&self) -> &Pipeline {
        let found = self.0.iter().find(|pipeline| pipeline.args.name == Args::LAYOUT.name);
        found.expect("a kernel lists the shaders that its op dispatches")
    }

    /// For a pass whose `args` are of the same type as an earlier one's.
    pub fn only(&self, kernel: &str) -> Self {
        Self(self.0.iter().filter(|pipeline| pipeline.kernel == kernel).cloned().collect())
    }
}

/// Every pipeline that was asked for, compiled or on its way, so that each is built once.
#[derive(Default)]
pub(crate) struct Pipelines {
    built: Mutex<HashMap<Shader, Shared<Task<Pipeline>>>>,
    layouts: Mutex<HashMap<Vec<Binding>, wgpu::BindGroupLayout>>,
    cache: Mutex<Option<wgpu::PipelineCache>>,
    /// Texts to replace in every shader, in turn, which is how tests stand in for a faulty driver.
    #[cfg(feature = "test-hooks")]
    corruptions: Mutex<Vec<(&'static str, &'static str)>>,
}

impl Pipelines {
    pub fn count(&self) -> usize {
        lock(&self.built).keys().filter(|shader| shader.kernel != SubgroupOrder::KERNEL).count()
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
        lock(&self.0.pipelines.corruptions).push((right, wrong));
    }

    pub(crate) async fn program(&self, shaders: Vec<Shader>) -> Result<Program> {
        let pipelines = join_all(shaders.into_iter().map(|shader| self.pipeline(shader))).await;
        // Pipelines that were built before would not show that the device has been lost since.
        self.scoped("preparing an op", || ()).await?;
        Ok(Program(pipelines.into_iter().collect::<Result<_>>()?))
    }

    /// Compiling starts at once, in the background.
    fn pipeline(&self, shader: Shader) -> impl Future<Output = Result<Pipeline>> + use<> {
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

    fn compile(&self, shader: &Shader) -> Task<Pipeline> {
        let shader = shader.clone();
        self.in_background(move |context| {
            let action = format!("compiling {}", shader.label);
            let compiler = if cfg!(target_family = "wasm") { Compiler::Browser } else { Compiler::Naga };
            let started = shader.compose(compiler).map_err(|fault| device_error(&action, &fault)).and_then(|source| {
                let buffers = source.bindings.iter().filter(|&&binding| binding != Binding::Uniform).count();
                let most = context.device().limits().max_storage_buffers_per_shader_stage;
                ensure_at_most("the number of storage buffers of a shader", buffers, most)?;
                Ok((compile_ahead(context.device(), &source), source))
            });
            // The context stores this future, so the future must not keep it alive.
            let context = Arc::downgrade(&context.0);
            async move {
                let (ahead, source) = started?;
                let _ahead = ahead.await;
                let context = Context(context.upgrade().ok_or(Error::DeviceLost)?);
                let ((pipeline, module, source), verdict) = context.clone().with_verdict(&action, move || {
                    let module = context.create_module(&shader, &source);
                    (context.create_pipeline(&shader, &source, &module), module, source)
                });
                match verdict.await {
                    // The error scope says only that a shader is invalid, and the module says why.
                    Err(error @ Error::Device { .. }) => {
                        Err(first_fault(&module, &source).await.map_or(error, |fault| device_error(&action, &fault)))
                    }
                    other => other.map(|()| pipeline),
                }
            }
        })
    }

    fn layout(&self, bindings: &[Binding]) -> wgpu::BindGroupLayout {
        let create = || {
            let entries: Vec<_> = (0..).zip(bindings).map(|(index, &binding)| layout_entry(index, binding)).collect();
            self.device().create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries })
        };
        lock(&self.0.pipelines.layouts).entry(bindings.into()).or_insert_with(create).clone()
    }

    fn create_pipeline(&self, shader: &Shader, source: &Source, module: &wgpu::ShaderModule) -> Pipeline {
        let (label, layout) = (Some(shader.label.as_str()), self.layout(&source.bindings));
        let pipeline_layout = self.device().create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label,
            bind_group_layouts: &[Some(&layout)],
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
        Pipeline { raw, layout, kernel: shader.kernel, args: shader.args }
    }

    fn create_module(&self, shader: &Shader, source: &Source) -> wgpu::ShaderModule {
        // Loop guards stop drivers from unrolling, which can double a kernel's time.
        let checks = wgpu::ShaderRuntimeChecks {
            force_loop_bounding: false,
            bounds_checks: !shader.stays_in_bounds,
            ..wgpu::ShaderRuntimeChecks::checked()
        };
        let text = Cow::from(&source.text);
        #[cfg(feature = "test-hooks")]
        let (text, checks) =
            lock(&self.0.pipelines.corruptions).iter().fold((text, checks), |(text, _), (right, wrong)| {
                (text.replace(right, wrong).into(), wgpu::ShaderRuntimeChecks::checked())
            });
        let descriptor =
            wgpu::ShaderModuleDescriptor { label: Some(&shader.label), source: wgpu::ShaderSource::Wgsl(text) };
        // SAFETY: without loop guards, every loop must end. Ours count by a positive step between zero and a
        // constant, a count that the host has checked against `MAX_COUNT`, or one derived from those. None depends on
        // the values of weights or activations, and ids are clamped before they are counted. A shader that gives up
        // bounds checks says why it may where it sets `stays_in_bounds`.
        unsafe { self.device().create_shader_module_trusted(descriptor, checks) }
    }
}

fn compile_ahead(device: &wgpu::Device, source: &Source) -> impl Future + use<> {
    #[cfg(all(target_arch = "wasm32", target_os = "unknown"))]
    return futures_util::future::OptionFuture::from(device.as_webgpu().map(|device| source.compile_ahead(device)));
    #[cfg(not(all(target_arch = "wasm32", target_os = "unknown")))]
    std::future::ready(_ = (device, source))
}

/// The compiler's first error, at its line in our own files.
async fn first_fault(module: &wgpu::ShaderModule, source: &Source) -> Option<String> {
    let messages = module.get_compilation_info().await.messages;
    let error = messages.iter().find(|message| message.message_type == wgpu::CompilationMessageType::Error)?;
    Some(source.explain(&error.message, error.location.map(|location| location.line_number)))
}

fn layout_entry(binding: u32, kind: Binding) -> wgpu::BindGroupLayoutEntry {
    let ty = match kind {
        Binding::Uniform => wgpu::BufferBindingType::Uniform,
        Binding::Read | Binding::ReadWrite => wgpu::BufferBindingType::Storage { read_only: kind == Binding::Read },
    };
    wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
        count: None,
    }
}
