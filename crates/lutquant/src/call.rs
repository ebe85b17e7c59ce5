use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;

use lutquant_shaders::compose::SharedGroup;

use crate::Context;
use crate::device::{Pipeline, scoped_now};
use crate::error::Result;

/// An op that is bound to its buffers and checked. It is cheap to clone, and can be kept and recorded any number of times.
#[derive(Clone, Debug)]
pub struct Call {
    context: Context,
    dispatches: Arc<[Dispatch]>,
    range: Range<usize>,
}

#[derive(Debug)]
struct Dispatch {
    pipeline: Pipeline,
    group: wgpu::BindGroup,
    /// Group 1, unless that is the workspace.
    inputs: Option<wgpu::BindGroup>,
    workgroups: [u32; 3],
    starts_part: bool,
}

impl Call {
    /// Records the op. This replaces the pass's pipeline and its bind groups 0 and 1.
    pub fn record(&self, pass: &mut wgpu::ComputePass<'_>) {
        let workspace = self.context.0.workspace.groups();
        for dispatch in &self.dispatches[self.range.clone()] {
            pass.set_pipeline(&dispatch.pipeline.raw);
            pass.set_bind_group(0, &dispatch.group, &[]);
            match (dispatch.pipeline.shared_group, &dispatch.inputs, &workspace) {
                (SharedGroup::Inputs, Some(inputs), _) => pass.set_bind_group(1, inputs, &[]),
                (SharedGroup::Inputs, None, Some(workspace)) => pass.set_bind_group(1, &workspace.readable, &[]),
                (SharedGroup::Workspace, _, Some(workspace)) => pass.set_bind_group(1, &workspace.writable, &[]),
                _ => {}
            }
            let [x, y, z] = dispatch.workgroups;
            pass.dispatch_workgroups(x, y, z);
        }
    }

    /// The call in parts, which may go into separate submissions so that none runs into a GPU watchdog. Record them
    /// in order; other work may come between them. See [`ProductBuilder::columns_per_part`](crate::ProductBuilder::columns_per_part).
    pub fn parts(&self) -> Vec<Call> {
        let starts: Vec<usize> = self.range.clone().filter(|&index| self.dispatches[index].starts_part).collect();
        let ends = starts.iter().skip(1).chain([&self.range.end]);
        starts.iter().zip(ends).map(|(&start, &end)| Self { range: start..end, ..self.clone() }).collect()
    }

    /// How many dispatches [`record`](Self::record) makes.
    pub fn dispatch_count(&self) -> usize {
        self.range.len()
    }

    pub(crate) fn context(&self) -> &Context {
        &self.context
    }
}

/// One dispatch of a call that is being bound.
pub(crate) struct Step<'a> {
    pub pipeline: &'a Pipeline,
    /// The words of the uniform at binding 0.
    pub uniform: Vec<u32>,
    /// Group 0 from binding 1 on.
    pub buffers: Vec<wgpu::BufferBinding<'a>>,
    /// For [`SharedGroup::Inputs`]: the caller's inputs, or none for the workspace.
    pub inputs: Option<[wgpu::BufferBinding<'a>; 2]>,
    pub workgroups: [u32; 3],
}

impl Context {
    /// Makes a call of `parts`, none of which may leave anything in the workspace for another.
    #[cfg_attr(target_family = "wasm", allow(clippy::arc_with_non_send_sync, reason = "shared natively"))]
    pub(crate) fn call(&self, parts: Vec<Vec<Step<'_>>>) -> Result<Call> {
        let steps = || parts.iter().flat_map(|part| part.iter().enumerate());
        // The call has its own uniforms, so two bindings of one op can share a submission.
        let longest = steps().map(|(_, step)| step.uniform.len()).max().unwrap_or(0).next_multiple_of(4);
        let slot_words = longest.next_multiple_of(self.traits().uniform_alignment as usize / 4);
        let padded = |step: &Step<'_>| step.uniform.clone().into_iter().chain(std::iter::repeat(0)).take(slot_words);
        let words: Vec<u32> = steps().flat_map(|(_, step)| padded(step)).collect();

        let dispatches: Arc<[Dispatch]> = scoped_now(self.device(), "binding an op", || {
            let usage = wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST;
            let uniforms = self.buffer("lutquant uniforms", 4 * words.len() as u64, usage);
            self.queue().write_buffer(&uniforms, 0, bytemuck::cast_slice(&words));
            let dispatch = |(slot, (index, step)): (u64, (usize, &Step<'_>))| {
                let (offset, size) = (4 * slot * slot_words as u64, NonZeroU64::new(4 * longest as u64));
                let uniform = wgpu::BufferBinding { buffer: &uniforms, offset, size };
                let bind_inputs = |inputs| self.bind_group(&self.shared_group_layout(SharedGroup::Inputs), inputs);
                Dispatch {
                    pipeline: step.pipeline.clone(),
                    group: self.bind_group(&step.pipeline.layout, [uniform].into_iter().chain(step.buffers.clone())),
                    inputs: step.inputs.clone().map(bind_inputs),
                    workgroups: step.workgroups,
                    starts_part: index == 0,
                }
            };
            (0..).zip(steps()).map(dispatch).collect()
        })?;
        Ok(Call { context: self.clone(), range: 0..dispatches.len(), dispatches })
    }
}

/// Cuts `0..count` into ranges of at most `most`.
pub(crate) fn windows(count: u32, most: u32) -> impl Iterator<Item = Range<u32>> {
    (0..count).step_by(most.max(1) as usize).map(move |start| start..count.min(start.saturating_add(most.max(1))))
}
