//! The attention kernels, with the parameters that suit a shape and a device.

use lutquant::{Context, Precision, wgpu};
use lutquant_shaders::{Shader, Wgsl};

use super::geometry::Splits;
use super::rotary::FINE_POSITIONS;
use super::{Geometry, Shape};
use crate::gpu::{COMMON, wgsl};

const FILES: &[Wgsl] = &[
    COMMON,
    wgsl!("attention", "cache_f16"),
    wgsl!("attention", "cache_f32"),
    wgsl!("attention", "heads"),
    wgsl!("attention", "layout"),
    wgsl!("attention", "merge"),
    wgsl!("attention", "prompt"),
    wgsl!("attention", "prompt_mma"),
    wgsl!("attention", "rotate_and_cache"),
    wgsl!("attention", "rows"),
    wgsl!("attention", "softmax"),
    wgsl!("attention", "splits"),
    wgsl!("attention", "token"),
];

/// About the threads of a workgroup of prompt.wgsl, and of rotate_and_cache.wgsl.
const THREADS: usize = 128;

/// Cooperative matrices of `dim` by `dim`, on subgroups that always have `width` threads.
#[derive(Clone, Copy, Debug)]
pub struct Mma {
    pub dim: usize,
    pub width: usize,
}

/// A shader, and the heads or rows that one of its workgroups takes.
#[derive(Clone)]
pub struct Tiled {
    pub shader: Shader,
    pub per_workgroup: usize,
}

pub struct Shaders<'a> {
    pub shape: &'a Shape,
    pub geometry: Geometry,
    pub precision: Precision,
    pub workgroup_bytes: usize,
}

impl Mma {
    /// On a discrete GPU whose subgroups have one width.
    pub fn of(gpu: &Context) -> Option<Self> {
        let info = gpu.device().adapter_info();
        let suits =
            info.device_type == wgpu::DeviceType::DiscreteGpu && info.subgroup_min_size == info.subgroup_max_size;
        let dim = gpu.cooperative_matrix_size().filter(|_| suits)?;
        Some(Self { dim: dim as usize, width: info.subgroup_max_size as usize })
    }
}

impl Shaders<'_> {
    pub fn token(&self, queries: usize) -> Tiled {
        let shader = self.with_heads(self.with_softmax(self.with_cache(self.shader("lutquant-llama/attention/token"))));
        Tiled { shader: shader.param("QUERIES", queries as u32), per_workgroup: queries }
    }

    /// How many of one token's heads can share their reads of the cache.
    pub fn sharing_heads(&self) -> usize {
        // Their sums lie in registers beside a step's keys and values, which take twice the room at `Exact`.
        let with_registers = if self.precision == Precision::Exact { 2 } else { 4 };
        // Each takes at most 5.5 KiB of workgroup memory, and the rest of the kernel 3.5.
        let most = with_registers.min((self.workgroup_bytes - 3584) / 5632);
        self.shape.group().div_ceil(self.shape.group().div_ceil(most))
    }

    pub fn rotate_and_cache(&self) -> Tiled {
        let shader = self.with_heads(self.with_cache(self.shader("lutquant-llama/attention/rotate_and_cache")));
        let teams = THREADS / self.octets();
        Tiled { shader: shader.param("TEAMS", teams as u32), per_workgroup: teams }
    }

    pub fn prompt(&self) -> Tiled {
        let (octets, tile, row_groups) = (self.octets(), 4 * self.octets(), (THREADS / self.octets()).min(16));
        let cached_vectors = if self.precision == Precision::Exact { 2 } else { 1 };
        let vectors = |staged: usize| cached_vectors * staged * tile + row_groups * (tile.max(8 * staged) + 1 + octets);
        let fits = |&staged: &usize| octets.is_multiple_of(staged) && 16 * vectors(staged) <= self.workgroup_bytes;
        let shader = self
            .with_softmax(self.with_cache(self.shader("lutquant-llama/attention/prompt")))
            .param("ROW_GROUPS", row_groups as u32)
            .param("STAGED_OCTETS", (1..=octets).rfind(fits).unwrap_or(1) as u32);
        Tiled { shader, per_workgroup: 4 * row_groups }
    }

    pub fn prompt_mma(&self, Mma { dim, width }: Mma) -> Option<Tiled> {
        let (head_size, block_m) = (self.shape.head_size, 4 * dim);
        let suits = self.precision == Precision::Fast && head_size.is_multiple_of(dim) && width.is_multiple_of(dim);
        // A step's keys and values wait in registers, beside the queries and the results.
        let has_registers = |&block_n: &usize| block_n * head_size <= 128 * block_m;
        let bytes = |block_n: usize| 2 * block_n * (head_size + 8) + block_m * (6 * block_n + 32) + 16 * width + 64;
        let mut sizes = [4 * dim, 2 * dim].into_iter().filter(has_registers);
        let block_n = sizes.find(|&block_n| suits && bytes(block_n) <= self.workgroup_bytes)?;
        let shader = self
            .with_softmax(self.shader("lutquant-llama/attention/prompt_mma"))
            .mma(dim as u32)
            .param("WIDTH", width as u32)
            .param("BLOCK_M", block_m as u32)
            .param("BLOCK_N", block_n as u32);
        Some(Tiled { shader, per_workgroup: block_m })
    }

    pub fn merge(&self) -> Tiled {
        Tiled { shader: self.with_softmax(self.shader("lutquant-llama/attention/merge")), per_workgroup: 1 }
    }

    fn shader(&self, kernel: &'static str) -> Shader {
        let shape = self.shape;
        Shader::new::<Splits>(kernel)
            .files(FILES)
            .param("HEADS", shape.heads as u32)
            .param("KV_HEADS", shape.kv_heads as u32)
            .param("HEAD_SIZE", shape.head_size as u32)
            .param("HAS_GATES", shape.has_gates)
            .param("HALVES", shape.halves as u32 / 4)
            .param("CAPACITY", self.geometry.capacity as u32)
            .param("WINDOW", shape.window.unwrap_or(0) as u32)
            .param("IS_RING", self.geometry.is_ring)
    }

    fn with_cache(&self, shader: Shader) -> Shader {
        match self.precision {
            Precision::Exact => shader.slot("cache", "lutquant-llama/attention/cache_f32"),
            _ => shader.slot("cache", "lutquant-llama/attention/cache_f16"),
        }
    }

    fn with_heads(&self, shader: Shader) -> Shader {
        shader
            .param("HAS_NORMS", self.shape.norm_epsilon.is_some())
            .param("EPSILON", self.shape.norm_epsilon.unwrap_or(0.0).max(f32::MIN_POSITIVE))
            .param("QUERY_SCALE", self.shape.scale * std::f32::consts::LOG2_E)
            .param("FINE_POSITIONS", FINE_POSITIONS as u32)
    }

    fn with_softmax(&self, shader: Shader) -> Shader {
        shader.param("HAS_SINKS", self.shape.has_sinks)
    }

    fn octets(&self) -> usize {
        self.shape.head_size / 8
    }
}
