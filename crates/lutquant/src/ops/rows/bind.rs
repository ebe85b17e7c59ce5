//! Cuts the output into windows that fit every binding and one dispatch, for each segment of the weights.

use std::ops::Range;
use std::sync::Arc;

use lutquant_block::decoder::CHUNK;
use lutquant_block::layout::TILE_ROWS;
use lutquant_shaders::uniform;

use super::kernel::{RowsKernel, RowsProblem};
use crate::call::{Arena, Bound, BufferRange, InPlace, Operand, Plan, windows};
use crate::device::DeviceTraits;
use crate::error::Result;
use crate::ops::Compiled;
use crate::weights::SegmentPlan;
use crate::{Call, FloatType, View, Weights};

/// Workgroups take further steps, which pay for staging their table, only once there are this many of them.
const ENOUGH_WORKGROUPS: u32 = 2048;

uniform! {
    pub(super) struct RowsArgs {
        arena: Arena,
        ids_stride: u32,
        output_stride: u32,
        first: u32,
        count: u32,
        per_matrix: u32,
        has_ids: u32,
        segment_first_row: u32,
        segment_rows: u32,
        matrix_rows: u32,
        first_chunk: u32,
        steps: u32,
        zero: u32,
    }
}

#[derive(Debug)]
pub(super) struct Prepared {
    pub weights: Weights,
    /// One for each segment of the weights.
    scale_and_bias: Vec<wgpu::Buffer>,
    compiled: Compiled<RowsProblem>,
    in_place: InPlace,
    /// Stands in for weights that have no segments.
    no_weights: Option<wgpu::Buffer>,
}

/// A segment of the weights.
#[derive(Clone, Copy)]
struct Source<'a> {
    plan: SegmentPlan,
    weights: &'a wgpu::Buffer,
    scale_and_bias: &'a wgpu::Buffer,
}

/// The same run of chunks from each row of the output. That is all of the row, unless it is beyond one binding
/// or one dispatch.
struct Strip<'a> {
    y: Operand<'a>,
    chunks: Range<u32>,
    /// The most rows in a window.
    most_rows: u32,
    device: DeviceTraits,
}

/// What one dispatch writes. rows.wgsl describes `first` and `per_matrix`.
struct Window {
    output_rows: Range<u32>,
    first: u32,
    per_matrix: u32,
    ids: Option<Bound>,
}

impl Prepared {
    pub async fn new(weights: Weights, output: FloatType, kernel: Option<RowsKernel>) -> Result<Arc<Self>> {
        let context = weights.context();
        let compiled = Compiled::new(context, RowsProblem::new(weights.descriptor(), output), kernel).await?;
        let (scale_and_bias, in_place) = (weights.scale_and_bias(None).await?, InPlace::new(context).await?);
        let no_weights =
            if weights.segments().is_empty() { Some(context.create_zeroed_buffer(16).await?) } else { None };
        Ok(Arc::new(Self { weights, scale_and_bias, compiled, in_place, no_weights }))
    }

    /// Checks that `y` holds `count` rows.
    pub fn output_rows<'a>(&self, y: View<'a>, count: u32) -> Result<Operand<'a>> {
        y.output("y", count, self.weights.descriptor().row_length() as u32, self.compiled.problem.output.size())
    }

    /// Fills `y` with the rows from `first_row` on.
    pub fn bind_range(&self, first_row: u32, y: Operand<'_>) -> Result<Call> {
        let (mut plan, matrix_rows) = (self.plan(), self.weights.descriptor().rows() as u32);
        for strip in self.strips(y, plan.device)? {
            for source in self.sources() {
                // A segment is whole matrices or rows of one, so its rows follow each other.
                let SegmentPlan { first_matrix, matrices, rows: per_matrix, .. } = source.plan;
                let segment_start = first_matrix * matrix_rows + source.plan.first_row;
                let wanted =
                    segment_start.max(first_row)..(segment_start + matrices * per_matrix).min(first_row + y.count);
                for rows in windows(wanted, strip.most_rows) {
                    let output_rows = rows.start - first_row..rows.end - first_row;
                    let window = Window { output_rows, first: rows.start - segment_start, per_matrix, ids: None };
                    self.dispatch(&mut plan, source, &strip, window);
                }
            }
        }
        plan.finish()
    }

    /// Fills `y` with the rows that `ids` name, which has a column for each matrix.
    pub fn bind_ids(&self, ids: Operand<'_>, y: Operand<'_>) -> Result<Call> {
        let (mut plan, count) = (self.plan(), (ids.column_bytes / 4) as u32);
        let device = InPlace::limits(plan.device, &ids, &y);
        for strip in self.strips(y, device)? {
            let most_rows = strip.most_rows.min((device.bindable_bytes() / 4) as u32);
            // A window holds all the ids of several matrices, or some of the ids of one.
            let most_matrices =
                if count <= most_rows { ids.columns_per_binding(&device)?.min(most_rows / count) } else { 1 };
            for source in self.sources() {
                let SegmentPlan { first_matrix, matrices, .. } = source.plan;
                for matrices in windows(first_matrix..first_matrix + matrices, most_matrices) {
                    for picks in windows(0..count, most_rows) {
                        let ids = ids.within_columns(4 * u64::from(picks.start)..4 * u64::from(picks.end));
                        let window = Window {
                            output_rows: matrices.start * count + picks.start..(matrices.end - 1) * count + picks.end,
                            first: (matrices.start - first_matrix) * picks.len() as u32,
                            per_matrix: picks.len() as u32,
                            ids: Some(ids.bind(matrices.clone(), &device)),
                        };
                        self.dispatch(&mut plan, source, &strip, window);
                    }
                }
            }
        }
        plan.finish()
    }

    fn plan(&self) -> Plan<'_> {
        Plan::new(self.weights.context(), vec![self.weights.clone()])
    }

    /// Matrices without rows have no segments, but their ids still get zeros. So an empty segment stands in.
    fn sources(&self) -> impl Iterator<Item = Source<'_>> {
        let (segments, table) = (self.weights.segments(), self.weights.table());
        let matrices = self.weights.descriptor().matrices() as u32;
        let plan = SegmentPlan { first_matrix: 0, matrices, first_row: 0, rows: 0, tile_bytes: 0 };
        let empty = self.no_weights.as_ref().map(|weights| Source { plan, weights, scale_and_bias: table });
        let segments = segments.iter().zip(&self.scale_and_bias);
        segments
            .map(|(segment, scale_and_bias)| Source { plan: segment.plan, weights: &segment.buffer, scale_and_bias })
            .chain(empty)
    }

    /// There are none if `y` is empty.
    fn strips<'a>(&self, y: Operand<'a>, device: DeviceTraits) -> Result<Vec<Strip<'a>>> {
        let chunk_bytes = (CHUNK * self.compiled.problem.output.size()) as u64;
        let chunks = if y.count == 0 { 0 } else { y.column_bytes.div_ceil(chunk_bytes) as u32 };
        let strip = |chunks: Range<u32>| {
            let [start, end] = [chunks.start, chunks.end].map(|chunk| u64::from(chunk) * chunk_bytes);
            let y = y.within_columns(start..end.min(y.column_bytes));
            let most_rows = y.columns_per_binding(&device)?.min(device.max_workgroups.saturating_mul(TILE_ROWS as u32));
            Ok(Strip { y, chunks, most_rows, device })
        };
        let most_chunks = device.max_workgroups.saturating_mul(self.compiled.kernel.step_chunks());
        windows(0..chunks, most_chunks.min((device.bindable_bytes() / chunk_bytes) as u32)).map(strip).collect()
    }

    /// Each dispatch is a part of its own.
    fn dispatch(&self, plan: &mut Plan<'_>, source: Source<'_>, strip: &Strip<'_>, window: Window) {
        let (Window { output_rows, first, per_matrix, ids }, Compiled { problem, kernel, program, .. }) =
            (window, &self.compiled);
        let count = output_rows.len() as u32;
        let y = strip.y.bind(output_rows, &strip.device);
        let (ids_stride, output_stride) =
            (ids.as_ref().map(|ids| ids.start_and_stride(4)[1]), y.start_and_stride(4)[1]);
        let (arena, operands) = self.in_place.bind(ids, y, strip.y.column_bytes);

        let (row_steps, tiles) =
            ((strip.chunks.len() as u32).div_ceil(kernel.step_chunks()), count.div_ceil(TILE_ROWS as u32));
        let steps = row_steps.div_ceil(ENOUGH_WORKGROUPS.div_ceil(tiles)).next_power_of_two().min(problem.max_steps());
        let args = RowsArgs {
            arena,
            ids_stride: ids_stride.unwrap_or(0),
            output_stride,
            first,
            count,
            per_matrix,
            has_ids: ids_stride.is_some().into(),
            segment_first_row: source.plan.first_row,
            segment_rows: source.plan.rows,
            matrix_rows: self.weights.descriptor().rows() as u32,
            first_chunk: strip.chunks.start,
            steps,
            zero: 0,
        };
        let own = [source.weights, self.weights.table(), source.scale_and_bias].map(BufferRange::whole);
        plan.start_part();
        plan.dispatch(program, args, own.into_iter().chain(operands), [row_steps.div_ceil(steps), tiles, 1]);
    }
}
