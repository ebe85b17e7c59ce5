//! The kernel of scan/chunked.wgsl, which describes its geometry.

use lutquant_shaders::Shader;

use super::kernel::{AnyKernel, ScanKind};
use super::problem::ScanArgs;
use super::{ScanKernel, ScanProblem};
use crate::device::{DeviceTraits, Feature};
use crate::ops::{KernelKind, Problem};

/// Any smaller geometry is slower than the recurrent kernel.
pub(super) const FULL_SIZE: ScanKernel =
    ScanKernel(AnyKernel::Chunked(Chunked { mma_dim: 16, threads: 512, block_m: 32, chunk_tokens: 32 }));

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Chunked {
    mma_dim: u32,
    threads: u32,
    block_m: u32,
    chunk_tokens: u32,
}

impl Chunked {
    /// None for short prompts, on which it is slower than the recurrent kernel.
    pub fn choose(problem: &ScanProblem, device: &DeviceTraits) -> Option<ScanKernel> {
        let mma_dim = device.mma_dim.filter(|_| problem.tokens > 128)?;
        let small = ScanKernel(AnyKernel::Chunked(Self { mma_dim, threads: 128, block_m: 16, chunk_tokens: 16 }));
        [FULL_SIZE, small].into_iter().find(|&kernel| problem.fits(kernel, device))
    }
}

impl KernelKind<ScanProblem> for Chunked {
    fn name(&self) -> &'static str {
        "chunked"
    }

    fn geometry(&self) -> Vec<u32> {
        vec![self.mma_dim, self.threads, self.block_m, self.chunk_tokens]
    }

    fn needs(&self) -> &'static [Feature] {
        &[Feature::CooperativeMatrices]
    }

    fn rounds(&self) -> bool {
        true
    }

    fn suits(&self, problem: &ScanProblem, device: &DeviceTraits) -> bool {
        let max_width = device.subgroup_widths[1];
        device.mma_dim == Some(self.mma_dim)
            // Its 8 × 8 form is known to work only with subgroups of 8.
            && (self.mma_dim == 16 || max_width == self.mma_dim)
            && self.threads.is_multiple_of(max_width)
            && !problem.shape.a_per_element
            && problem.head_size().is_multiple_of(self.block_m)
            && problem.can_stage(self.block_m, device)
    }

    fn threads(&self) -> u32 {
        self.threads
    }

    fn workgroup_bytes(&self, problem: &ScanProblem) -> u32 {
        let Self { block_m: rows, chunk_tokens: tokens, .. } = *self;
        let vectors = problem.state_size().max(1).next_multiple_of(2 * self.mma_dim) / 4;
        let (c_then_cb, b_and_state) = (tokens * (vectors.max(tokens / 4) + 2), (tokens + rows) * (vectors + 2));
        let both_dt_x = 2 * tokens * (rows / 4 + 2);
        let (products, state_update) = (tokens * ((tokens + rows) / 4 + 1), rows * (vectors / 2 + 1));
        8 * (c_then_cb + b_and_state + both_dt_x) + 16 * (products + state_update) + 8 * tokens + 16
    }

    fn shaders(&self, problem: &ScanProblem) -> Vec<Shader> {
        let shader = Shader::new::<ScanArgs>("scan/chunked")
            .mma(self.mma_dim)
            .param("THREADS", self.threads)
            .param("BLOCK_M", self.block_m)
            .param("CHUNK_TOKENS", self.chunk_tokens);
        problem.shaders(shader)
    }
}

impl ScanKind for Chunked {
    fn block_m(&self) -> u32 {
        self.block_m
    }
}
