//! The dispatches of copy.wgsl.

use std::ops::Range;

use lutquant_shaders::ssm::COPY_THREADS;

use crate::call::{Step, windows};
use crate::device::{DeviceTraits, Pipeline};
use crate::error::Result;
use crate::view::{Bound, Operand};

/// Enough to fill any GPU. Threads loop over longer columns.
const MAX_WORKGROUPS: u32 = 1024;

#[derive(Clone, Copy)]
enum Order {
    Straight,
    Gather,
    Scatter,
}

/// Every operand must fit one binding, except the slots that ids choose from. Source and destination are in different
/// buffers, and so are the ids and the destination.
pub(super) struct Copier<'a> {
    pub pipeline: &'a Pipeline,
    pub traits: DeviceTraits,
}

impl<'a> Copier<'a> {
    pub fn copy(&self, source: &Operand<'a>, destination: &Operand<'a>) -> Step<'a> {
        let bound = self.whole(source);
        self.step(Order::Straight, source, [0; 3], [bound.clone(), bound, self.whole(destination)])
    }

    /// Column `q` of `destination` becomes slot `ids[q]`, or zeros.
    pub fn gather(&self, slots: &Operand<'a>, ids: &Operand<'a>, destination: &Operand<'a>) -> Result<Vec<Step<'a>>> {
        let step = |reached: Range<u32>, source| {
            let reach = [slots.count, reached.start, reached.len() as u32];
            self.step(Order::Gather, destination, reach, [self.whole(ids), source, self.whole(destination)])
        };
        if slots.count == 0 {
            return Ok(vec![step(0..0, self.whole(ids))]);
        }
        let reached = windows(slots.count, slots.columns_per_binding(&self.traits)?);
        Ok(reached.map(|reached| step(reached.clone(), slots.bind(reached, &self.traits))).collect())
    }

    /// Slot `ids[q]`, if there is one, becomes column `q` of `source`.
    pub fn scatter(&self, source: &Operand<'a>, ids: &Operand<'a>, slots: &Operand<'a>) -> Result<Vec<Step<'a>>> {
        let step = |reached: Range<u32>| {
            let reach = [slots.count, reached.start, reached.len() as u32];
            let bound = [self.whole(ids), self.whole(source), slots.bind(reached, &self.traits)];
            self.step(Order::Scatter, source, reach, bound)
        };
        Ok(windows(slots.count, slots.columns_per_binding(&self.traits)?).map(step).collect())
    }

    fn whole(&self, operand: &Operand<'a>) -> Bound<'a> {
        operand.bind(0..operand.count, &self.traits)
    }

    /// The words of `Copy` in copy.wgsl. `moved` has the shape of what is copied.
    fn step(&self, order: Order, moved: &Operand<'a>, reach: [u32; 3], bound: [Bound<'a>; 3]) -> Step<'a> {
        let length = (moved.column_bytes / 4) as u32;
        let places = bound.each_ref().map(|bound| bound.start_and_stride(4));
        let per_column = length.div_ceil(COPY_THREADS).min(MAX_WORKGROUPS).min(self.traits.max_workgroups);
        Step {
            pipeline: self.pipeline,
            uniform: [&[order as u32, length][..], &reach, &[0], places.as_flattened()].concat(),
            buffers: bound.map(|bound| bound.binding).into(),
            inputs: None,
            workgroups: [per_column, moved.count, 1],
        }
    }
}
