//! The kernels of matmul/gemm.wgsl and matmul/skinny.wgsl, which describe their geometry.

use lutquant_block::decoder::CHUNK;
use lutquant_block::layout::TILE_ROWS;
use lutquant_shaders::Shader;

use super::activations::Activations;
use super::bind::MatmulArgs;
use super::kernel::{AnyKernel, MatmulKind, with_other_table_copies};
use super::problem::Jobs;
use super::{Kernel, MatmulProblem, slices};
use crate::device::wgpu_version::BITCASTS_HALVES;
use crate::device::{DeviceTraits, Feature};
use crate::ops::KernelKind;

/// Pairs are along m and along n.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Gemm {
    pub is_skinny: bool,
    pub mma_dim: u32,
    pub max_width: u32,
    pub subtiles: [u32; 2],
    pub frags: [u32; 2],
    pub step_chunks: u32,
    pub split_k: u32,
    /// The subgroups that store their sums at a time.
    pub storing: u32,
    pub slices: u32,
    pub table_copies: u32,
}

impl Gemm {
    pub fn parse(name: &str, geometry: &[u32]) -> Option<Kernel> {
        let (&[mma_dim, max_width, a, b, c, d, step_chunks, split_k, storing], rest) = geometry.split_first_chunk()?;
        // One slice is not written, so those kernels keep their names in stored profiles.
        let [slices, table_copies] = match *rest {
            [table_copies] => [1, table_copies],
            [slices, table_copies] if slices > 1 => [slices, table_copies],
            _ => return None,
        };
        let kernels = [false, true].map(|is_skinny| {
            let (subtiles, frags) = ([a, b], [c, d]);
            Self { is_skinny, mma_dim, max_width, subtiles, frags, step_chunks, split_k, storing, slices, table_copies }
        });
        kernels.map(Self::into_kernel).into_iter().find(|kernel| kernel.name() == name)
    }

    pub fn into_kernel(self) -> Kernel {
        Kernel(AnyKernel::Gemm(self))
    }

    fn subgroups(&self) -> u32 {
        self.subtiles[0] * self.subtiles[1] * self.split_k
    }

    /// Whether the counts divide each other as the shader asserts.
    fn is_consistent(&self) -> bool {
        let stages_evenly = if self.is_skinny {
            let [chunks, columns] = self.frags.map(|frags| frags * self.mma_dim * self.step_chunks);
            let fills_lanes = [chunks, 4 * columns].iter().all(|items| items.is_multiple_of(self.max_width));
            fills_lanes
                && self.max_width.is_multiple_of(4 * self.step_chunks)
                && [self.subtiles[1], self.slices] == [1; 2]
        } else {
            self.threads().is_multiple_of(4 * self.step_chunks)
                && (CHUNK as u32 * self.step_chunks / self.mma_dim).is_multiple_of(self.split_k)
        };
        stages_evenly
            && self.threads().is_power_of_two()
            && self.storing.is_multiple_of(self.split_k)
            && self.subgroups().is_multiple_of(self.storing)
            && self.block()[0] >= TILE_ROWS as u32
    }

    fn staged_bytes(&self) -> u32 {
        let [block_m, block_n] = self.block();
        let step_bytes = 2 * CHUNK as u32 * self.step_chunks;
        match self.is_skinny {
            true => self.subgroups() * (self.frags[0] * self.mma_dim + block_n) * step_bytes / 2,
            false => (block_m + block_n) * step_bytes,
        }
    }
}

impl KernelKind<MatmulProblem> for Gemm {
    fn name(&self) -> &'static str {
        if self.is_skinny { "cooperative-skinny" } else { "cooperative" }
    }

    fn geometry(&self) -> Vec<u32> {
        let Self { mma_dim, max_width, subtiles, frags, step_chunks, split_k, storing, slices, .. } = *self;
        let mut numbers = [[mma_dim, max_width], subtiles, frags, [step_chunks, split_k]].concat();
        numbers.extend([Some(storing), (slices > 1).then_some(slices), Some(self.table_copies)].into_iter().flatten());
        numbers
    }

    fn needs(&self) -> &'static [Feature] {
        match self.is_skinny {
            true => &[Feature::SubgroupBarriers, Feature::CooperativeMatrices],
            false => &[Feature::CooperativeMatrices],
        }
    }

    fn rounds(&self) -> bool {
        true
    }

    fn suits(&self, problem: &MatmulProblem, device: &DeviceTraits) -> bool {
        let is_for_device = device.mma_dim == Some(self.mma_dim) && device.subgroup_widths[1] <= self.max_width;
        let has_registers = self.frags.iter().all(|&frags| frags <= 8) && self.step_chunks <= 8;
        let can_be_skinny = device.subgroup_widths[0] == self.max_width && problem.row.is_quantized();
        let can_slice = problem.jobs(self) == Jobs::Plain && slices::fit(self.slices, problem, device);
        is_for_device
            && has_registers
            && self.is_consistent()
            && (!self.is_skinny || can_be_skinny)
            && (self.slices == 1 || can_slice)
    }

    fn threads(&self) -> u32 {
        self.subgroups().saturating_mul(self.max_width)
    }

    fn workgroup_bytes(&self, problem: &MatmulProblem) -> u32 {
        let sqrt_unscale = 4 * self.block().iter().sum::<u32>();
        let spilled = 4 * self.storing * self.mma_dim * self.mma_dim;
        let padding = 2 * 16 * self.mma_dim;
        self.staged_bytes() + sqrt_unscale + spilled + padding + problem.row.table_bytes(self.table_copies)
    }

    fn shaders(&self, problem: &MatmulProblem) -> Vec<Shader> {
        let shader = match self.is_skinny {
            true => Shader::new::<MatmulArgs>("matmul/skinny").param("WIDTH", self.max_width),
            false => Shader::new::<MatmulArgs>("matmul/gemm")
                .param("MAX_WIDTH", self.max_width)
                .param("SUBTILES_N", self.subtiles[1])
                .param("SLICES", self.slices),
        };
        let to_f16 = if problem.row.is_quantized() { "matmul/integers_to_f16" } else { "matmul/floats_to_f16" };
        let shader = shader
            .slot("to_f16", problem.row.decoder().own_way_to_f16().unwrap_or(to_f16))
            .slot("halves", if BITCASTS_HALVES { "matmul/halves_by_bitcast" } else { "matmul/halves_by_packing" })
            .mma(self.mma_dim)
            .param("SUBTILES_M", self.subtiles[0])
            .param("FRAGS_M", self.frags[0])
            .param("FRAGS_N", self.frags[1])
            .param("STEP_CHUNKS", self.step_chunks)
            .param("SPLIT_K", self.split_k)
            .param("STORING_SUBTILES", self.storing / self.split_k);
        problem.shaders(shader, self, self.table_copies)
    }

    /// Half as many splits, with their subgroups given to more subtiles or left out, and other numbers of slices.
    fn neighbours(&self) -> Vec<Kernel> {
        let Self { subtiles: [subtiles_m, subtiles_n], frags: [frags_m, frags_n], .. } = *self;
        let less_split = Self { split_k: self.split_k.div_ceil(2), ..*self };
        let geometries = [
            Self { subtiles: [2 * subtiles_m, subtiles_n], frags: [frags_m.div_ceil(2), frags_n], ..less_split },
            Self { subtiles: [subtiles_m, 2 * subtiles_n], frags: [frags_m, frags_n.div_ceil(2)], ..less_split },
            Self { storing: self.storing.div_ceil(2), ..less_split },
            Self { slices: self.slices.div_ceil(2), ..*self },
            Self { slices: 2 * self.slices, ..*self },
        ];
        geometries.map(Self::into_kernel).into_iter().chain(with_other_table_copies(self, self.table_copies)).collect()
    }
}

impl MatmulKind for Gemm {
    fn block(&self) -> [u32; 2] {
        [0, 1].map(|axis| self.subtiles[axis] * self.frags[axis] * self.mma_dim)
    }

    fn activations(&self) -> Activations {
        Activations::F16
    }

    fn slices(&self) -> u32 {
        self.slices
    }

    fn with_table_copies(&self, table_copies: u32) -> Kernel {
        Self { table_copies, ..*self }.into_kernel()
    }
}
