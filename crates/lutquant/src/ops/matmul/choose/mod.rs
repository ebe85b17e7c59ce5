//! Which kernel computes a matmul: a pure function of its shape, its format and the device.
//!
//! The numbers come from sweeps on an H100 and an H200, and for other GPUs from what their compilers fit into
//! registers. wgpu does not tell how many multiprocessors a GPU has, so a [`Tuner`](crate::Tuner) can do better.

mod cooperative;

use lutquant_block::layout::TILE_ROWS;

use super::gemv::{Dots, Gemv, Loading, MIN_SLOT_SPLITS, TILE_THREADS};
use super::kernel::MatmulKind;
use super::tiled::Tiled;
use super::{Kernel, MatmulProblem};
use crate::device::gpus::Registers;
use crate::device::{DeviceTraits, MULTIPROCESSORS};
use crate::ops::{KernelKind, Problem};

/// A tiled workgroup: its threads along m and n, a thread's vectors of rows and its columns, and the chunks of a step.
type TiledShape = ([u32; 2], [u32; 2], u32);

/// Of each list, the first that fits is taken. The later ones are for fewer outputs, less workgroup memory, and then
/// fewer registers.
const INT8_TILED_SHAPES: [TiledShape; 5] =
    [([16, 8], [1, 16], 2), ([16, 8], [1, 16], 1), ([16, 8], [1, 8], 2), ([16, 8], [1, 8], 1), ([16, 16], [1, 4], 1)];
const F32_TILED_SHAPES: [TiledShape; 5] =
    [([16, 16], [2, 8], 1), ([32, 8], [1, 8], 1), ([16, 8], [1, 8], 1), ([16, 4], [1, 8], 1), ([8, 8], [1, 4], 1)];

pub(super) fn best(problem: &MatmulProblem, device: &DeviceTraits) -> Kernel {
    let chooser = Chooser { problem, device };
    let [int8, f32] =
        if device.subgroups { [Dots::Int8Subgroups, Dots::F32Subgroups] } else { [Dots::Int8, Dots::F32] };
    let has_dot = device.gpu.has_packed_dot;
    let preferred = [
        chooser.fastest_gemm().filter(|_| device.gpu.has_matrix_cores),
        chooser.tiled(true).filter(|_| has_dot && chooser.tiling_pays(true)),
        chooser.gemv(Dots::Int8Summing).filter(|_| has_dot && chooser.wants_large_workgroups()),
        chooser.gemv(Dots::Int8Inline).filter(|_| has_dot && chooser.wants_large_workgroups()),
        chooser.gemv(int8).filter(|_| has_dot),
        chooser.tiled(false).filter(|_| chooser.tiling_pays(false)),
        chooser.gemv(f32),
    ];
    preferred.into_iter().flatten().next().unwrap_or_else(|| baseline(problem, device))
}

/// One kernel of each kind that the device can run, the baseline first.
pub(super) fn each_kind(problem: &MatmulProblem, device: &DeviceTraits) -> Vec<Kernel> {
    let chooser = Chooser { problem, device };
    let gemvs = Dots::ALL.into_iter().filter(|&dots| dots != Dots::F32).filter_map(|dots| chooser.gemv(dots));
    let gemms = [chooser.tiled(false), chooser.tiled(true), chooser.gemm(false), chooser.gemm(true)];
    [baseline(problem, device)].into_iter().chain(gemvs).chain(gemms.into_iter().flatten()).collect()
}

/// Every shape of gemm that the device can run.
pub(super) fn each_gemm(problem: &MatmulProblem, device: &DeviceTraits) -> Vec<Kernel> {
    let chooser = Chooser { problem, device };
    chooser.gemms(false).chain(chooser.gemms(true)).map(|(kernel, _)| kernel).collect()
}

fn baseline(problem: &MatmulProblem, device: &DeviceTraits) -> Kernel {
    let least = Gemv {
        dots: Dots::F32,
        block_n: 1,
        tiles: 1,
        halves_tile: false,
        loading: Loading::Plain,
        needs_fused_fma: false,
        split_k: 8,
        prefetch: 1,
        table_copies: 1,
    };
    Chooser { problem, device: &device.without_options() }.gemv(Dots::F32).unwrap_or(least.into_kernel())
}

/// With one column, a thread has the registers to load up to four chunks at once.
fn prefetch(thread_chunks: u32) -> u32 {
    if thread_chunks <= 4 { thread_chunks } else { 1 }
}

struct Chooser<'a> {
    problem: &'a MatmulProblem,
    device: &'a DeviceTraits,
}

impl Chooser<'_> {
    fn tiled(&self, is_int8: bool) -> Option<Kernel> {
        let (problem, registers) = (self.problem, self.device.gpu.registers);
        let has_room = if is_int8 { registers == Registers::Ample } else { registers > Registers::Few };
        // Unrolled, threads multiply even where the block has no columns for them.
        let is_unrolled = !is_int8 && registers == Registers::Ample && !problem.has_experts && problem.n >= 64;
        let suits = |tiled: &Tiled| {
            let ([block_m, block_n], [vectors, columns]) = (tiled.block(), tiled.outputs);
            // A large block must leave two workgroups for each multiprocessor.
            let fills = block_n <= problem.n && self.outputs_per_multiprocessor() >= u64::from(2 * block_m * block_n);
            (has_room || 4 * vectors * columns <= 32) && (fills || block_m * block_n <= 64 * 64)
        };
        let shapes = if is_int8 { &INT8_TILED_SHAPES[..] } else { &F32_TILED_SHAPES };
        let of_shape = |&(threads, outputs, step_chunks): &TiledShape| Tiled {
            is_int8,
            threads,
            outputs,
            step_chunks,
            needs_fused_fma: is_int8 && self.device.gpu.fuses_fma,
            table_copies: 1,
            is_unrolled,
        };
        // Workgroups that share a multiprocessor gain more than longer steps do, or than copies of the table.
        let most_bytes = if is_int8 { 16 << 10 } else { u32::MAX };
        let device = DeviceTraits { workgroup_bytes: self.device.workgroup_bytes.min(most_bytes), ..*self.device };
        let mut kernels = shapes.iter().map(of_shape).filter(suits).map(Tiled::into_kernel);
        kernels.find(|&kernel| problem.fits(kernel, &device)).filter(|_| problem.n > 8)
    }

    /// A tiled kernel does not split k, so it needs enough outputs to keep every multiprocessor busy.
    fn tiling_pays(&self, is_int8: bool) -> bool {
        self.problem.n >= 32 && self.outputs_per_multiprocessor() >= if is_int8 { 96 * 64 } else { 64 * 64 }
    }

    fn outputs_per_multiprocessor(&self) -> u64 {
        let MatmulProblem { m, n, matrices, .. } = *self.problem;
        let multiprocessors = if self.device.is_large { MULTIPROCESSORS } else { MULTIPROCESSORS / 8 };
        u64::from(m) * u64::from(n) * u64::from(matrices) / u64::from(multiprocessors)
    }

    fn gemv(&self, dots: Dots) -> Option<Kernel> {
        let block_n = self.problem.n.min(8);
        if dots == Dots::Int8Inline && block_n > 2 && !self.inlining_pays() {
            return None;
        }
        if dots == Dots::Int8Summing {
            return self.with_table(&self.summing_gemv()?, self.device.workgroup_bytes);
        }
        if self.wants_large_workgroups() && dots.has_subgroups() {
            return self.with_table(&self.large_gemv(dots, block_n), self.device.workgroup_bytes);
        }
        // Several small workgroups share a multiprocessor's memory, and each stages the table anew.
        let gemv = self.small_gemv(dots, block_n);
        let only_two_fit = self.has_one_wide_block() && (gemv.threads() > 128 || !dots.is_int8());
        self.with_table(&gemv, if only_two_fit { 16 << 10 } else { 8 << 10 })
    }

    /// Few columns leave registers for a thousand threads, on a GPU that is large enough to use them.
    fn wants_large_workgroups(&self) -> bool {
        let has_room = self.device.gpu.registers == Registers::Ample && self.device.max_threads >= 1024;
        self.device.is_large && has_room && self.problem.n <= 4
    }

    /// Every workgroup then reads all of x. With more than two columns that beats a dispatch only if they are short,
    /// and one wave of workgroups has all the rows.
    fn inlining_pays(&self) -> bool {
        let MatmulProblem { m, n, row, .. } = *self.problem;
        let is_one_wave = u64::from(m) * self.jobs(n) <= u64::from(256 * MULTIPROCESSORS);
        self.wants_large_workgroups() && n * row.chunks <= 512 && is_one_wave
    }

    /// Whole waves of large workgroups, which stage the table and the activations once for each multiprocessor.
    fn large_gemv(&self, dots: Dots, block_n: u32) -> Gemv {
        let (row, matrix_tiles) = (self.problem.row, self.problem.m.div_ceil(TILE_ROWS as u32));
        let most_threads = if block_n <= 2 && dots.is_int8() || block_n == 1 { 1024 } else { 512 };
        let all_tiles = u64::from(matrix_tiles) * self.jobs(block_n);
        let waves = all_tiles.div_ceil((MULTIPROCESSORS * most_threads / (8 * TILE_THREADS)).into());
        let tiles = (all_tiles.div_ceil(waves * u64::from(MULTIPROCESSORS)) as u32).min(matrix_tiles);
        let thread_chunks = row.chunks.div_ceil(most_threads / (tiles * TILE_THREADS) / 8 * 8);
        let prefetch = match block_n {
            1 if dots.is_int8() => prefetch(thread_chunks),
            3.. if dots.is_inline() => thread_chunks.min(2),
            _ => 1,
        };
        let split_k = row.chunks.div_ceil(thread_chunks).next_multiple_of(8);
        // A router's few rows of floats take as long as one multiprocessor needs to read its share.
        let halves_tile =
            !row.is_quantized() && 2 * all_tiles <= MULTIPROCESSORS.min(self.device.max_workgroups).into();
        let (loading, needs_fused_fma) = (Loading::Plain, self.fused_fma_pays(dots, block_n));
        Gemv { dots, block_n, tiles, halves_tile, loading, needs_fused_fma, split_k, prefetch, table_copies: 1 }
    }

    /// One wave of workgroups, each with all slots of its rows.
    fn summing_gemv(&self) -> Option<Gemv> {
        let (problem, chunks) = (self.problem, self.problem.row.chunks);
        let slots = problem.epilogue.summed_slots.filter(|_| problem.may_sum_in_kernel && problem.n == 1)?;
        let splits_of_all_tiles = self.device.max_threads.min(1024) / TILE_THREADS / slots.max(1);
        let tiles = problem.m.div_ceil(TILE_ROWS as u32 * MULTIPROCESSORS).min(splits_of_all_tiles / MIN_SLOT_SPLITS);
        let most_splits = splits_of_all_tiles.checked_div(tiles)?;
        let thread_chunks = chunks.div_ceil(most_splits).max(2).min(chunks);
        // A multiple of 8 splits in all is reduced mostly by shuffles.
        let slot_splits = chunks.div_ceil(thread_chunks).next_multiple_of(8 >> slots.trailing_zeros().min(3));
        let (split_k, prefetch) = (slots * slot_splits.clamp(MIN_SLOT_SPLITS, most_splits), prefetch(thread_chunks));
        Some(Gemv {
            dots: Dots::Int8Summing,
            block_n: 1,
            tiles,
            halves_tile: false,
            loading: Loading::Plain,
            needs_fused_fma: false,
            split_k,
            prefetch,
            table_copies: 1,
        })
    }

    /// Whether a large GPU takes all columns in one block, and they are too many for large workgroups.
    fn has_one_wide_block(&self) -> bool {
        self.device.is_large && (5..=8).contains(&self.problem.n)
    }

    /// Many small workgroups, with k split just far enough to fill the GPU.
    fn small_gemv(&self, dots: Dots, block_n: u32) -> Gemv {
        let threads = if block_n > 4 { 128 } else { 256 };
        let all_threads = if block_n <= 4 || self.has_one_wide_block() && dots.is_int8() { 1 << 16 } else { 1 << 15 };
        let (max_threads, matrix_tiles) = (self.device.max_threads, self.problem.m.div_ceil(TILE_ROWS as u32));
        let unsplit_threads = u64::from(matrix_tiles * TILE_THREADS) * self.jobs(block_n);
        let max_split = (max_threads.min(256) / TILE_THREADS).min(self.problem.row.chunks.next_power_of_two());
        // Many columns take several waves, and short workgroups leave less of the last one idle.
        let least_split = if self.device.is_large && self.problem.n > 8 { self.problem.row.chunks / 16 } else { 0 };
        let split_k = (u64::div_ceil(all_threads, unsplit_threads) as u32).max(least_split.clamp(4, 16));
        let split_k = split_k.next_power_of_two().min(max_split);
        let tiles = (threads.min(max_threads) / (split_k * TILE_THREADS)).clamp(1, matrix_tiles.next_power_of_two());
        let loading = match self.device.gpu.registers {
            // More than four columns leave few registers, and so does a chunk of four rows of floats.
            Registers::Few if !dots.is_int8() && (block_n > 4 || !self.problem.row.is_quantized()) => Loading::Lean,
            Registers::Ample if dots == Dots::Int8Subgroups && self.has_one_wide_block() => Loading::Ahead,
            _ => Loading::Plain,
        };
        let needs_fused_fma = self.fused_fma_pays(dots, block_n);
        Gemv {
            dots,
            block_n,
            tiles,
            halves_tile: false,
            loading,
            needs_fused_fma,
            split_k,
            prefetch: 1,
            table_copies: 1,
        }
    }

    /// It saves each column an instruction for every row and chunk, and costs one that all columns share.
    fn fused_fma_pays(&self, dots: Dots, block_n: u32) -> bool {
        self.device.gpu.fuses_fma && dots.is_int8() && block_n > 1
    }

    /// The workgroups along n, for all matrices.
    fn jobs(&self, block_n: u32) -> u64 {
        u64::from(self.problem.matrices) * u64::from(self.problem.n.div_ceil(block_n))
    }

    /// The kernel with as many copies of the table as the memory banks can use, within `table_bytes`, if any fits.
    fn with_table(&self, kernel: &dyn MatmulKind, table_bytes: u32) -> Option<Kernel> {
        let row = self.problem.row;
        let most_copies = row.decoder().table.map_or(1, |table| 32 / table.entry_words);
        let is_useful = |&copies: &u32| copies <= most_copies && row.table_bytes(copies) <= table_bytes;
        let mut kernels =
            [32, 16, 8, 4, 2, 1].into_iter().filter(is_useful).map(|copies| kernel.with_table_copies(copies));
        kernels.find(|&kernel| self.problem.fits(kernel, self.device))
    }
}
