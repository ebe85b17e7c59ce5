//! The app's own shaders. Each is a file under `wgsl/`, after the model's sizes and `common.wgsl`.

use std::thread;

use anyhow::{Result, anyhow};
use lutquant::wgpu::{self, Buffer, ComputePipeline, Device};

use crate::Config;

/// The query rows that one thread of `attend_many.wgsl` computes, and about how many threads a workgroup has.
const ROWS_PER_THREAD: usize = 4;
const ATTENTION_THREADS: usize = 128;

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
        let sizes = [
            ("WIDTH", config.width),
            ("HEADS", config.heads),
            ("KV_HEADS", config.kv_heads),
            ("HEAD_SIZE", config.head_size),
            ("VOCABULARY", config.vocabulary),
            ("CAPACITY", capacity(config, context)),
            ("ROW_GROUPS", row_groups(config)),
            ("PART", part(config, device.limits().max_compute_workgroup_storage_size as usize)),
        ];
        let sizes = sizes.map(|(name, size)| format!("const {name} = {size}u;\n")).concat();
        let header = format!("{sizes}const EPSILON = {:e}f;\n{}", config.epsilon, include_str!("wgsl/common.wgsl"));
        let files = [
            include_str!("wgsl/rms_norm.wgsl"),
            include_str!("wgsl/attend_one.wgsl"),
            include_str!("wgsl/rotate_and_cache.wgsl"),
            include_str!("wgsl/attend_many.wgsl"),
            include_str!("wgsl/arg_max.wgsl"),
        ];
        let [rms_norm, attend_one, rotate_and_cache, attend_many, arg_max] = thread::scope(|scope| {
            let compiling = files.map(|file| scope.spawn(|| compile(device, header.clone() + file)));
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

fn compile(device: &Device, source: String) -> Result<ComputePipeline> {
    let descriptor = wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(source.into()) };
    // Loop guards would stop drivers from unrolling, and from keeping small arrays in registers.
    let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
    checked(device, "compiling a shader", || {
        // SAFETY: every loop counts up by a positive step, to a constant or to a position within the context.
        let module = unsafe { device.create_shader_module_trusted(descriptor, checks) };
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
    })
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
fn part(config: &Config, workgroup_bytes: usize) -> usize {
    let (octets, tile) = (config.head_size / 8, config.head_size / 2);
    let vectors = |part: usize| part * tile + row_groups(config) * (tile.max(8 * part) + 1 + octets);
    let fits = |&part: &usize| octets.is_multiple_of(part) && 16 * vectors(part) <= workgroup_bytes;
    (1..=octets).rfind(fits).unwrap_or(1)
}
