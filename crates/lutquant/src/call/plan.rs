use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use lutquant_shaders::uniform::Uniform;

use super::{BindGroups, BufferRange, Call, Dispatch, Storage};
use crate::device::{DeviceTraits, Program};
use crate::error::Result;
use crate::{Context, Weights};

/// The dispatches of a call that is being bound.
pub(crate) struct Plan<'a> {
    context: &'a Context,
    pub device: DeviceTraits,
    /// Each with the bytes of its `args`, which are not yet among its buffers.
    dispatches: Vec<(Dispatch, Vec<u8>)>,
    starts_part: bool,
    weights: Vec<Weights>,
    /// The bytes of the workspace that have been handed out.
    pub(super) workspace_used: u64,
}

impl<'a> Plan<'a> {
    /// `weights` are all that its dispatches will read.
    pub fn new(context: &'a Context, weights: Vec<Weights>) -> Self {
        Self {
            context,
            device: context.traits(),
            dispatches: Vec::new(),
            starts_part: true,
            weights,
            workspace_used: 0,
        }
    }

    /// Other calls may run between two parts, so a part leaves nothing in the workspace for the next.
    pub fn start_part(&mut self) {
        self.starts_part = true;
        self.workspace_used = 0;
    }

    /// Adds a dispatch of the kernel in `program` that takes `Args`. `buffers` are its bindings from 1 on.
    pub fn dispatch<Args: Uniform>(
        &mut self,
        program: &Program,
        args: Args,
        buffers: impl IntoIterator<Item = BufferRange>,
        workgroups: [u32; 3],
    ) {
        let (pipeline, buffers) = (program.pipeline::<Args>().clone(), buffers.into_iter().collect());
        let dispatch = Dispatch { pipeline, buffers, workgroups, starts_part: std::mem::take(&mut self.starts_part) };
        self.dispatches.push((dispatch, bytemuck::bytes_of(&args).into()));
    }

    pub fn finish(self) -> Result<Call> {
        let Self { context, device, dispatches, weights, .. } = self;
        // Each call has its own uniform buffer, so two calls of one op can share a submission.
        let size = dispatches.iter().map(|(_, args)| args.len()).max().unwrap_or(0).next_multiple_of(16);
        let stride = size.next_multiple_of(device.uniform_alignment as usize);
        context.ensure_buffer_size((dispatches.len() * stride) as u64)?;
        let mut bytes = vec![0; dispatches.len() * stride];
        for (index, (_, args)) in dispatches.iter().enumerate() {
            bytes[index * stride..][..args.len()].copy_from_slice(args);
        }
        context.scoped_now("binding an op", || {
            let usage = wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST;
            let uniforms = context.buffer("lutquant uniforms", bytes.len() as u64, usage);
            context.queue().write_buffer(&uniforms, 0, &bytes);
            let with_args = |(index, (mut dispatch, _)): (usize, (Dispatch, _))| {
                let (offset, size) = ((index * stride) as u64, NonZeroU64::new(size as u64));
                dispatch.buffers.insert(0, BufferRange { buffer: Storage::Buffer(uniforms.clone()), offset, size });
                dispatch
            };
            let dispatches: Arc<[Dispatch]> = dispatches.into_iter().enumerate().map(with_args).collect();
            let groups = Arc::new(Mutex::new(BindGroups::new(context, &dispatches)));
            Call { context: context.clone(), range: 0..dispatches.len(), dispatches, groups, _weights: weights }
        })
    }
}

/// Cuts `whole` into ranges of at most `most`.
pub(crate) fn windows(whole: Range<u32>, most: u32) -> impl Iterator<Item = Range<u32>> {
    let (end, most) = (whole.end, most.max(1));
    whole.step_by(most as usize).map(move |start| start..end.min(start.saturating_add(most)))
}
