//! Turns matmuls and their operands into dispatches.
//!
//! A call's output columns are cut into *windows* that fit every binding and the workspace. For each window the
//! activations are brought into the layout that the kernel reads, and then every segment of the weights is multiplied.

use std::ops::Range;

use lutquant_shaders::uniform;

use super::activations::{Conversion, Norm, Source};
use super::prepared::{Prepared, ROUTE_WORDS};
use super::problem::Jobs;
use super::{MatmulProblem, slices};
use crate::call::{Bound, BufferRange, Operand, Plan, windows};
use crate::device::DeviceTraits;
use crate::error::Result;
use crate::ops::Compiled;
use crate::weights::SegmentPlan;
use crate::{Call, Context};

uniform! {
    pub(super) struct MatmulArgs {
        first_matrix: u32,
        matrices: u32,
        first_row: u32,
        rows: u32,
        tiles: u32,
        first_column: u32,
        columns: u32,
        x_start: u32,
        x_stride: u32,
        output_start: u32,
        output_stride: u32,
        gates_start: u32,
        gates_stride: u32,
        batch_columns: u32,
        inner_matrices: u32,
        outer_repeat: u32,
        experts: u32,
        slots: u32,
        slots_per_input: u32,
        ids_start: u32,
        ids_stride: u32,
        output_scale: f32,
        inverse_row_length: f32,
        epsilon: f32,
        one: u32,
    }
}

uniform! {
    pub(super) struct RouteArgs {
        ids_start: u32,
        ids_stride: u32,
        slots: u32,
        skipped: u32,
        columns: u32,
        experts: u32,
        block_n: u32,
        jobs: u32,
    }
}

/// One of the matmuls that read the same activations.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub op: &'a Prepared,
    pub bucket: &'a Compiled<MatmulProblem>,
    pub y: Operand<'a>,
    /// With a column for each of y.
    pub gates: Option<Operand<'a>>,
    pub batches: Batches,
}

/// How columns map to a batch of matrices. jobs.wgsl describes the fields.
#[derive(Clone, Copy, Debug)]
pub(super) struct Batches {
    pub columns: u32,
    pub inner_matrices: u32,
    pub outer_repeat: u32,
}

/// Every target has the same number of output columns. For experts, `ids` has a column of slots for each token.
pub(super) fn bind(
    context: &Context,
    x: Operand<'_>,
    ids: Option<Operand<'_>>,
    targets: &[Target<'_>],
) -> Result<Call> {
    for (index, target) in targets.iter().enumerate() {
        [x].iter().chain(&ids).try_for_each(|input| target.y.ensure_apart_from(input))?;
        for earlier in &targets[..index] {
            target.y.ensure_apart_from_output(&Operand { name: "another y", ..earlier.y })?;
        }
        // Gates may be what this target's y holds beforehand, or what an earlier one has just written.
        for (reader, gates) in targets.iter().enumerate().filter_map(|(reader, other)| Some((reader, other.gates?))) {
            if reader < index || !gates.starts_as(&target.y) {
                target.y.ensure_apart_from_output(&gates)?;
            }
        }
    }
    let mut plan = Plan::new(context, targets.iter().map(|target| target.op.weights.clone()).collect());
    for window in windows_of(&plan.device, x, ids, targets)? {
        plan.start_part();
        add_window(&mut plan, &window, x, ids, targets);
    }
    plan.finish()
}

/// Cuts the output columns into windows.
pub(super) fn windows_of(
    device: &DeviceTraits,
    x: Operand<'_>,
    ids: Option<Operand<'_>>,
    targets: &[Target<'_>],
) -> Result<Vec<Range<u32>>> {
    let Prepared { slots, slots_per_input, .. } = *targets[0].op;
    let mut most = columns_sharing(x.columns_per_binding(device)?, slots_per_input);
    if let Some(ids) = &ids {
        most = most.min(columns_sharing(ids.columns_per_binding(device)?, slots));
    }
    for target in targets {
        most = most.min(target.op.window(target.bucket)?.0);
        let outputs = target.op.weights.segments().iter().map(|segment| target.output_of(&segment.plan));
        for operand in outputs.chain(target.gates) {
            most = most.min(operand.columns_per_binding(device)?);
        }
    }
    Ok(windows(0..targets[0].y.count, most).collect())
}

pub(super) fn add_window(
    plan: &mut Plan<'_>,
    window: &Range<u32>,
    x: Operand<'_>,
    ids: Option<Operand<'_>>,
    targets: &[Target<'_>],
) {
    let targets: Vec<_> = targets.iter().filter(|target| !target.op.weights.segments().is_empty()).collect();
    let is_aliased = x.shares_buffer_with(targets.iter().map(|target| &target.y));
    for sharing in targets.chunk_by(|a, b| a.conversion() == b.conversion()) {
        plan.with_scratch(|plan| {
            let x = sharing[0].bind_x(plan, x.columns(&items_in(window, sharing[0].op.slots_per_input)), is_aliased);
            for target in sharing {
                plan.with_scratch(|plan| target.multiply(plan, window, &x, ids));
            }
        });
    }
}

/// The most consecutive columns that are sure to touch no more than `items`, where `sharing` columns share an item.
fn columns_sharing(items: u32, sharing: u32) -> u32 {
    (items - 1).saturating_mul(sharing).saturating_add(1)
}

/// The items that a window touches, where `sharing` columns share an item.
fn items_in(window: &Range<u32>, sharing: u32) -> Range<u32> {
    window.start / sharing..window.end.div_ceil(sharing)
}

impl<'a> Target<'a> {
    /// The pass that the activations take, and the norm that it applies.
    fn conversion(&self) -> (Conversion, Option<&'a Norm>) {
        let conversion = self.bucket.problem.conversion(self.bucket.kernel.kind());
        (conversion, self.op.norm.as_ref().filter(|_| conversion.has_norm))
    }

    /// `x` as the kernel reads it. `is_aliased` says whether an output is in its buffer.
    pub fn bind_x(&self, plan: &mut Plan<'_>, x: Operand<'_>, is_aliased: bool) -> Bound {
        let (Self { op, bucket, .. }, (conversion, norm)) = (self, self.conversion());
        let (number, stand_in) = (op.input, op.weights.table());
        conversion.bind(plan, &bucket.program, &Source { x, number, norm, is_aliased, stand_in })
    }

    /// The window's ids as the kernel reads them: as they are, or as routes.
    fn bind_ids(&self, plan: &mut Plan<'_>, window: &Range<u32>, ids: Operand<'_>) -> Bound {
        let (slots, program, block_n) = (self.op.slots, &self.bucket.program, self.bucket.kernel.kind().block()[1]);
        let ids = ids.columns(&items_in(window, if self.bucket.kernel.kind().sums_slots() { 1 } else { slots }));
        if self.bucket.problem.jobs(self.bucket.kernel.kind()) != Jobs::Routed {
            return plan.stage(program, ids, &self.y).bind_all(&plan.device);
        }
        let columns = window.len() as u32;
        let (ids, routes) = (ids.bind_all(&plan.device), plan.scratch(columns, 4 * ROUTE_WORDS).bind_all(&plan.device));
        let [ids_start, ids_stride] = ids.start_and_stride(4);
        let (skipped, experts, jobs) = (window.start % slots, self.experts(), self.jobs(window));
        let args = RouteArgs { ids_start, ids_stride, slots, skipped, columns, experts, block_n, jobs };
        plan.dispatch(program, args, [ids.range, routes.range.clone()], [1; 3]);
        routes
    }

    pub fn multiply(&self, plan: &mut Plan<'_>, window: &Range<u32>, x: &Bound, ids: Option<Operand<'_>>) {
        let (Self { op, bucket, batches, .. }, kernel) = (*self, self.bucket.kernel.kind());
        // What is absent is never read, and has x standing in for it.
        let ids = ids.map_or(x.clone(), |ids| self.bind_ids(plan, window, ids));
        let gates = self.gates.map(|gates| plan.stage(&bucket.program, gates.columns(window), &self.y));
        let gates = gates.map_or(x.clone(), |gates| gates.bind_all(&plan.device));
        let gains = op.norm.as_ref().map_or(x.range.clone(), |norm| BufferRange::whole(&norm.gains));
        let [gates_start, gates_stride] = gates.start_and_stride(4);
        let ([x_start, x_stride], [ids_start, ids_stride]) = (x.start_and_stride(16), ids.start_and_stride(4));
        for (segment, scale_and_bias) in op.weights.segments().iter().zip(&op.scale_and_bias) {
            let SegmentPlan { first_matrix, matrices, first_row, rows, .. } = segment.plan;
            let y = self.output_of(&segment.plan).bind(window.clone(), &plan.device);
            let [output_start, output_stride] = y.start_and_stride(4);
            let args = MatmulArgs {
                first_matrix,
                matrices,
                first_row,
                rows,
                tiles: segment.plan.tiles_per_matrix(),
                first_column: window.start,
                columns: window.len() as u32,
                x_start,
                x_stride,
                output_start,
                output_stride,
                gates_start,
                gates_stride,
                batch_columns: batches.columns,
                inner_matrices: batches.inner_matrices,
                outer_repeat: batches.outer_repeat,
                experts: self.experts(),
                slots: op.slots,
                slots_per_input: op.slots_per_input,
                ids_start,
                ids_stride,
                output_scale: op.output_scale,
                inverse_row_length: 1.0 / op.weights.descriptor().row_length().max(1) as f32,
                epsilon: op.norm.as_ref().map_or(0.0, |norm| norm.epsilon),
                one: 1,
            };
            let [weights, table, scale_and_bias] =
                [&segment.buffer, op.weights.table(), scale_and_bias].map(BufferRange::whole);
            let [y, x, ids, gates] = [&y, x, &ids, &gates].map(|bound| bound.range.clone());
            let buffers = [weights, table, scale_and_bias, y, x, ids, gates];
            let workgroups = [self.jobs(window), rows.div_ceil(kernel.block()[0]), kernel.slices()];
            if kernel.slices() > 1 {
                slices::dispatch(plan, &bucket.program, args, buffers, workgroups);
            } else {
                let buffers = buffers.into_iter().chain(kernel.binds_gains().then(|| gains.clone()));
                plan.dispatch(&bucket.program, args, buffers, workgroups);
            }
        }
    }

    fn output_of(&self, segment: &SegmentPlan) -> Operand<'a> {
        let epilogue = self.op.epilogue;
        let output = if self.bucket.kernel.kind().sums_slots() { epilogue.output } else { epilogue.kernel_output() };
        let bytes_before = |row: u32| u64::from(row / epilogue.rows_per_value()) * output.number.size() as u64;
        self.y.within_columns(bytes_before(segment.first_row)..bytes_before(segment.first_row + segment.rows))
    }

    pub fn experts(&self) -> u32 {
        self.op.weights.descriptor().matrices() as u32
    }

    /// For [`Jobs::Routed`], the most that any ids can make.
    fn jobs(&self, window: &Range<u32>) -> u32 {
        let (columns, block_n, per_batch) =
            (window.len() as u32, self.bucket.kernel.kind().block()[1], self.batches.columns);
        let job_of = |column: u32| column / per_batch * per_batch.div_ceil(block_n) + column % per_batch / block_n;
        match self.bucket.problem.jobs(self.bucket.kernel.kind()) {
            Jobs::Plain | Jobs::PerSlot | Jobs::PerToken => columns.div_ceil(block_n),
            Jobs::Batched => job_of(window.end - 1) - job_of(window.start) + 1,
            Jobs::Routed => columns.min(columns / block_n + self.experts() + 1),
        }
    }
}
