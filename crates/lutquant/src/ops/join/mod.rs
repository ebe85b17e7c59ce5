//! Joins tensors that are on the GPU already, for apps that stream them there one by one.

mod kernel;

pub(crate) use kernel::JoinProblem;
use lutquant_block::layout::TILE_ROWS;

use self::kernel::JoinArgs;
use crate::call::{BufferRange, Plan, windows};
use crate::device::Program;
use crate::error::Result;
use crate::ops::Compiled;
use crate::weights::{Joint, Segment};
use crate::{Context, Weights};

const TILE: u32 = TILE_ROWS as u32;

impl Context {
    /// As [`Matrix::stack`](crate::Matrix::stack), for weights that have been uploaded, perhaps
    /// [in pieces](Self::begin_upload) and in any order. They are copied on the GPU, so drop or
    /// [destroy](Weights::destroy) them afterwards.
    pub async fn stack(&self, pieces: &[Weights]) -> Result<Weights> {
        self.join(Joint::stack(pieces.iter().map(Weights::descriptor).cloned().collect())?, pieces).await
    }

    /// As [`Matrix::gate_and_up`](crate::Matrix::gate_and_up), in the way of [`stack`](Self::stack).
    pub async fn gate_and_up(&self, gate: &Weights, up: &Weights) -> Result<Weights> {
        self.join(Joint::gate_and_up(gate.descriptor(), up.descriptor())?, &[gate.clone(), up.clone()]).await
    }

    async fn join(&self, joint: Joint, pieces: &[Weights]) -> Result<Weights> {
        pieces.iter().try_for_each(|piece| self.ensure_owns("a joined matrix", piece.context()))?;
        let compiled = Compiled::new(self, JoinProblem(joint.descriptor.format()), None).await?;
        let joined = Weights::new(self.allocate(&joint.descriptor).await?);
        let mut plan = Plan::new(self, Vec::new());
        for (piece, placement) in pieces.iter().zip(joint.placements()) {
            for (source, destination) in
                piece.segments().iter().flat_map(|from| joined.segments().iter().map(move |to| (from, to)))
            {
                add_copy(&mut plan, &compiled.program, source, destination, placement);
            }
        }
        self.submit(&plan.finish()?).await?;
        // Then dropping the pieces frees them at once.
        self.submitted_work().end().await?;
        Ok(joined)
    }
}

/// Copies what the two segments have in common. Row `r` of the source's matrices becomes row `offset + step * r`.
fn add_copy(plan: &mut Plan<'_>, program: &Program, source: &Segment, destination: &Segment, [offset, step]: [u32; 2]) {
    let (from, to) = (source.plan, destination.plan);
    let first_row = (offset + step * from.first_row).max(to.first_row);
    let end_row = (offset + step * (from.first_row + from.rows)).min(to.first_row + to.rows);
    if first_row >= end_row {
        return;
    }
    let tiles = (first_row - to.first_row) / TILE..(end_row - to.first_row).div_ceil(TILE);
    let end_matrix = (from.first_matrix + from.matrices).min(to.first_matrix + to.matrices);
    for matrices in windows(from.first_matrix.max(to.first_matrix)..end_matrix, plan.device.max_workgroups) {
        let args = JoinArgs {
            source: from.into(),
            destination: to.into(),
            matrix: matrices.start,
            tile: tiles.start,
            offset,
            step,
            row_words: (to.tile_bytes / u64::from(4 * TILE)) as u32,
            padding: 0,
        };
        let buffers = [&source.buffer, &destination.buffer].map(BufferRange::whole);
        plan.dispatch(program, args, buffers, [tiles.len() as u32, matrices.len() as u32, 1]);
    }
}
