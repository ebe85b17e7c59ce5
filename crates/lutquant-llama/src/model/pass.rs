//! The dispatches of one forward pass. They are bound once and kept: the tokens and their position are in buffers.

use std::sync::Arc;

use lutquant::Context;
use lutquant::wgpu::{BufferSlice, ComputePass};

use super::Model;
use crate::error::Result;
use crate::gpu::scoped;
use crate::tasks::Pace;
use crate::{attention, sampler};

/// One step of a forward pass.
#[derive(Clone)]
pub struct Stage {
    /// What it does, the same in every layer.
    pub name: &'static str,
    work: Work,
}

#[derive(Clone)]
pub enum Work {
    Library(lutquant::Call),
    Attention(Arc<attention::Call>),
    Sampler(Arc<sampler::Call>),
}

/// Collects the stages of a pass.
pub struct Binder<'a> {
    pub gpu: &'a Context,
    /// Of the tokens that still matter.
    pub residual: BufferSlice<'a>,
    pub count: usize,
    stages: Vec<Stage>,
}

impl Stage {
    /// Whether it is one of lutquant's ops, rather than one of this crate's shaders.
    pub fn is_library(&self) -> bool {
        matches!(self.work, Work::Library(_))
    }

    /// Both kinds share a compute pass.
    pub fn record(&self, pass: &mut ComputePass<'_>) {
        self.record_until(pass, None);
    }

    /// `end` is the position at which the batch ends, if that is known.
    pub(super) fn record_until(&self, pass: &mut ComputePass<'_>, end: Option<usize>) {
        match &self.work {
            Work::Library(call) => call.record(pass),
            Work::Attention(call) => call.record(pass, end),
            Work::Sampler(call) => call.record(pass),
        }
    }

    pub(crate) fn of_sampler(call: sampler::Call) -> Self {
        Self { name: "arg_max", work: Work::Sampler(call.into()) }
    }
}

impl Binder<'_> {
    pub fn push(&mut self, name: &'static str, work: impl Into<Work>) {
        self.stages.push(Stage { name, work: work.into() });
    }
}

impl From<lutquant::Call> for Work {
    fn from(call: lutquant::Call) -> Self {
        Self::Library(call)
    }
}

impl From<attention::Call> for Work {
    fn from(call: attention::Call) -> Self {
        Self::Attention(call.into())
    }
}

impl Model {
    /// The pass over `count` tokens that gives the logits of the last `outputs`, which may be none.
    pub(crate) async fn pass(&mut self, count: usize, outputs: usize) -> Result<Arc<[Stage]>> {
        if let Some(stages) = self.passes.get(&[count, outputs]) {
            return Ok(stages.clone());
        }
        let stages: Arc<[Stage]> = self.bind(count, outputs).await?.into();
        // A conversation meets ever new counts, and seldom meets one again.
        let batch = self.sizes.batch;
        if ![1, batch].contains(&count) {
            self.passes.retain(|[count, _], _| [1, batch].contains(count));
        }
        self.passes.insert([count, outputs], stages.clone());
        Ok(stages)
    }

    async fn bind(&self, count: usize, outputs: usize) -> Result<Vec<Stage>> {
        let (gpu, ends, mut pace) = (&self.resources.gpu, &self.ends, Pace::start());
        let mut pass = Binder { gpu, residual: ends.residual.slice(..), count, stages: Vec::new() };
        pass.push("embedding", ends.embedding.bind(&self.ports.tokens, pass.residual, count)?);
        // A browser answers each scope late, so they are awaited together.
        let mut verdicts = Vec::new();
        for (index, block) in self.blocks.iter().enumerate() {
            // The last block remembers nothing, so only the tokens that give logits matter to it.
            if index + 1 == self.blocks.len() {
                if outputs == 0 {
                    break;
                }
                (pass.residual, pass.count) =
                    (ends.residual.slice(4 * (count - outputs) as u64 * ends.width as u64..), outputs);
            }
            verdicts.push(scoped(gpu, "binding a pass", || block(&mut pass)));
            pace.keep().await;
        }
        for verdict in verdicts {
            verdict.await??;
        }
        if outputs > 0 {
            pass.push("logits", ends.output.bind(pass.residual, self.logits_buffer(outputs), outputs)?);
        }
        Ok(pass.stages)
    }
}
