//! The kernels of matmul/tiled.wgsl, which describes their geometry.

use lutquant_block::decoder::{CHUNK, Values};
use lutquant_block::layout::TILE_ROWS;
use lutquant_shaders::Shader;

use super::activations::Activations;
use super::bind::MatmulArgs;
use super::kernel::{AnyKernel, MatmulKind, split_flags, with_flags, with_other_table_copies};
use super::{Kernel, MatmulProblem};
use crate::device::{DeviceTraits, Feature};
use crate::ops::KernelKind;

/// Flags in a kernel's name.
const UNROLLED: u32 = 1;
const FUSED_FMA: u32 = 2;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Tiled {
    pub is_int8: bool,
    /// Along m and along n.
    pub threads: [u32; 2],
    /// A thread's vectors of four rows, and its columns.
    pub outputs: [u32; 2],
    pub step_chunks: u32,
    pub table_copies: u32,
    /// Whether a step has no loop. Compilers then load further ahead, which takes registers.
    pub is_unrolled: bool,
    pub needs_fused_fma: bool,
}

impl Tiled {
    pub fn parse(name: &str, geometry: &[u32]) -> Option<Kernel> {
        let ([a, b, c, d, step_chunks, table_copies], flags) =
            split_flags(geometry).filter(|&(_, flags)| flags & !(UNROLLED | FUSED_FMA) == 0)?;
        let (threads, outputs) = ([a, b], [c, d]);
        let (is_unrolled, needs_fused_fma) = (flags & UNROLLED != 0, flags & FUSED_FMA != 0);
        let of = |is_int8| {
            Self { is_int8, threads, outputs, step_chunks, table_copies, is_unrolled, needs_fused_fma }.into_kernel()
        };
        [false, true].map(of).into_iter().find(|kernel| kernel.name() == name)
    }

    pub fn into_kernel(self) -> Kernel {
        Kernel(AnyKernel::Tiled(self))
    }

    /// What a chunk of a row takes in workgroup memory, and a chunk of a column.
    fn chunk_bytes(&self, problem: &MatmulProblem) -> [u32; 2] {
        match problem.row.decoder().values {
            Values::Integers { scale_per_half, offsets, gain } if self.is_int8 => {
                let factors = (1 + u32::from(scale_per_half)) * (1 + u32::from(offsets)) + u32::from(gain);
                [CHUNK as u32 + 4 * factors, CHUNK as u32 + 4]
            }
            _ => [4 * CHUNK as u32; 2],
        }
    }
}

impl KernelKind<MatmulProblem> for Tiled {
    fn name(&self) -> &'static str {
        if self.is_int8 { "int8-tiled" } else { "f32-tiled" }
    }

    fn geometry(&self) -> Vec<u32> {
        let numbers = [self.threads, self.outputs, [self.step_chunks, self.table_copies]];
        let flags = UNROLLED * u32::from(self.is_unrolled) + FUSED_FMA * u32::from(self.needs_fused_fma);
        with_flags(numbers.as_flattened(), flags)
    }

    fn needs(&self) -> &'static [Feature] {
        if self.is_int8 { &[Feature::Tiling, Feature::PackedDots] } else { &[Feature::Tiling] }
    }

    fn rounds(&self) -> bool {
        self.is_int8
    }

    fn suits(&self, problem: &MatmulProblem, _: &DeviceTraits) -> bool {
        let [block_m, block_n] = self.block();
        let has_registers = self.outputs[0] <= 4 && self.outputs[1] <= 16 && self.step_chunks <= 8;
        (problem.row.is_quantized() || !self.is_int8)
            && (self.step_chunks == 1 || !self.is_unrolled)
            && has_registers
            && block_m.is_multiple_of(TILE_ROWS as u32)
            && block_n.is_multiple_of(4)
    }

    fn threads(&self) -> u32 {
        self.threads[0] * self.threads[1]
    }

    fn workgroup_bytes(&self, problem: &MatmulProblem) -> u32 {
        let ([block_m, block_n], [row_bytes, column_bytes]) = (self.block(), self.chunk_bytes(problem));
        self.step_chunks * (block_m * row_bytes + block_n * column_bytes) + problem.row.table_bytes(self.table_copies)
    }

    fn shaders(&self, problem: &MatmulProblem) -> Vec<Shader> {
        let shader = Shader::new::<MatmulArgs>("matmul/tiled")
            .param("THREADS_M", self.threads[0])
            .param("THREADS_N", self.threads[1])
            .param("ROW_VECTORS", self.outputs[0])
            .param("COLUMNS", self.outputs[1])
            .param("STEP_CHUNKS", self.step_chunks)
            .param("IS_UNROLLED", self.is_unrolled);
        let shader = match self.is_int8 {
            true => shader.slot("staged", "matmul/staged_int8").param("NEEDS_FUSED_FMA", self.needs_fused_fma),
            false => shader.slot("staged", "matmul/staged_f32"),
        };
        problem.shaders(shader, self, self.table_copies)
    }

    /// Each number of the geometry halved and doubled, and the other unrolling.
    fn neighbours(&self) -> Vec<Kernel> {
        let Self { threads: [a, b], outputs: [c, d], step_chunks, .. } = *self;
        let changed = |change: fn(u32) -> u32| {
            [
                Self { threads: [change(a), b], ..*self },
                Self { threads: [a, change(b)], ..*self },
                Self { outputs: [change(c), d], ..*self },
                Self { outputs: [c, change(d)], ..*self },
                Self { step_chunks: change(step_chunks), ..*self },
            ]
        };
        let toggled = Self { is_unrolled: !self.is_unrolled, ..*self };
        let geometries =
            changed(|count| count.div_ceil(2)).into_iter().chain(changed(|count| 2 * count)).chain([toggled]);
        geometries.map(Self::into_kernel).chain(with_other_table_copies(self, self.table_copies)).collect()
    }
}

impl MatmulKind for Tiled {
    fn block(&self) -> [u32; 2] {
        [4 * self.threads[0] * self.outputs[0], self.threads[1] * self.outputs[1]]
    }

    fn activations(&self) -> Activations {
        if self.is_int8 { Activations::Int8 } else { Activations::F32 }
    }

    fn with_table_copies(&self, table_copies: u32) -> Kernel {
        Self { table_copies, ..*self }.into_kernel()
    }
}
