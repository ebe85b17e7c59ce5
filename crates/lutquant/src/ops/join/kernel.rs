//! The kernel of join/rows.wgsl.

use lutquant_block::layout::TILE_ROWS;
use lutquant_shaders::{Shader, uniform};

use crate::device::DeviceTraits;
use crate::error::Result;
use crate::ops::{KernelKind, Problem};
use crate::synthetic::sample_rows;
use crate::weights::SegmentPlan;
use crate::{Context, Format, Matrix};

uniform! {
    pub(super) struct Segment {
        first_matrix: u32,
        matrices: u32,
        first_row: u32,
        rows: u32,
        tiles: u32,
        padding: u32,
        more_padding: [u32; 2],
    }
}

uniform! {
    pub(super) struct JoinArgs {
        source: Segment,
        destination: Segment,
        matrix: u32,
        tile: u32,
        offset: u32,
        step: u32,
        row_words: u32,
        padding: u32,
    }
}

/// One kernel serves every format and shape.
#[derive(Clone, Copy, Debug)]
pub(crate) struct JoinProblem(pub Format);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct JoinKernel {
    threads: u32,
}

impl From<SegmentPlan> for Segment {
    fn from(plan: SegmentPlan) -> Self {
        let SegmentPlan { first_matrix, matrices, first_row, rows, .. } = plan;
        Self { first_matrix, matrices, first_row, rows, tiles: plan.tiles_per_matrix(), ..Self::default() }
    }
}

impl Problem for JoinProblem {
    type Kernel = JoinKernel;

    fn kind(kernel: &JoinKernel) -> &dyn KernelKind<Self> {
        kernel
    }

    fn kernels(&self, device: &DeviceTraits) -> Vec<JoinKernel> {
        vec![JoinKernel { threads: 1 << device.max_threads.clamp(TILE_ROWS as u32, 256).ilog2() }]
    }

    fn label(&self) -> String {
        "join".into()
    }

    fn samples(formats: &[Format]) -> Vec<Self> {
        formats.iter().take(1).copied().map(Self).collect()
    }

    /// Joined on the GPU, the weights have the bytes that they have when joined on the host.
    async fn is_right(self, context: &Context, _: JoinKernel) -> Result<bool> {
        let (Self(format), shape) = (self, [2, 21, 256]);
        let blocks = sample_rows(format, 2 * shape[0] * shape[1], shape[2]);
        let (gate, up) = blocks.split_at(blocks.len() / 2);
        let (gate, up) = (Matrix::new(format, &shape, gate)?, Matrix::new(format, &shape, up)?);
        let joined = context.gate_and_up(&context.upload(&gate).await?, &context.upload(&up).await?).await?;
        let expected = context.upload(&Matrix::gate_and_up(&gate, &up)?).await?;
        for (found, expected) in joined.segments().iter().zip(expected.segments()) {
            if context.read::<u32>(&found.buffer).await? != context.read::<u32>(&expected.buffer).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[cfg(feature = "test-hooks")]
    fn catalogue(_: usize) -> Vec<Self> {
        Self::samples(Format::ALL)
    }
}

impl KernelKind<JoinProblem> for JoinKernel {
    fn name(&self) -> &'static str {
        "rows"
    }

    fn threads(&self) -> u32 {
        self.threads
    }

    fn workgroup_bytes(&self, _: &JoinProblem) -> u32 {
        0
    }

    fn shaders(&self, _: &JoinProblem) -> Vec<Shader> {
        vec![Shader::new::<JoinArgs>("join/rows").param("THREADS", self.threads).param("TILE_ROWS", TILE_ROWS as u32)]
    }
}
