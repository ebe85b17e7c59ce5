//! Cuts the output into windows that fit every binding and one dispatch, for each part of the weights.

use std::ops::Range;

use lutquant_block::decoder::CHUNK;
use lutquant_block::layout::TILE_ROWS;

use super::prepared::Prepared;
use crate::Call;
use crate::arena::Arena;
use crate::call::{Step, windows};
use crate::device::DeviceTraits;
use crate::error::Result;
use crate::view::{Bound, Operand};
use crate::weights::PartPlan;

/// Workgroups take further steps, which pay for staging their table, only once there are this many of them.
const ENOUGH_WORKGROUPS: u32 = 2048;

/// A part of the weights.
#[derive(Clone, Copy)]
struct Source<'a> {
    plan: PartPlan,
    weights: &'a wgpu::Buffer,
    row_terms: &'a wgpu::Buffer,
}

/// The same run of chunks from each row of the output. That is all of the row, unless it is beyond one binding
/// or one dispatch.
struct Strip<'a> {
    y: Operand<'a>,
    chunks: Range<u32>,
    /// The most rows in a window.
    most_rows: u32,
    traits: DeviceTraits,
}

/// What one dispatch writes. rows.wgsl describes `first` and `per_matrix`.
struct Window<'a> {
    output_rows: Range<u32>,
    first: u32,
    per_matrix: u32,
    ids: Option<Bound<'a>>,
}

impl Prepared {
    /// Fills `y` with the rows from `first_row` on.
    pub fn bind_range(&self, first_row: u32, y: Operand<'_>) -> Result<Call> {
        let (context, matrix_rows) = (self.weights.context(), self.weights.descriptor().rows() as u32);
        let mut steps = Vec::new();
        for strip in self.strips(y, context.traits())? {
            for source in self.sources() {
                // A part is whole matrices or rows of one, so its rows follow each other.
                let PartPlan { first_matrix, matrices, rows: per_matrix, .. } = source.plan;
                let part_start = first_matrix * matrix_rows + source.plan.first_row;
                let wanted = part_start.max(first_row)..(part_start + matrices * per_matrix).min(first_row + y.count);
                for rows in windows_of(wanted, strip.most_rows) {
                    let output_rows = rows.start - first_row..rows.end - first_row;
                    let window = Window { output_rows, first: rows.start - part_start, per_matrix, ids: None };
                    steps.push(vec![self.step(source, &strip, window)]);
                }
            }
        }
        context.call(steps)
    }

    /// Fills `y` with the rows that `ids` name, which has a column for each matrix.
    pub fn bind_ids(&self, ids: Operand<'_>, y: Operand<'_>) -> Result<Call> {
        let (context, count) = (self.weights.context(), (ids.column_bytes / 4) as u32);
        let traits = Arena::traits(context, &ids, &y);
        let mut steps = Vec::new();
        for strip in self.strips(y, traits)? {
            let most_rows = strip.most_rows.min((traits.reach() / 4) as u32);
            // A window is the ids of whole matrices, or some of one's.
            let most_matrices =
                if count <= most_rows { ids.columns_per_binding(&traits)?.min(most_rows / count) } else { 1 };
            for source in self.sources() {
                let PartPlan { first_matrix, matrices, .. } = source.plan;
                for matrices in windows_of(first_matrix..first_matrix + matrices, most_matrices) {
                    for slots in windows(count, most_rows) {
                        let ids = ids.within_columns(4 * u64::from(slots.start)..4 * u64::from(slots.end));
                        let window = Window {
                            output_rows: matrices.start * count + slots.start..(matrices.end - 1) * count + slots.end,
                            first: (matrices.start - first_matrix) * slots.len() as u32,
                            per_matrix: slots.len() as u32,
                            ids: Some(ids.bind(matrices.clone(), &traits)),
                        };
                        steps.push(vec![self.step(source, &strip, window)]);
                    }
                }
            }
        }
        context.call(steps)
    }

    /// Matrices without rows have no parts, but their ids still get zeros. So an empty part stands in.
    fn sources(&self) -> impl Iterator<Item = Source<'_>> {
        let (parts, table) = (self.weights.parts(), self.weights.table());
        let matrices = self.weights.descriptor().matrices() as u32;
        let plan = PartPlan { first_matrix: 0, matrices, first_row: 0, rows: 0, tile_bytes: 0 };
        let empty = self.no_weights.as_ref().map(|weights| Source { plan, weights, row_terms: table });
        let parts = parts.iter().zip(&self.row_terms);
        parts.map(|(part, row_terms)| Source { plan: part.plan, weights: &part.buffer, row_terms }).chain(empty)
    }

    /// There are none if `y` is empty.
    fn strips<'a>(&self, y: Operand<'a>, traits: DeviceTraits) -> Result<Vec<Strip<'a>>> {
        let chunk_bytes = (CHUNK * self.output.size()) as u64;
        let chunks = if y.count == 0 { 0 } else { y.column_bytes.div_ceil(chunk_bytes) as u32 };
        let strip = |chunks: Range<u32>| {
            let [start, end] = [chunks.start, chunks.end].map(|chunk| u64::from(chunk) * chunk_bytes);
            let y = y.within_columns(start..end.min(y.column_bytes));
            let most_rows = y.columns_per_binding(&traits)?.min(traits.max_workgroups.saturating_mul(TILE_ROWS as u32));
            Ok(Strip { y, chunks, most_rows, traits })
        };
        let most_chunks = traits.max_workgroups.saturating_mul(self.kernel.step_chunks());
        windows(chunks, most_chunks.min((traits.reach() / chunk_bytes) as u32)).map(strip).collect()
    }

    /// The words of `Rows` in rows.wgsl.
    fn step<'a>(&'a self, source: Source<'a>, strip: &Strip<'a>, window: Window<'a>) -> Step<'a> {
        let Window { output_rows, first, per_matrix, ids } = window;
        let count = output_rows.len() as u32;
        let y = strip.y.bind(output_rows, &strip.traits);
        let pair = self.arena.pair(ids.as_ref(), &y, strip.y.column_bytes);

        let (row_steps, tiles) =
            ((strip.chunks.len() as u32).div_ceil(self.kernel.step_chunks()), count.div_ceil(TILE_ROWS as u32));
        let steps =
            row_steps.div_ceil(ENOUGH_WORKGROUPS.div_ceil(tiles)).next_power_of_two().min(self.kernel.most_steps());
        let uniform = [
            &pair.uniform[..],
            &[ids.as_ref().map_or(0, |ids| ids.start_and_stride(4)[1]), y.start_and_stride(4)[1]],
            &[first, count, per_matrix, ids.is_some().into()],
            &[source.plan.first_row, source.plan.rows, self.weights.descriptor().rows() as u32],
            &[strip.chunks.start, steps, 0],
        ];
        let own = [source.weights, self.weights.table(), source.row_terms].map(wgpu::Buffer::as_entire_buffer_binding);
        Step {
            pipeline: &self.pipeline,
            uniform: uniform.concat(),
            buffers: own.into_iter().chain(pair.bindings).collect(),
            inputs: None,
            workgroups: [row_steps.div_ceil(steps), tiles, 1],
        }
    }
}

fn windows_of(whole: Range<u32>, most: u32) -> impl Iterator<Item = Range<u32>> {
    windows(whole.len() as u32, most).map(move |window| whole.start + window.start..whole.start + window.end)
}
