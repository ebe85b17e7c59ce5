//! The choice among the kernels on cooperative matrices: the one whose waves of workgroups should end soonest.

use super::Chooser;
use crate::device::MULTIPROCESSORS;
use crate::device::gpus::Registers;
use crate::ops::Problem;
use crate::ops::matmul::gemm::Gemm;
use crate::ops::matmul::kernel::MatmulKind;
use crate::ops::matmul::{Kernel, MatmulProblem, slices};

/// A workgroup of eight subgroups: its subtiles, their fragments, and the chunks of a step. The subgroups that are left
/// over split k.
type Shape = ([u32; 2], [u32; 2], u32);

const SHAPES: [Shape; 11] = [
    ([4, 2], [4, 4], 1),
    ([2, 2], [4, 4], 2),
    ([2, 2], [4, 2], 2),
    ([4, 1], [2, 2], 2),
    ([4, 1], [2, 1], 2),
    ([4, 1], [2, 2], 4),
    ([4, 1], [2, 1], 4),
    ([2, 1], [2, 4], 4),
    ([2, 1], [2, 2], 4),
    ([1, 2], [2, 1], 8),
    ([2, 1], [1, 1], 8),
];

/// Experts with 32 columns on average nearly all fit these, whose 48 are no use otherwise.
const EXPERT_SHAPES: [Shape; 2] = [([8, 1], [2, 3], 2), ([8, 1], [2, 3], 1)];

const SKINNY_SHAPES: [Shape; 6] = [
    ([2, 1], [4, 1], 1),
    ([2, 1], [4, 2], 1),
    ([1, 1], [4, 1], 1),
    ([1, 1], [4, 2], 1),
    ([1, 1], [2, 1], 2),
    ([1, 1], [2, 2], 2),
];

/// For a GPU that is not large. A software one takes seconds to compile each fragment of a skinny kernel.
const MODEST_SHAPE: Shape = ([2, 1], [2, 2], 2);
const MODEST_SKINNY_SHAPE: Shape = ([2, 1], [1, 1], 1);

impl Chooser<'_> {
    pub(super) fn fastest_gemm(&self) -> Option<Kernel> {
        self.fastest(self.gemms(false).chain(self.gemms(true)))
    }

    pub(super) fn gemm(&self, is_skinny: bool) -> Option<Kernel> {
        self.fastest(self.gemms(is_skinny))
    }

    fn fastest(&self, mut gemms: impl Iterator<Item = (Kernel, u64)>) -> Option<Kernel> {
        let fastest = if self.device.is_large { gemms.min_by_key(|&(_, time)| time) } else { gemms.next() };
        fastest.map(|(kernel, _)| kernel).filter(|_| self.problem.n > 8)
    }

    /// Each shape that fits with its time, whole and in as many slices as one wave has room for, or two.
    pub(super) fn gemms(&self, is_skinny: bool) -> impl Iterator<Item = (Kernel, u64)> {
        let (modest, shapes) =
            if is_skinny { (&MODEST_SKINNY_SHAPE, &SKINNY_SHAPES[..]) } else { (&MODEST_SHAPE, &SHAPES[..]) };
        let for_experts = EXPERT_SHAPES.iter().filter(move |_| self.problem.has_experts && !is_skinny);
        let shapes = [modest].into_iter().filter(|_| !self.device.is_large).chain(shapes).chain(for_experts);
        let gemms = shapes.filter_map(move |&shape| self.gemm_of(shape, is_skinny)).flat_map(|gemm| {
            let slices = [1, 2].map(|waves| (waves * u64::from(MULTIPROCESSORS) / self.blocks(&gemm)).min(8) as u32);
            let slices = slices.into_iter().filter(|&slices| slices > 1 && self.device.is_large);
            [gemm].into_iter().chain(slices.map(move |slices| Gemm { slices, ..gemm }))
        });
        gemms.filter_map(|gemm| Some((self.with_most_copies(gemm)?, self.nanoseconds(&gemm))))
    }

    fn gemm_of(&self, (subtiles, frags, step_chunks): Shape, is_skinny: bool) -> Option<Gemm> {
        // On RDNA 3, two chunks of f32 in flight, of 32 words each, leave too few registers for the largest subtiles.
        let is_tight = self.problem.row.decoder().spans.len() > 16 && self.device.gpu.registers < Registers::Ample;
        (!is_tight || frags != [4, 4]).then_some(Gemm {
            is_skinny,
            mma_dim: self.device.mma_dim?,
            max_width: self.device.subgroup_widths[1],
            subtiles,
            frags,
            step_chunks,
            split_k: 8 / (subtiles[0] * subtiles[1]),
            storing: 8,
            slices: 1,
            table_copies: 1,
        })
    }

    /// Copies of the table save little until they span half the banks. To reach that, fewer subgroups store at a time.
    fn with_most_copies(&self, gemm: Gemm) -> Option<Kernel> {
        let (decoder, fewer) = (self.problem.row.decoder(), Gemm { storing: 4, ..gemm });
        let fitting = |gemm: Gemm| Some(gemm.into_kernel()).filter(|&kernel| self.problem.fits(kernel, self.device));
        let Some(table) = decoder.table.filter(|_| decoder.own_way_to_f16().is_none()) else {
            return fitting(gemm).or_else(|| fitting(fewer));
        };
        let spans_half = |gemm: Gemm| fitting(Gemm { table_copies: 16 / table.entry_words, ..gemm }).is_some();
        let order = if spans_half(fewer) && !spans_half(gemm) { [fewer, gemm] } else { [gemm, fewer] };
        order.iter().find_map(|gemm| self.with_table(gemm, self.device.workgroup_bytes))
    }

    /// Fitted to a sweep on an H200, within 5% on average. It leaves out what all kernels share.
    fn nanoseconds(&self, gemm: &Gemm) -> u64 {
        let ([block_m, block_n], [frags_m, frags_n], problem) = (gemm.block(), gemm.frags, self.problem);
        let (steps_at_once, step) = if gemm.is_skinny {
            // Its subgroups all decode as many weights at a step, and differ in how much of x they take.
            (gemm.split_k, 660 + 2 * (2 + frags_m) * block_n * gemm.step_chunks)
        } else {
            let (decoding, copying_x, multiplying) = (11 * block_m / 8, block_n / 2, block_m * block_n / 230);
            let loading_fragments = 11 * gemm.subtiles[0] * gemm.subtiles[1] * (frags_m + frags_n) / 3;
            (gemm.slices, 120 + (decoding + copying_x + loading_fragments + multiplying) * gemm.step_chunks)
        };
        let steps = problem.row.chunks.div_ceil(steps_at_once * gemm.step_chunks);
        let storing = 300 + block_m * block_n * gemm.split_k / 7;
        let workgroup = u64::from(steps) * u64::from(step) + u64::from(storing);
        let waves = (self.blocks(gemm) * u64::from(gemm.slices)).div_ceil(MULTIPROCESSORS.into());
        let summing = 2750 + slices::column_bytes(gemm.slices + 1, problem) * u64::from(problem.n) / 2300;
        waves.saturating_mul(workgroup) + if gemm.slices > 1 { summing } else { 0 }
    }

    /// The blocks of outputs. An expert gets n columns only on average, and even one beyond a block costs another job. So
    /// for experts this is the mean for anything from half of n to one and a half times.
    fn blocks(&self, gemm: &Gemm) -> u64 {
        let (MatmulProblem { m, n, matrices, has_experts, .. }, [block_m, block_n]) = (*self.problem, gemm.block());
        let jobs = if has_experts {
            let jobs: u32 = (n / 2 + 1..=n + n / 2).map(|columns| columns.div_ceil(block_n)).sum();
            (u64::from(matrices) * u64::from(jobs)).div_ceil(n.into())
        } else {
            self.jobs(block_n)
        };
        u64::from(m.div_ceil(block_m)) * jobs
    }
}
