//! From the caller's views to dispatches that can be recorded.

mod operand;
mod plan;
mod staging;
mod view;
mod workspace;

use std::ops::Range;
use std::sync::{Arc, Mutex};

pub(crate) use operand::{Bound, BufferRange, Operand, Storage};
pub(crate) use plan::{Plan, windows};
pub(crate) use staging::{Arena, InPlace, copy_shader};
pub use view::View;
pub(crate) use view::{KeptView, ensure_whole_words};
pub(crate) use workspace::{Area, StagingRoom, Workspace};

use self::workspace::Areas;
use crate::device::{Pipeline, lock};
use crate::{Context, Weights};

/// An op that is bound to its buffers and checked. It is cheap to clone, and can be kept and recorded any number of times.
#[derive(Clone, Debug)]
pub struct Call {
    context: Context,
    dispatches: Arc<[Dispatch]>,
    groups: Arc<Mutex<BindGroups>>,
    range: Range<usize>,
    /// The dispatches hold their buffers, but it is dropping the last handle that frees them promptly.
    _weights: Vec<Weights>,
}

#[derive(Debug)]
struct Dispatch {
    pipeline: Pipeline,
    /// In the order of the kernel's bindings.
    buffers: Vec<BufferRange>,
    workgroups: [u32; 3],
    starts_part: bool,
}

/// One for each dispatch, and the areas of the workspace that they hold.
#[derive(Debug)]
struct BindGroups {
    groups: Vec<wgpu::BindGroup>,
    workspace: Areas,
}

impl Call {
    /// Records the op. This may replace the pass's pipeline and its bind groups 0 and 1.
    pub fn record(&self, pass: &mut wgpu::ComputePass<'_>) {
        let mut bound = lock(&self.groups);
        // A workspace that has been outgrown still serves this call. Moving to the new one lets it be freed.
        if bound.is_outgrown(&self.context) {
            let rebind = || BindGroups::new(&self.context, &self.dispatches);
            if let Ok(groups) = self.context.scoped_now("binding an op", rebind) {
                *bound = groups;
            }
        }
        for index in self.range.clone() {
            let Dispatch { pipeline, workgroups: [x, y, z], .. } = &self.dispatches[index];
            pass.set_pipeline(&pipeline.raw);
            pass.set_bind_group(0, &bound.groups[index], &[]);
            pass.dispatch_workgroups(*x, *y, *z);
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

impl BindGroups {
    /// Call this inside an error scope.
    fn new(context: &Context, dispatches: &[Dispatch]) -> Self {
        let (current, mut workspace) = (context.0.workspace.areas(), Areas::default());
        for range in dispatches.iter().flat_map(|dispatch| &dispatch.buffers) {
            if let Storage::Workspace(area) = range.buffer {
                workspace[area as usize].clone_from(&current[area as usize]);
            }
        }
        let group = |dispatch: &Dispatch| {
            let bindings = dispatch.buffers.iter().map(|&BufferRange { ref buffer, offset, size }| {
                let buffer = match buffer {
                    Storage::Buffer(buffer) => buffer,
                    Storage::Workspace(area) => current[*area as usize].as_ref().expect("an op reserves what it uses"),
                };
                wgpu::BufferBinding { buffer, offset, size }
            });
            context.bind_group(&dispatch.pipeline.layout, bindings)
        };
        Self { groups: dispatches.iter().map(group).collect(), workspace }
    }

    fn is_outgrown(&self, context: &Context) -> bool {
        let mut held = self.workspace.iter().enumerate().filter(|(_, buffer)| buffer.is_some());
        held.any(|(area, buffer)| *buffer != context.0.workspace.areas()[area])
    }
}
