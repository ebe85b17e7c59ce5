use std::fmt;
use std::sync::Arc;

use futures_util::{StreamExt, stream};

use super::queue::Queue;
use super::{Model, Stage};
use crate::Sampling;
use crate::error::Result;
use crate::sampler::DAMAGED;
use crate::tasks::BoxStream;

/// The tokens that follow a prompt, as they come. Drop it to stop.
#[must_use = "nothing is generated until `next` is awaited"]
pub struct Generation<'a> {
    tokens: BoxStream<'a, Result<u32>>,
    fresh_tokens: usize,
}

struct Generator<'a> {
    model: &'a mut Model,
    queue: Queue,
    sampling: Sampling,
    /// Until it has been fed.
    prompt: Option<Prompt>,
    /// Those of one token, and then the sampler.
    stages: Vec<Stage>,
    left: usize,
}

struct Prompt {
    tokens: Vec<u32>,
    /// How many of them the cache holds.
    cached: usize,
    /// How many of them the next prompt is sure to start with.
    stable: usize,
}

impl Model {
    /// Continues `prompt` with `limit` tokens, or fewer if the context fills up first. It does not stop at a token that
    /// ends a text: see `Tokenizer::ends`.
    ///
    /// `prompt` is the whole text so far. As much of its start as the cache holds is not computed again.
    pub fn generate(&mut self, prompt: &[u32], limit: usize, sampling: Sampling) -> Result<Generation<'_>> {
        self.generate_after(prompt, prompt.len(), limit, sampling)
    }

    /// The next prompt is sure to share the first `stable` tokens of this one, so the checkpoint is taken there.
    pub(crate) fn generate_after(
        &mut self,
        prompt: &[u32],
        stable: usize,
        limit: usize,
        sampling: Sampling,
    ) -> Result<Generation<'_>> {
        sampling.check()?;
        self.check(prompt)?;
        let (cached, left) =
            (self.cache.reusable(&prompt[..prompt.len() - 1]), limit.min(self.room_after(prompt.len())));
        let (queue, fresh_tokens) = (self.queue(), prompt.len() - cached);
        let prompt = Some(Prompt { tokens: prompt.into(), cached, stable });
        let generator = Generator { model: self, queue, sampling, prompt, stages: Vec::new(), left };
        Ok(Generation { tokens: Box::pin(stream::try_unfold(generator, Generator::next).fuse()), fresh_tokens })
    }

    /// How many tokens can be generated. The last needs no place in the context.
    pub(crate) fn room_after(&self, prompt_length: usize) -> usize {
        self.sizes.context - prompt_length + 1
    }
}

impl Generation<'_> {
    /// The next token, or `None` after the last and after an error. Dropping this future loses no token, so a frame loop
    /// may poll a new one each frame.
    pub async fn next(&mut self) -> Result<Option<u32>> {
        self.tokens.next().await.transpose()
    }

    /// How many of the prompt's tokens were not in the cache.
    pub fn fresh_tokens(&self) -> usize {
        self.fresh_tokens
    }
}

impl fmt::Debug for Generation<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Generation").field("fresh_tokens", &self.fresh_tokens).finish_non_exhaustive()
    }
}

impl Generator<'_> {
    async fn next(mut self) -> Result<Option<(u32, Self)>> {
        if self.left == 0 {
            return Ok(None);
        }
        match self.next_token().await {
            Ok(token) => Ok(Some((token, self))),
            Err(error) => {
                self.model.cache.forget_from(0);
                Err(error)
            }
        }
    }

    async fn next_token(&mut self) -> Result<u32> {
        if let Some(prompt) = self.prompt.take() {
            self.feed(prompt).await?;
        }
        self.left -= 1;
        // The sampler leaves its token where the next pass reads it, so that pass can be under way already.
        let is_fed = self.left > 0;
        if is_fed {
            self.queue.submit(&self.stages, self.model.cache.start_pass(1) + 1);
        }
        let token = self.queue.wait(is_fed.into()).await?.expect("the pass that picks it has been submitted");
        if token == DAMAGED {
            return Err(self.model.damage().await);
        }
        if is_fed {
            self.model.cache.record(&[token]);
        }
        Ok(token)
    }

    async fn feed(&mut self, Prompt { tokens, cached, stable }: Prompt) -> Result<()> {
        let Self { model, queue, .. } = self;
        let (gpu, sampler) = (model.resources.gpu.clone(), model.sampler(self.sampling).await?);
        let single: Arc<[Stage]> = model.pass(1, 1).await?;
        self.stages = [&single[..], std::slice::from_ref(&sampler)].concat();

        model.cache.go_back_to(&gpu, cached).await?;
        let checkpoint = Some(stable).filter(|&stable| model.cache.has_checkpoints() && stable >= cached);
        let first_end = checkpoint.filter(|&checkpoint| checkpoint < tokens.len()).unwrap_or(cached);
        model.feed(queue, &tokens[cached..first_end], 0, None).await?;
        if checkpoint == Some(first_end) {
            model.cache.save_checkpoint(&gpu).await?;
        }
        model.feed(queue, &tokens[first_end..], 1, Some(&sampler)).await?;
        if checkpoint == Some(tokens.len()) {
            model.cache.save_checkpoint(&gpu).await?;
        }
        Ok(())
    }
}
