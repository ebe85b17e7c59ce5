//! The kernel of matmul/gemm.wgsl, which describes its geometry.

use lutquant_block::decoder::CHUNK;
use lutquant_block::layout::TILE_ROWS;
use lutquant_shaders::Shader;

use super::activations::Activations;
use super::bind::MatmulArgs;
use super::kernel::{AnyKernel, MatmulKind, with_other_table_copies};
use super::{Kernel, MatmulProblem};
use crate::device::wgpu_version::BITCASTS_HALVES;
use crate::device::{DeviceTraits, Feature};
use crate::ops::KernelKind;

/// Pairs are along m and along n.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Gemm {
    pub mma_dim: u32,
    pub max_width: u32,
    pub subtiles: [u32; 2],
    pub frags: [u32; 2],
    pub step_chunks: u32,
    pub split_k: u32,
    /// The subgroups that store their sums at a time.
    pub storing: u32,
    pub table_copies: u32,
}

impl Gemm {
    pub fn parse(name: &str, geometry: &[u32]) -> Option<Kernel> {
        let &[mma_dim, max_width, a, b, c, d, step_chunks, split_k, storing, table_copies] = geometry else {
            return None;
        };
        let gemm =
            Self { mma_dim, max_width, subtiles: [a, b], frags: [c, d], step_chunks, split_k, storing, table_copies };
        (name == gemm.name()).then(|| gemm.into_kernel())
    }

    pub fn into_kernel(self) -> Kernel {
        Kernel(AnyKernel::Gemm(self))
    }

    fn subgroups(&self) -> u32 {
        self.subtiles[0] * self.subtiles[1] * self.split_k
    }

    /// Whether the counts divide each other as the shader asserts.
    fn is_consistent(&self) -> bool {
        self.threads().is_power_of_two()
            && self.threads().is_multiple_of(4 * self.step_chunks)
            && (CHUNK as u32 * self.step_chunks / self.mma_dim).is_multiple_of(self.split_k)
            && self.storing.is_multiple_of(self.split_k)
            && self.subgroups().is_multiple_of(self.storing)
            && self.block()[0] >= TILE_ROWS as u32
    }
}

impl KernelKind<MatmulProblem> for Gemm {
    fn name(&self) -> &'static str {
        "cooperative"
    }

    fn geometry(&self) -> Vec<u32> {
        let Self { mma_dim, max_width, subtiles, frags, step_chunks, split_k, storing, table_copies } = *self;
        [[mma_dim, max_width], subtiles, frags, [step_chunks, split_k], [storing, table_copies]].concat()
    }

    fn needs(&self) -> &'static [Feature] {
        &[Feature::CooperativeMatrices]
    }

    fn rounds(&self) -> bool {
        true
    }

    fn suits(&self, _: &MatmulProblem, device: &DeviceTraits) -> bool {
        let is_for_device = device.mma_dim == Some(self.mma_dim) && device.subgroup_widths[1] <= self.max_width;
        let has_registers = self.frags.iter().all(|&frags| frags <= 8) && self.step_chunks <= 8;
        is_for_device && has_registers && self.is_consistent()
    }

    fn threads(&self) -> u32 {
        self.subgroups().saturating_mul(self.max_width)
    }

    fn workgroup_bytes(&self, problem: &MatmulProblem) -> u32 {
        // Each row and column has a line of `staged`, and a number of `sqrt_unscale`.
        let staged = self.block().iter().sum::<u32>() * (2 * CHUNK as u32 * self.step_chunks + 4);
        let spilled = 4 * self.storing * self.mma_dim * self.mma_dim;
        let padding = 2 * 16 * self.mma_dim;
        staged + spilled + padding + problem.row.table_bytes(self.table_copies)
    }

    fn shaders(&self, problem: &MatmulProblem) -> Vec<Shader> {
        let shader = Shader::new::<MatmulArgs>("matmul/gemm")
            .slot("to_f16", if problem.row.is_quantized() { "matmul/integers_to_f16" } else { "matmul/floats_to_f16" })
            .slot("halves", if BITCASTS_HALVES { "matmul/halves_by_bitcast" } else { "matmul/halves_by_packing" })
            .mma(self.mma_dim)
            .param("MAX_WIDTH", self.max_width)
            .param("SUBTILES_M", self.subtiles[0])
            .param("SUBTILES_N", self.subtiles[1])
            .param("FRAGS_M", self.frags[0])
            .param("FRAGS_N", self.frags[1])
            .param("STEP_CHUNKS", self.step_chunks)
            .param("SPLIT_K", self.split_k)
            .param("STORING_SUBTILES", self.storing / self.split_k);
        problem.shaders(shader, self, self.table_copies)
    }

    /// Half as many splits, with their subgroups given to more subtiles or left out.
    fn neighbours(&self) -> Vec<Kernel> {
        let Self { subtiles: [subtiles_m, subtiles_n], frags: [frags_m, frags_n], .. } = *self;
        let less_split = Self { split_k: self.split_k.div_ceil(2), ..*self };
        let geometries = [
            Self { subtiles: [2 * subtiles_m, subtiles_n], frags: [frags_m.div_ceil(2), frags_n], ..less_split },
            Self { subtiles: [subtiles_m, 2 * subtiles_n], frags: [frags_m, frags_n.div_ceil(2)], ..less_split },
            Self { storing: self.storing.div_ceil(2), ..less_split },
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

    fn with_table_copies(&self, table_copies: u32) -> Kernel {
        Self { table_copies, ..*self }.into_kernel()
    }
}
