//! A model on the GPU, and running it.

mod cache;
mod damage;
mod generation;
mod pass;
mod queue;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

pub use cache::Cache;
pub use generation::Generation;
use lutquant::wgpu::Buffer;
pub use pass::{Binder, Stage};

use self::queue::Queue;
use crate::Sampling;
use crate::blocks::Loaded;
use crate::error::{Error, Result, ensure_count};
use crate::gpu::{Batch, Resources};
use crate::load::{Ends, Sizes, Uploaded};
use crate::sampler::Ports;

/// The GPU starts on a prompt while the rest is recorded, and no submission runs long enough for a watchdog.
const PROMPT_STAGES_PER_SUBMISSION: usize = 16;

/// A model on the GPU, with a cache of the tokens that it saw last. [`Model::builder`] loads one.
///
/// Every call takes the whole text so far, and computes only what the cache lacks. So any future may be dropped at any
/// point, and several conversations may take turns. Dropping the model frees its memory once the GPU is done with it.
pub struct Model {
    pub(crate) sizes: Sizes,
    ports: Ports,
    ends: Ends,
    blocks: Vec<Loaded>,
    /// By the number of tokens and of outputs.
    passes: HashMap<[usize; 2], Arc<[Stage]>>,
    pub(crate) cache: Cache,
    uploaded: Vec<Uploaded>,
    /// Last, so that its drop frees all that the others held.
    resources: Resources,
}

impl Model {
    pub(crate) async fn new(
        resources: Resources,
        sizes: Sizes,
        ports: Ports,
        ends: Ends,
        blocks: Vec<Loaded>,
        cache: Cache,
        uploaded: Vec<Uploaded>,
    ) -> Result<Self> {
        let mut model = Self { sizes, ports, ends, blocks, passes: HashMap::new(), cache, uploaded, resources };
        model.pass(1, 1).await?;
        Ok(model)
    }

    /// The most tokens that it can look back on.
    pub fn context(&self) -> usize {
        self.sizes.context
    }

    /// The GPU memory that the weights take.
    pub fn weight_bytes(&self) -> u64 {
        self.uploaded.iter().map(|uploaded| uploaded.weights.gpu_bytes()).sum()
    }

    /// The logits after each of the last `outputs` of `tokens`, which are the whole text so far. More than one needs
    /// [`ModelBuilder::outputs`](crate::ModelBuilder::outputs).
    pub async fn logits(&mut self, tokens: &[u32], outputs: usize) -> Result<Vec<f32>> {
        self.check(tokens)?;
        ensure_count("the number of outputs", outputs, self.sizes.outputs.min(tokens.len()))?;
        self.catch_up(tokens, outputs).await?;
        let bytes = 4 * outputs as u64 * self.ends.vocabulary as u64;
        let logits: Vec<f32> = self.resources.gpu.read(self.logits_buffer(outputs).slice(..bytes)).await?;
        if logits.iter().any(|logit| !logit.is_finite()) {
            self.cache.forget_from(0);
            return Err(self.damage().await);
        }
        Ok(logits)
    }

    /// Waits for the work that is under way, so that all of the model's memory is free when this returns.
    pub async fn unload(self) {
        // A lost device has freed everything already.
        _ = self.resources.gpu.read::<u32>(&self.ports.tokens).await;
    }

    /// Brings the cache to `tokens`, in a last pass that gives the logits of the last `outputs`.
    pub(crate) async fn catch_up(&mut self, tokens: &[u32], outputs: usize) -> Result<()> {
        let (cached, mut queue) = (self.cache.reusable(&tokens[..tokens.len() - outputs]), self.queue());
        let run = async {
            self.cache.go_back_to(&self.resources.gpu, cached).await?;
            self.feed(&mut queue, &tokens[cached..], outputs, None).await?;
            queue.wait(0).await
        };
        run.await.map(drop).inspect_err(|_| self.cache.forget_from(0))
    }

    pub(crate) fn check(&self, tokens: &[u32]) -> Result<()> {
        let (context, vocabulary) = (self.sizes.context, self.ends.vocabulary);
        match tokens.iter().find(|&&token| token as usize >= vocabulary) {
            Some(&token) => Err(Error::UnknownToken { token, vocabulary }),
            None if tokens.is_empty() => Err(Error::EmptyPrompt),
            None if tokens.len() > context => Err(Error::ContextFull { tokens: tokens.len(), context }),
            None => Ok(()),
        }
    }

    pub(crate) async fn sampler(&self, sampling: Sampling) -> Result<Stage> {
        Ok(Stage::of_sampler(self.ends.sampler.bind(&self.resources.gpu, sampling).await?))
    }

    /// Makes the next pass take `tokens`, after the first `position` of the cache.
    pub(crate) fn set_input(&self, position: usize, tokens: &[u32]) {
        let (queue, batch) =
            (self.resources.gpu.queue(), Batch { position: position as u32, count: tokens.len() as u32 });
        queue.write_buffer(&self.ports.batch, 0, bytemuck::bytes_of(&batch));
        queue.write_buffer(&self.ports.tokens, 0, bytemuck::cast_slice(tokens));
    }

    /// Submits `tokens`, which follow those in the cache. The last batch gives `outputs`, and ends with `sampler`.
    async fn feed(&mut self, queue: &mut Queue, tokens: &[u32], outputs: usize, sampler: Option<&Stage>) -> Result<()> {
        let Some(last_index) = tokens.len().checked_sub(1) else { return Ok(()) };
        let (earlier, last) = tokens.split_at(tokens.len() - outputs.max(last_index % self.sizes.batch + 1));
        for batch in earlier.chunks(self.sizes.batch) {
            self.feed_batch(queue, batch, 0, None).await?;
        }
        self.feed_batch(queue, last, outputs, sampler).await
    }

    async fn feed_batch(
        &mut self,
        queue: &mut Queue,
        tokens: &[u32],
        outputs: usize,
        sampler: Option<&Stage>,
    ) -> Result<()> {
        let stages = self.pass(tokens.len(), outputs).await?;
        let stages: Vec<&Stage> = stages.iter().chain(sampler).collect();
        let position = self.cache.start_pass(tokens.len());
        self.set_input(position, tokens);
        for stages in stages.chunks(if tokens.len() == 1 { stages.len() } else { PROMPT_STAGES_PER_SUBMISSION }) {
            queue.wait(1).await?;
            queue.submit(stages.iter().copied(), position + tokens.len());
        }
        self.cache.record(tokens);
        Ok(())
    }

    fn queue(&self) -> Queue {
        Queue::new(&self.resources.gpu, &self.ports.tokens)
    }

    fn logits_buffer(&self, outputs: usize) -> &Buffer {
        if outputs == 1 { &self.ports.logits } else { &self.ends.all_logits }
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Model").field("sizes", &self.sizes).finish_non_exhaustive()
    }
}
