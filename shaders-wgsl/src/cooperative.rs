//! The settings of the product on cooperative matrices, wgsl/product/cooperative.wgsl.

use lutquant_block::decoder::{CHUNK, Values};
use lutquant_block::layout::TILE_ROWS;

use crate::compose::{Composer, Shader};
use crate::product::Product;
use crate::weights::Rows;
use crate::wgsl;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cooperative {
    /// The side of a fragment: 8 or 16.
    pub side: u32,
    /// The widest that a subgroup may be.
    pub width: u32,
    /// The workgroup's subgroups, along rows and along columns.
    pub groups: [u32; 2],
    /// A subgroup's fragments, along rows and along columns.
    pub fragments: [u32; 2],
    /// The subgroups that share the depth of the same fragments.
    pub splits: u32,
    /// The chunks in a step.
    pub depth: u32,
    /// The subgroups that store their results at a time.
    pub storing: u32,
    pub table_copies: u32,
}

impl Cooperative {
    pub fn subgroups(&self) -> u32 {
        self.groups[0] * self.groups[1] * self.splits
    }

    pub fn threads(&self) -> u32 {
        self.subgroups().saturating_mul(self.width)
    }

    pub fn rows(&self) -> u32 {
        self.groups[0] * self.fragments[0] * self.side
    }

    pub fn columns(&self) -> u32 {
        self.groups[1] * self.fragments[1] * self.side
    }

    /// Whether the counts divide each other as the shader needs.
    pub fn is_consistent(&self) -> bool {
        self.threads().is_power_of_two()
            && self.threads().is_multiple_of(4 * self.depth)
            && (CHUNK as u32 * self.depth / self.side).is_multiple_of(self.splits)
            && self.storing.is_multiple_of(self.splits)
            && self.subgroups().is_multiple_of(self.storing)
            && self.rows() >= TILE_ROWS as u32
    }

    pub fn workgroup_bytes(&self, rows: &Rows) -> u32 {
        // A step of f16, and a root.
        let line_bytes = 2 * CHUNK as u32 * self.depth + 4;
        let finished_bytes = 4 * self.storing * self.side * self.side;
        let padding_bytes = 2 * 16 * self.side;
        (self.rows() + self.columns()) * line_bytes
            + finished_bytes
            + padding_bytes
            + rows.table_bytes(self.table_copies)
    }

    pub fn compose(&self, product: &Product) -> Shader {
        let Self { side, depth, .. } = *self;
        let finished_words = self.storing / self.splits * side * side / product.output.rows_per_word();
        let mut composer = Composer::default();
        composer
            .cooperative_matrices(side)
            .count("THREADS", self.threads())
            .count("COLUMNS", self.columns())
            .count("FINISHED_WORDS", finished_words.div_ceil(self.threads()))
            .count("FRAGMENTS", self.fragments[0] * self.fragments[1])
            .count("ROW_GROUPS", self.groups[0])
            .count("COLUMN_GROUPS", self.groups[1])
            .count("ROW_FRAGMENTS", self.fragments[0])
            .count("COLUMN_FRAGMENTS", self.fragments[1])
            .count("DEEP_FRAGMENTS", CHUNK as u32 * depth / side / self.splits)
            .count("DEPTH", depth)
            .count("SPLITS", self.splits)
            .count("STORING_PLACES", self.storing / self.splits)
            .count("ROW_LOADS", (self.rows() * depth).div_ceil(self.threads()))
            .count("COLUMN_LOADS", (self.columns() * 4 * depth).div_ceil(self.threads()))
            .file(wgsl!("product/cooperative.wgsl"))
            .file(wgsl!("product/cooperative_staging.wgsl"))
            .file(wgsl!("product/cooperative_results.wgsl"))
            .file(wgsl!("common/normalise.wgsl"))
            .file(match product.rows.decoder.values {
                Values::Integers { .. } => wgsl!("product/halves_from_integers.wgsl"),
                Values::Floats => wgsl!("product/halves_from_floats.wgsl"),
            });
        product.finish(&mut composer, "cooperative", self.table_copies)
    }
}
