//! What the product kernels have in common: where their jobs come from and where their sums go.

use crate::compose::{Binding, Composer, Shader, SharedGroup};
use crate::weights::Rows;
use crate::wgsl;

/// A product, apart from the kernel that computes it.
#[derive(Clone, Copy, Debug)]
pub struct Product {
    pub rows: Rows,
    pub jobs: Jobs,
    pub output: Output,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Jobs {
    /// One matrix serves every column.
    Columns,
    /// Each batch of columns has its matrix.
    Batches,
    /// Each column has an expert's id, and is a job of its own.
    Slots,
    /// Each column has an expert's id, and a routing pass has grouped them.
    Routed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Output {
    /// Whether each row has a scale and a bias.
    pub row_terms: bool,
    pub gate: Option<Gate>,
    pub accumulate: bool,
    pub half: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    SwiGlu,
    GptOss,
}

impl Output {
    pub fn rows_per_value(&self) -> u32 {
        if self.gate.is_some() { 2 } else { 1 }
    }

    pub fn rows_per_word(&self) -> u32 {
        self.rows_per_value() * if self.half { 2 } else { 1 }
    }
}

/// The `Product` uniform, the weights, the table, the row terms and the output.
const BINDINGS: &[Binding] = &[Binding::Uniform, Binding::Write, Binding::Read, Binding::Read, Binding::Write];

impl Product {
    /// Completes a kernel, which must define `THREADS`, `ROWS` and `COLUMNS`.
    pub(crate) fn finish(&self, composer: &mut Composer, kernel: &str, table_copies: u32) -> Shader {
        composer.file(wgsl!("product/operands.wgsl"));
        match self.jobs {
            Jobs::Columns => composer.file(wgsl!("product/jobs_columns.wgsl")),
            Jobs::Batches => composer.file(wgsl!("product/jobs_batches.wgsl")),
            Jobs::Slots => composer.file(wgsl!("product/jobs_slots.wgsl")),
            Jobs::Routed => composer.file(wgsl!("product/jobs_routed.wgsl")),
        };
        let has_experts = matches!(self.jobs, Jobs::Slots | Jobs::Routed);
        if !has_experts {
            composer.file(wgsl!("product/columns_in_order.wgsl"));
        }
        composer
            .flag("HAS_EXPERTS", has_experts)
            .flag("HAS_ROW_TERMS", self.output.row_terms)
            .flag("GATED", self.output.gate.is_some())
            .flag("GPT_OSS", self.output.gate == Some(Gate::GptOss))
            .flag("ACCUMULATE", self.output.accumulate)
            .flag("HALF_OUTPUT", self.output.half)
            .count("ROWS_PER_WORD", self.output.rows_per_word())
            .file(wgsl!("product/output.wgsl"))
            .file(wgsl!("common/narrow.wgsl"));
        self.rows.add_to(composer, table_copies);
        let mut shader =
            composer.finish(format!("lutquant {} {kernel} product", self.rows.format), BINDINGS, SharedGroup::Inputs);
        // Rows, columns and chunks are clamped to what the host has checked, ids are compared with the part's
        // experts, and table indices are bit fields as wide as their table. The checks cost 5 to 10% on an H100.
        shader.stays_in_bounds = true;
        shader
    }
}
