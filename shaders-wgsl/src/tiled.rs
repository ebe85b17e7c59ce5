//! The settings of the register-tiled product, wgsl/product/tiled.wgsl.

use lutquant_block::layout::TILE_ROWS;

use crate::compose::{Composer, Shader};
use crate::product::Product;
use crate::weights::Rows;
use crate::wgsl;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tiled {
    pub dots: Dots,
    pub subgroups: bool,
    pub columns: u32,
    /// The tiles of rows in a workgroup.
    pub tiles: u32,
    /// The threads that share a row.
    pub slices: u32,
    /// The chunks that a thread loads ahead.
    pub depth: u32,
    pub table_copies: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dots {
    Floats,
    /// Packed integer dots, on activations that an earlier dispatch has rounded.
    Integers,
    /// Packed integer dots, on activations that each workgroup rounds for itself. Needs subgroups.
    IntegersInline,
}

/// The threads across one tile.
pub const LANES: u32 = TILE_ROWS as u32 / 4;

/// Partial sums get this much workgroup memory, which leaves the largest table room within WebGPU's default limit.
const PARTIAL_WORDS: u32 = 2048;

impl Tiled {
    pub fn threads(&self) -> u32 {
        self.tiles * self.slices * LANES
    }

    pub fn rows(&self) -> u32 {
        self.tiles * TILE_ROWS as u32
    }

    pub fn workgroup_bytes(&self, rows: &Rows) -> u32 {
        (4 * self.scratch_words(rows)).next_multiple_of(16) + rows.table_bytes(self.table_copies)
    }

    pub fn compose(&self, product: &Product) -> Shader {
        let mut composer = Composer::default();
        composer
            .count("THREADS", self.threads())
            .count("COLUMNS", self.columns)
            .count("TILES", self.tiles)
            .count("SLICES", self.slices)
            .count("DEPTH", self.depth)
            .count("FOLD", self.fold())
            .count("FOLD_LEVELS", self.fold().ilog2())
            .count("BATCH", self.batch())
            .count("BATCHES", self.columns / self.batch())
            .count("SCRATCH_WORDS", self.scratch_words(&product.rows));
        if self.subgroups {
            composer.enable_subgroups().file(wgsl!("product/entry_subgroups.wgsl"));
        } else {
            composer.file(wgsl!("product/entry_plain.wgsl"));
        }
        composer.file(wgsl!("product/tiled.wgsl")).file(wgsl!("product/totals.wgsl"));
        let roundings = (4 * product.rows.chunks).div_ceil(self.threads());
        match self.dots {
            Dots::Floats => composer.file(wgsl!("product/dot_floats.wgsl")).file(wgsl!("product/unstaged.wgsl")),
            Dots::Integers => composer
                .file(wgsl!("product/dot_integers.wgsl"))
                .file(wgsl!("product/rounded_before.wgsl"))
                .file(wgsl!("product/unstaged.wgsl")),
            Dots::IntegersInline => composer
                .count("ROUNDINGS", roundings)
                .count("LOADS", self.columns * roundings)
                .file(wgsl!("product/dot_integers.wgsl"))
                .file(wgsl!("product/rounded_here.wgsl"))
                .file(wgsl!("common/rounding.wgsl")),
        };
        product.finish(&mut composer, "tiled", self.table_copies)
    }

    /// Shuffles are cheap, so with subgroups as many slices fold as a 32-wide one holds. Turns cost barriers.
    fn fold(&self) -> u32 {
        if self.subgroups { 1 << self.slices.trailing_zeros().min(3) } else { 1 }
    }

    fn partial_words_per_column(&self) -> u32 {
        self.slices / self.fold() * self.rows()
    }

    fn batch(&self) -> u32 {
        let most = PARTIAL_WORDS / self.partial_words_per_column();
        (1..=most).rev().find(|&batch| self.columns.is_multiple_of(batch)).unwrap_or(1)
    }

    fn scratch_words(&self, rows: &Rows) -> u32 {
        let column_words = rows.chunks.saturating_mul(9).min(1 << 20).next_multiple_of(4);
        let staged = if self.dots == Dots::IntegersInline { self.columns * column_words } else { 0 };
        staged.max(self.batch() * self.partial_words_per_column())
    }
}
