//! The app's own shaders. Each kernel is a file under `wgsl/`, whose parameters are the model's sizes.

use std::thread;

use anyhow::{Result, anyhow};
use lutquant::wgpu::{self, Buffer, ComputePipeline, Device};
use lutquant_shaders::{Compiler, Shader, Wgsl, uniform, wgsl};

use crate::Config;

/// The query rows that one thread of `attend_many.wgsl` computes, and about how many threads a workgroup has.
const ROWS_PER_THREAD: usize = 4;
const ATTENTION_THREADS: usize = 128;

const FILES: &[Wgsl] = &[
    wgsl!("wgsl/common"),
    wgsl!("wgsl/attention"),
    wgsl!("wgsl/rms_norm"),
    wgsl!("wgsl/attend_one"),
    wgsl!("wgsl/rotate_and_cache"),
    wgsl!("wgsl/attend_many"),
    wgsl!("wgsl/arg_max"),
];

uniform! {
    pub struct Batch {
        position: u32,
        count: u32,
    }
}

pub struct Kernels {
    pub rms_norm: ComputePipeline,
    pub attend_one: ComputePipeline,
    pub rotate_and_cache: ComputePipeline,
    pub attend_many: ComputePipeline,
    pub arg_max: ComputePipeline,
}

/// A kernel with its buffers.
#[derive(Clone)]
pub struct Dispatch {
    pipeline: ComputePipeline,
    group: wgpu::BindGroup,
    workgroups: [usize; 2],
}

impl Kernels {
    pub fn compile(device: &Device, config: &Config, context: usize) -> Result<Self> {
        let shaders = shaders(config, context, device.limits().max_compute_workgroup_storage_size as usize);
        let [rms_norm, attend_one, rotate_and_cache, attend_many, arg_max] = thread::scope(|scope| {
            let compiling = shaders.each_ref().map(|shader| scope.spawn(|| compile(device, shader)));
            compiling.map(|thread| thread.join().unwrap_or_else(|_| Err(anyhow!("the shader compiler panicked"))))
        });
        Ok(Self {
            rms_norm: rms_norm?,
            attend_one: attend_one?,
            rotate_and_cache: rotate_and_cache?,
            attend_many: attend_many?,
            arg_max: arg_max?,
        })
    }
}

/// In the order of the fields of [`Kernels`].
fn shaders(config: &Config, context: usize, workgroup_bytes: usize) -> [Shader; 5] {
    let attention = |kernel| {
        Shader::new::<Batch>(kernel)
            .param("HEADS", config.heads as u32)
            .param("KV_HEADS", config.kv_heads as u32)
            .param("HEAD_SIZE", config.head_size as u32)
            .param("CAPACITY", capacity(config, context) as u32)
    };
    let shaders = [
        Shader::new::<u32>("lutquant-llama/wgsl/rms_norm")
            .param("WIDTH", config.width as u32)
            .param("EPSILON", config.epsilon),
        attention("lutquant-llama/wgsl/attend_one"),
        attention("lutquant-llama/wgsl/rotate_and_cache"),
        attention("lutquant-llama/wgsl/attend_many")
            .param("ROW_GROUPS", row_groups(config) as u32)
            .param("STAGED_OCTETS", staged_octets(config, workgroup_bytes) as u32),
        Shader::new::<Batch>("lutquant-llama/wgsl/arg_max").param("VOCABULARY", config.vocabulary as u32),
    ];
    shaders.map(|shader| shader.files(FILES))
}

fn compile(device: &Device, shader: &Shader) -> Result<ComputePipeline> {
    let source = shader.compose(Compiler::Naga).map_err(anyhow::Error::msg)?;
    let descriptor =
        wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl((&source.text).into()) };
    // Loop guards would stop drivers from unrolling, and from keeping small arrays in registers.
    let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
    let mut fault = None;
    let compiled = checked(device, &format!("compiling {}.wgsl", shader.kernel), || {
        // SAFETY: every loop counts up by a positive step, to a constant or to a position within the context.
        let module = unsafe { device.create_shader_module_trusted(descriptor, checks) };
        let first = pollster::block_on(module.get_compilation_info()).messages.into_iter().next();
        fault = first.map(|first| source.explain(&first.message, first.location.map(|at| at.line_number)));
        device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &module,
            entry_point: None,
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        })
    });
    compiled.map_err(|error| fault.map_or(error, |fault| anyhow!("the GPU failed while compiling {fault}")))
}

impl Dispatch {
    pub fn new(device: &Device, pipeline: &ComputePipeline, buffers: &[&Buffer], workgroups: [usize; 2]) -> Self {
        let entry =
            |(binding, buffer): (u32, _)| wgpu::BindGroupEntry { binding, resource: Buffer::as_entire_binding(buffer) };
        let entries: Vec<_> = (0..).zip(buffers.iter().copied()).map(entry).collect();
        let layout = pipeline.get_bind_group_layout(0);
        let group =
            device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout: &layout, entries: &entries });
        Self { pipeline: pipeline.clone(), group, workgroups }
    }

    pub fn record(&self, pass: &mut wgpu::ComputePass<'_>) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.group, &[]);
        pass.dispatch_workgroups(self.workgroups[0] as u32, self.workgroups[1] as u32, 1);
    }
}

/// Turns what wgpu would panic on, such as a cache beyond the device's limits, into an error.
pub fn checked<T>(device: &Device, action: &str, work: impl FnOnce() -> T) -> Result<T> {
    let filters = [wgpu::ErrorFilter::Validation, wgpu::ErrorFilter::Internal, wgpu::ErrorFilter::OutOfMemory];
    let scopes = filters.map(|filter| device.push_error_scope(filter));
    let value = work();
    let errors: Vec<_> = scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())).collect();
    let Some(error) = errors.first() else { return Ok(value) };
    Err(anyhow!(
        "the GPU failed while {action}: {}",
        error.to_string().split_whitespace().collect::<Vec<_>>().join(" ")
    ))
}

/// The size of one layer's keys, and of its values.
pub fn cache_bytes(config: &Config, context: usize) -> u64 {
    2 * capacity(config, context) as u64 * config.qkv_sizes()[1] as u64
}

/// The workgroups of `attend_many.wgsl`.
pub fn attention_workgroups(config: &Config, tokens: usize) -> [usize; 2] {
    let rows = tokens * (config.heads / config.kv_heads);
    [config.kv_heads, rows.div_ceil(ROWS_PER_THREAD * row_groups(config))]
}

/// The positions in a cache: whole tiles of `attend_many.wgsl`.
fn capacity(config: &Config, context: usize) -> usize {
    context.next_multiple_of(config.head_size / 2)
}

fn row_groups(config: &Config) -> usize {
    (ATTENTION_THREADS / (config.head_size / 8)).min(16)
}

/// The most octets of a head that `attend_many.wgsl` can stage at a time.
fn staged_octets(config: &Config, workgroup_bytes: usize) -> usize {
    let (octets, tile) = (config.head_size / 8, config.head_size / 2);
    let vectors = |staged: usize| staged * tile + row_groups(config) * (tile.max(8 * staged) + 1 + octets);
    let fits = |&staged: &usize| octets.is_multiple_of(staged) && 16 * vectors(staged) <= workgroup_bytes;
    (1..=octets).rfind(fits).unwrap_or(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kernel_is_what_the_host_takes_it_for() {
        let config = Config {
            context: 4096,
            vocabulary: 1000,
            layers: 1,
            width: 512,
            feed_forward: 1024,
            heads: 8,
            kv_heads: 2,
            head_size: 64,
            epsilon: 1e-5,
            frequencies: Vec::new(),
        };
        for shader in shaders(&config, config.context, 16 << 10) {
            lutquant_testkit::shaders::assert_matches_host(&shader);
        }
    }
}
