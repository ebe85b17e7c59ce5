//! The kernels of matmul/gemv.wgsl, which describes their geometry.

use lutquant_block::layout::TILE_ROWS;
use lutquant_shaders::Shader;

use super::activations::Activations;
use super::bind::MatmulArgs;
use super::kernel::{AnyKernel, MatmulKind, split_flags, with_flags, with_other_table_copies};
use super::{Kernel, MatmulProblem};
use crate::device::{DeviceTraits, Feature};
use crate::ops::KernelKind;

/// The threads across one tile, each with four of its rows.
pub(super) const TILE_THREADS: u32 = TILE_ROWS as u32 / 4;
/// In a kernel that sums the slots, each of a thread's four rows has its bias added by another split.
pub(super) const MIN_SLOT_SPLITS: u32 = 4;
/// Partial sums get this much workgroup memory, which leaves the largest table room within WebGPU's default limit.
const PARTIAL_WORDS: u32 = 2048;
/// Flags in a kernel's name, beside those of [`Loading`].
const HALVES: u32 = 2;
const FUSED_FMA: u32 = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Gemv {
    pub dots: Dots,
    pub block_n: u32,
    pub tiles: u32,
    /// Whether a workgroup takes only half of its one tile.
    pub halves_tile: bool,
    pub loading: Loading,
    pub needs_fused_fma: bool,
    pub split_k: u32,
    pub prefetch: u32,
    pub table_copies: u32,
}

/// When a thread loads its weights.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Loading {
    /// At the start of each step.
    Plain,
    /// No sooner than their use, which spares registers.
    Lean,
    /// While the step before is multiplied, which takes more.
    Ahead,
}

/// How a gemv multiplies, and whether it reduces by subgroup shuffles.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Dots {
    F32,
    F32Subgroups,
    Int8,
    Int8Subgroups,
    /// With subgroups. Each workgroup quantizes the activations for itself.
    Int8Inline,
    /// As the last, for experts. The splits of a row are shared out among a token's slots, which the workgroup sums.
    Int8Summing,
}

impl Dots {
    pub const ALL: [Self; 6] =
        [Self::F32, Self::F32Subgroups, Self::Int8, Self::Int8Subgroups, Self::Int8Inline, Self::Int8Summing];

    pub fn is_inline(self) -> bool {
        matches!(self, Self::Int8Inline | Self::Int8Summing)
    }

    pub fn is_int8(self) -> bool {
        !matches!(self, Self::F32 | Self::F32Subgroups)
    }

    pub fn has_subgroups(self) -> bool {
        !matches!(self, Self::F32 | Self::Int8)
    }
}

impl Loading {
    const ALL: [Self; 3] = [Self::Plain, Self::Lean, Self::Ahead];

    fn flag(self) -> u32 {
        match self {
            Self::Plain => 0,
            Self::Lean => 1,
            Self::Ahead => 4,
        }
    }
}

impl Gemv {
    pub fn parse(name: &str, geometry: &[u32]) -> Option<Kernel> {
        let ([block_n, tiles, split_k, prefetch, table_copies], flags) = split_flags(geometry)?;
        let loading = Loading::ALL.into_iter().find(|&of| of.flag() == flags & !(HALVES | FUSED_FMA))?;
        let (halves_tile, needs_fused_fma) = (flags & HALVES != 0, flags & FUSED_FMA != 0);
        let kernels = Dots::ALL.map(|dots| {
            Self { dots, block_n, tiles, halves_tile, loading, needs_fused_fma, split_k, prefetch, table_copies }
                .into_kernel()
        });
        kernels.into_iter().find(|kernel| kernel.name() == name)
    }

    pub fn into_kernel(self) -> Kernel {
        Kernel(AnyKernel::Gemv(self))
    }

    /// The threads across a workgroup's share of a tile.
    fn vectors(&self) -> u32 {
        if self.halves_tile { TILE_THREADS / 2 } else { TILE_THREADS }
    }

    /// Shuffles are cheaper than barriers, so they reduce as many splits as a subgroup of 32 holds.
    fn fold(&self) -> u32 {
        if self.dots.has_subgroups() { 1 << self.split_k.trailing_zeros().min(3) } else { 1 }
    }

    fn partial_words_per_column(&self) -> u32 {
        self.split_k / self.fold() * self.block()[0]
    }

    /// The partial sums of a column's squares, if the kernel applies a norm. No subgroup is narrower than a tile.
    fn square_sums(&self, problem: &MatmulProblem) -> u32 {
        let sums = if self.dots.has_subgroups() { self.threads() / self.vectors() } else { self.threads() };
        if problem.has_norm && self.applies_norm() { sums } else { 0 }
    }

    fn summed_slots(&self, problem: &MatmulProblem) -> u32 {
        problem.epilogue.summed_slots.filter(|_| self.sums_slots()).unwrap_or(1)
    }

    fn reduce_n(&self) -> u32 {
        let most = PARTIAL_WORDS / self.partial_words_per_column();
        (1..=most).rev().find(|&columns| self.block_n.is_multiple_of(columns)).unwrap_or(1)
    }
}

impl KernelKind<MatmulProblem> for Gemv {
    fn name(&self) -> &'static str {
        match self.dots {
            Dots::F32 => "f32",
            Dots::F32Subgroups => "f32-subgroups",
            Dots::Int8 => "int8",
            Dots::Int8Subgroups => "int8-subgroups",
            Dots::Int8Inline => "int8-inline",
            Dots::Int8Summing => "int8-summing",
        }
    }

    fn geometry(&self) -> Vec<u32> {
        let numbers = [self.block_n, self.tiles, self.split_k, self.prefetch, self.table_copies];
        let flags =
            self.loading.flag() + HALVES * u32::from(self.halves_tile) + FUSED_FMA * u32::from(self.needs_fused_fma);
        with_flags(&numbers, flags)
    }

    fn needs(&self) -> &'static [Feature] {
        match self.dots {
            Dots::F32 => &[],
            Dots::F32Subgroups => &[Feature::Subgroups],
            Dots::Int8 => &[Feature::PackedDots],
            Dots::Int8Subgroups | Dots::Int8Inline | Dots::Int8Summing => &[Feature::Subgroups, Feature::PackedDots],
        }
    }

    fn rounds(&self) -> bool {
        self.dots.is_int8()
    }

    fn suits(&self, problem: &MatmulProblem, device: &DeviceTraits) -> bool {
        let slots = self.summed_slots(problem);
        let token_bytes = u64::from(slots) * Activations::F32.column_bytes(problem.row.chunks);
        let takes_whole_tokens = slots <= device.max_workgroups && 4 * token_bytes <= device.bindable_bytes();
        let can_halve =
            self.tiles == 1 && !self.dots.is_int8() && problem.m.div_ceil(self.block()[0]) <= device.max_workgroups;
        let has_splits = self.split_k.is_multiple_of(slots) && self.split_k / slots >= MIN_SLOT_SPLITS;
        let can_sum = problem.may_sum_in_kernel && self.block_n == 1 && has_splits;
        let can_load = match self.loading {
            Loading::Plain => true,
            Loading::Lean => !self.dots.is_int8(),
            Loading::Ahead => self.dots.is_int8() && self.prefetch == 1,
        };
        (problem.row.is_quantized() || !self.dots.is_int8())
            && self.block_n <= 32
            && self.prefetch <= 8
            && can_load
            && (!self.halves_tile || can_halve)
            && (!self.sums_slots() || can_sum && takes_whole_tokens)
    }

    fn threads(&self) -> u32 {
        self.tiles * self.split_k * self.vectors()
    }

    fn workgroup_bytes(&self, problem: &MatmulProblem) -> u32 {
        let column_words = problem
            .row
            .chunks
            .saturating_mul(self.summed_slots(problem))
            .saturating_mul(9)
            .min(1 << 20)
            .next_multiple_of(4);
        let x_words = if self.dots.is_inline() { self.block_n * column_words } else { 0 };
        let scratch_words = x_words.max(self.reduce_n() * self.partial_words_per_column());
        let square_words = self.block_n * self.square_sums(problem);
        (4 * (scratch_words + square_words)).next_multiple_of(16) + problem.row.table_bytes(self.table_copies)
    }

    fn shaders(&self, problem: &MatmulProblem) -> Vec<Shader> {
        let shader = Shader::new::<MatmulArgs>("matmul/gemv")
            .subgroups(self.dots.has_subgroups())
            .param("BLOCK_N", self.block_n)
            .param("TILES", self.tiles)
            .param("VECTORS", self.vectors())
            .param("SPLIT_K", self.split_k)
            .param("PREFETCH", self.prefetch)
            .param("IS_LEAN", self.loading == Loading::Lean)
            .param("LOADS_AHEAD", self.loading == Loading::Ahead)
            .param("READS_PAIRS", self.loading == Loading::Lean && !problem.row.is_quantized())
            .param("FOLD", self.fold())
            .param("REDUCE_N", self.reduce_n())
            .param("SUMMED_SLOTS", self.summed_slots(problem))
            .param("SLOTS_HAVE_SCALES", self.sums_slots() && problem.epilogue.has_scales)
            .param("SLOTS_HAVE_BIASES", self.sums_slots() && problem.epilogue.has_biases)
            .param("HAS_NORM", self.square_sums(problem) > 0)
            .param("SQUARE_SUMS", self.square_sums(problem));
        let shader = match self.dots.is_int8() {
            true => shader
                .slot("dot", "matmul/dot_int8")
                .param("QUANTIZE_INLINE", self.dots.is_inline())
                .param("NEEDS_FUSED_FMA", self.needs_fused_fma),
            false => shader.slot("dot", "matmul/dot_f32"),
        };
        problem.shaders(shader, self, self.table_copies)
    }

    fn neighbours(&self) -> Vec<Kernel> {
        let Self { block_n, tiles, split_k, .. } = *self;
        let fewer_splits = if split_k > 8 { split_k.div_ceil(2).next_multiple_of(8) } else { split_k.div_ceil(2) };
        let shapes = [
            (tiles.div_ceil(2), split_k),
            (tiles, fewer_splits),
            (2 * tiles, split_k),
            (tiles, 2 * split_k),
            (2 * tiles, fewer_splits),
            (tiles.div_ceil(2), 2 * split_k),
            (tiles + 1, split_k),
            (tiles.max(2) - 1, split_k),
        ];
        let shapes = shapes.map(|(tiles, split_k)| Self { tiles, split_k, ..*self });
        let prefetches = [1, 2, 4].map(|prefetch| Self { prefetch, ..*self });
        let widths = [4, 8, 16].into_iter().filter(|_| block_n >= 4).map(|block_n| Self { block_n, ..*self });
        let loadings = Loading::ALL.map(|loading| Self { loading, ..*self });
        let geometries = shapes.into_iter().chain(prefetches).chain(widths).chain(loadings).map(Self::into_kernel);
        geometries.chain(with_other_table_copies(self, self.table_copies)).collect()
    }
}

impl MatmulKind for Gemv {
    fn block(&self) -> [u32; 2] {
        [self.tiles * self.vectors() * 4, self.block_n]
    }

    fn activations(&self) -> Activations {
        if matches!(self.dots, Dots::Int8 | Dots::Int8Subgroups) { Activations::Int8 } else { Activations::F32 }
    }

    /// With more columns of f32, multiplying by the gains in every workgroup costs more than a dispatch.
    fn applies_norm(&self) -> bool {
        self.dots == Dots::Int8Inline || !self.dots.is_int8() && self.block_n <= 2
    }

    fn sums_slots(&self) -> bool {
        self.dots == Dots::Int8Summing
    }

    fn binds_gains(&self) -> bool {
        true
    }

    fn with_table_copies(&self, table_copies: u32) -> Kernel {
        Self { table_copies, ..*self }.into_kernel()
    }
}
