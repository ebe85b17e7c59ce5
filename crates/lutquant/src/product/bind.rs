//! Turns products and their operands into dispatches.
//!
//! A call's output columns are cut into *windows* that fit every binding and the workspace. For each window the
//! activations are brought into the form that the kernel reads, and then every part of the weights is multiplied.

use std::ops::Range;

use lutquant_shaders::prepare::Form;
use lutquant_shaders::product::Jobs;

use super::prepared::{Prepared, Rung};
use crate::call::{Step, windows};
use crate::device::{DeviceTraits, Pipeline};
use crate::error::Result;
use crate::view::{Bound, Operand};
use crate::weights::PartPlan;
use crate::{Call, Context, FloatType};

/// One of the products that read the same activations.
pub(super) struct Target<'a> {
    pub op: &'a Prepared,
    pub rung: &'a Rung,
    pub y: Operand<'a>,
    pub batches: Batches,
}

/// How columns map to a batch of matrices. operands.wgsl describes the fields.
#[derive(Clone, Copy, Debug)]
pub(super) struct Batches {
    pub columns: u32,
    pub inner_matrices: u32,
    pub outer_repeat: u32,
}

/// What products read.
pub(super) struct Inputs<'a> {
    pub x: Operand<'a>,
    /// For experts: a column of `slots` ids for each token.
    pub ids: Option<Operand<'a>>,
    pub slots: u32,
    pub slots_per_input: u32,
}

/// Where a product kernel finds a window's inputs.
#[derive(Clone)]
struct Located<'a> {
    /// The caller's buffers, or none for the workspace.
    bindings: Option<[wgpu::BufferBinding<'a>; 2]>,
    x_start_and_stride: [u32; 2],
    ids_start_and_stride: [u32; 2],
    routes_start: u32,
}

struct Window<'a> {
    inputs: &'a Inputs<'a>,
    traits: DeviceTraits,
    /// Of the output.
    columns: Range<u32>,
    /// Whether an input shares a buffer with an output. wgpu lets no dispatch bind one buffer both ways.
    is_aliased: bool,
}

/// Every target has the same number of output columns.
pub(super) fn bind(context: &Context, inputs: &Inputs<'_>, targets: &[Target<'_>]) -> Result<Call> {
    let traits = context.traits();
    let read = || [Some(&inputs.x), inputs.ids.as_ref()].into_iter().flatten();
    let mut most = columns_sharing(inputs.x.columns_per_binding(&traits)?, inputs.slots_per_input);
    if let Some(ids) = &inputs.ids {
        most = most.min(columns_sharing(ids.columns_per_binding(&traits)?, inputs.slots));
    }
    for (index, target) in targets.iter().enumerate() {
        read().try_for_each(|input| target.y.ensure_apart_from(input))?;
        for earlier in &targets[..index] {
            target.y.ensure_apart_from_output(&Operand { name: "another y", ..earlier.y })?;
        }
        most = most.min(target.rung.window);
        for part in target.op.weights.parts() {
            most = most.min(target.output_of(&part.plan).columns_per_binding(&traits)?);
        }
    }
    let targets: Vec<_> = targets.iter().filter(|target| !target.op.weights.parts().is_empty()).collect();
    let is_aliased = targets.iter().any(|target| read().any(|input| input.buffer == target.y.buffer));
    let count = targets.first().map_or(0, |target| target.y.count);
    context.call(
        windows(count, most).map(|columns| Window { inputs, traits, columns, is_aliased }.steps(&targets)).collect(),
    )
}

/// The most consecutive columns that are sure to touch no more than `items`, where `sharing` columns share an item.
fn columns_sharing(items: u32, sharing: u32) -> u32 {
    (items - 1).saturating_mul(sharing).saturating_add(1)
}

impl<'a> Target<'a> {
    fn output_of(&self, part: &PartPlan) -> Operand<'a> {
        let bytes_before = |row: u32| u64::from(row / self.op.rows_per_value) * self.op.output.size() as u64;
        self.y.within_columns(bytes_before(part.first_row)..bytes_before(part.first_row + part.rows))
    }
}

impl<'a> Window<'a> {
    fn steps(&self, targets: &[&Target<'a>]) -> Vec<Step<'a>> {
        let mut steps = Vec::new();
        for same_form in targets.chunk_by(|a, b| a.rung.kernel.form() == b.rung.kernel.form()) {
            let located = self.locate(same_form[0], &mut steps);
            for target in same_form {
                steps.extend((0..target.op.weights.parts().len()).map(|part| self.product(target, part, &located)));
            }
        }
        steps
    }

    fn count(&self) -> u32 {
        self.columns.end - self.columns.start
    }

    /// The items that the window touches, where `sharing` output columns share an item.
    fn items(&self, sharing: u32) -> Range<u32> {
        self.columns.start / sharing..self.columns.end.div_ceil(sharing)
    }

    /// Binds the caller's inputs if the kernel can read them as they are. Otherwise adds the steps that bring them
    /// into the workspace.
    fn locate(&self, target: &Target<'a>, steps: &mut Vec<Step<'a>>) -> Located<'a> {
        let Inputs { x, ids, slots, slots_per_input } = self.inputs;
        let (rung, shape) = (target.rung, target.op.weights.descriptor());
        let (form, chunks, length) = (rung.kernel.form(), shape.shader_rows().chunks, shape.row_length() as u32);
        let (x_columns, tokens) = (self.items(*slots_per_input), self.items(*slots));
        let ids = ids.map(|ids| ids.bind(tokens.clone(), &self.traits));
        let ids_start_and_stride = ids.as_ref().map_or([0; 2], |ids| ids.start_and_stride(4));

        let is_vectors = target.op.input == FloatType::F32
            && x.offset.is_multiple_of(16)
            && x.stride_bytes.is_multiple_of(16)
            && length == 32 * chunks;
        if form == Form::Floats && is_vectors && !self.is_aliased && rung.jobs != Jobs::Routed {
            let x = x.bind(x_columns, &self.traits);
            let bindings = Some([x.binding.clone(), ids.map_or(x.binding.clone(), |ids| ids.binding)]);
            return Located {
                bindings,
                x_start_and_stride: x.start_and_stride(16),
                ids_start_and_stride,
                routes_start: 0,
            };
        }

        // Empty columns have nothing to bind, and nothing is read from what stands in.
        let source =
            if length > 0 { x.bind(x_columns.clone(), &self.traits) } else { Bound::whole(target.op.weights.table()) };
        let stand_in = || target.op.weights.table().as_entire_buffer_binding();
        let (column_words, x_count) = (form.column_words(chunks), x_columns.len() as u32);
        let x_copy = Conversion {
            stand_in: (!is_vectors).then(stand_in),
            source,
            number: target.op.input,
            length,
            target_start: 0,
            target_stride: column_words,
            chunks,
        };
        steps.push(x_copy.step(&rung.convert, [form.workgroups(chunks), x_count]));
        let after_x = x_count * column_words;
        if let (Some(pipeline), Some(source)) = (&rung.ids, ids) {
            steps.push(if rung.jobs == Jobs::Routed {
                self.routing(target, pipeline, source, after_x)
            } else {
                let (length, chunks) = (*slots, slots.div_ceil(32));
                let ids_copy = Conversion {
                    stand_in: Some(stand_in()),
                    source,
                    number: FloatType::F32,
                    length,
                    target_start: after_x,
                    target_stride: length,
                    chunks,
                };
                ids_copy.step(pipeline, [Form::Floats.workgroups(chunks), tokens.len() as u32])
            });
        }
        Located {
            bindings: None,
            x_start_and_stride: [0, column_words / 4],
            ids_start_and_stride: [after_x, *slots],
            routes_start: after_x,
        }
    }

    /// The words of `Routing` in route.wgsl.
    fn routing(&self, target: &Target<'a>, pipeline: &'a Pipeline, ids: Bound<'a>, routes_start: u32) -> Step<'a> {
        let (slots, experts) = (self.inputs.slots, target.op.weights.descriptor().matrices() as u32);
        let uniform = [
            &ids.start_and_stride(4)[..],
            &[slots, self.columns.start % slots, self.count(), experts],
            &[target.rung.kernel.job_columns(), self.jobs(target), routes_start],
        ];
        Step { pipeline, uniform: uniform.concat(), buffers: vec![ids.binding], inputs: None, workgroups: [1; 3] }
    }

    /// The words of `Product` in operands.wgsl.
    fn product(&self, target: &Target<'a>, part: usize, located: &Located<'a>) -> Step<'a> {
        let Target { op, rung, batches, .. } = *target;
        let (plan, weights) = (op.weights.parts()[part].plan, &op.weights.parts()[part].buffer);
        let y = target.output_of(&plan).bind(self.columns.clone(), &self.traits);
        let uniform = [
            &[plan.first_matrix, plan.matrices, plan.rows, plan.tiles_per_matrix(), self.columns.start, self.count()][..],
            &located.x_start_and_stride,
            &y.start_and_stride(4),
            &[batches.columns, batches.inner_matrices, batches.outer_repeat],
            &[op.weights.descriptor().matrices() as u32, self.inputs.slots, self.inputs.slots_per_input],
            &located.ids_start_and_stride,
            &[located.routes_start, 1],
        ];
        let own = [weights, op.weights.table(), &op.row_terms[part]].map(wgpu::Buffer::as_entire_buffer_binding);
        Step {
            pipeline: &rung.product,
            uniform: uniform.concat(),
            buffers: own.into_iter().chain([y.binding]).collect(),
            inputs: located.bindings.clone(),
            workgroups: [self.jobs(target), plan.rows.div_ceil(rung.kernel.job_rows()), 1],
        }
    }

    /// For [`Jobs::Routed`], the most that the ids can come to.
    fn jobs(&self, target: &Target<'a>) -> u32 {
        let (job_columns, batch_columns) = (target.rung.kernel.job_columns(), target.batches.columns);
        let job_of = |column: u32| {
            column / batch_columns * batch_columns.div_ceil(job_columns) + column % batch_columns / job_columns
        };
        match target.rung.jobs {
            Jobs::Columns | Jobs::Slots => self.count().div_ceil(job_columns),
            Jobs::Batches => job_of(self.columns.end - 1) - job_of(self.columns.start) + 1,
            Jobs::Routed => {
                self.count().min(self.count() / job_columns + target.op.weights.descriptor().matrices() as u32 + 1)
            }
        }
    }
}

/// `Conversion` in source.wgsl.
struct Conversion<'a> {
    source: Bound<'a>,
    /// What is bound in place of the source's vectors, where it does not consist of them and may be shorter than one.
    stand_in: Option<wgpu::BufferBinding<'a>>,
    number: FloatType,
    length: u32,
    target_start: u32,
    target_stride: u32,
    chunks: u32,
}

impl<'a> Conversion<'a> {
    fn step(self, pipeline: &'a Pipeline, [per_column, columns]: [u32; 2]) -> Step<'a> {
        let [start, stride] = self.source.start_and_stride(self.number.size());
        let (is_half, is_vectors) = (u32::from(self.number == FloatType::F16), u32::from(self.stand_in.is_none()));
        let Self { length, target_start, target_stride, chunks, .. } = self;
        let uniform = vec![start, stride, length, is_half, is_vectors, target_start, target_stride, chunks];
        let buffers = vec![self.source.binding.clone(), self.stand_in.unwrap_or(self.source.binding)];
        Step { pipeline, uniform, buffers, inputs: None, workgroups: [per_column, columns, 1] }
    }
}
