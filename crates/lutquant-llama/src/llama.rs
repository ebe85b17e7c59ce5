//! A model behind calls that block, for programs without an executor.

use std::ops::ControlFlow;
use std::rc::Rc;

use anyhow::{Result, ensure};
use lutquant::{Context, Precision, files};
use pollster::block_on;

use crate::blueprint::Blueprint;
use crate::file::{Header, Store};
use crate::{Error, Model, ModelBuilder, Sampling, Stage};

/// What a [`Llama`] is loaded for. Buffers are sized, and kernels chosen, for this.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The most tokens that will be fed and generated.
    pub context: usize,
    /// The most tokens in one pass. A longer prompt takes several.
    pub batch: usize,
    /// Whether [`Llama::logits`] may be asked for a whole batch of them.
    pub all_logits: bool,
    /// How much the matmuls may round.
    pub precision: Precision,
}

/// A [`Model`] and the tokens that it has been fed, with calls that block. Its errors hold an [`Error`].
pub struct Llama {
    model: Model,
    options: Options,
    tokens: Vec<u32>,
}

impl From<Model> for Llama {
    fn from(model: Model) -> Self {
        let sizes = model.sizes;
        let batch = if sizes.outputs > 1 { sizes.outputs } else { sizes.batch };
        let options =
            Options { context: sizes.context, batch, all_logits: sizes.outputs == batch, precision: sizes.precision };
        Self { model, options, tokens: Vec::new() }
    }
}

impl Llama {
    /// Uploads the weights and compiles every kernel.
    pub fn load(gpu: &Context, file: &files::Model, options: Options) -> Result<Self> {
        let blueprint = Blueprint::read(Header::Mapped(file))?;
        let builder =
            ModelBuilder::new(gpu, Store::Borrowed(file), &blueprint).context(options.context).batch(options.batch);
        let builder = builder.outputs(if options.all_logits { options.batch } else { 1 }).precision(options.precision);
        Ok(Self { model: block_on(builder.load())?, options, tokens: Vec::new() })
    }

    /// Feeds `prompt`, and hands `take` the most likely next token, `count` times or until it breaks off.
    /// Call [`Self::rewind`] before going on after that, since the GPU may have run ahead.
    pub fn generate(
        &mut self,
        prompt: &[u32],
        count: usize,
        mut take: impl FnMut(u32) -> ControlFlow<()>,
    ) -> Result<()> {
        let text = self.followed_by(prompt)?;
        let (tokens, context) = (text.len().saturating_add(count.saturating_sub(1)), self.options.context);
        ensure!(tokens <= context, Error::ContextFull { tokens, context });
        let mut generation = self.model.generate(&text, count, Sampling::default())?;
        self.tokens = text;
        while let Some(token) = block_on(generation.next())? {
            // The last token is not fed.
            self.tokens.extend(Some(token).filter(|_| self.tokens.len() < tokens));
            if take(token).is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Feeds `tokens`.
    pub fn feed(&mut self, tokens: &[u32]) -> Result<()> {
        if !tokens.is_empty() {
            self.tokens = self.followed_by(tokens)?;
            block_on(self.model.catch_up(&self.tokens, 0))?;
        }
        Ok(())
    }

    /// Feeds at most a batch of `tokens`, and returns the logits after each of the last `outputs`.
    /// More than one needs [`Options::all_logits`].
    pub fn logits(&mut self, tokens: &[u32], outputs: usize) -> Result<Vec<f32>> {
        self.check_pass(tokens.len(), outputs)?;
        let text = self.followed_by(tokens)?;
        let logits = block_on(self.model.logits(&text, outputs))?;
        self.tokens = text;
        Ok(logits)
    }

    /// Forgets all but the first `position` tokens. A model with recurrent or windowed layers may have to compute those
    /// again, which the next call does.
    pub fn rewind(&mut self, position: usize) {
        self.tokens.truncate(position);
        self.model.cache.forget_from(position);
    }

    /// What the model was loaded for.
    pub fn options(&self) -> Options {
        self.options
    }

    /// The GPU memory that the weights take.
    pub fn weight_bytes(&self) -> u64 {
        self.model.weight_bytes()
    }

    /// The pass over `count` tokens that gives logits for the last `outputs` of them. With one output it also picks the
    /// most likely token, and makes that the next pass's input.
    pub fn stages(&mut self, count: usize, outputs: usize) -> Result<Rc<[Stage]>> {
        self.check_pass(count, outputs)?;
        let most = self.model.sizes.batch;
        ensure!(count <= most, "a pass takes 1 to {most} tokens in this context and on this device, not {count}");
        let stages = block_on(self.model.pass(count, outputs))?;
        let sampler = (outputs == 1).then(|| block_on(self.model.sampler(Sampling::default()))).transpose()?;
        Ok(stages.iter().cloned().chain(sampler).collect())
    }

    /// Makes the next pass that is recorded by hand take `tokens`, after the first `position` of the cache.
    pub fn set_input(&self, position: usize, tokens: &[u32]) {
        self.model.set_input(position, tokens);
    }

    fn followed_by(&self, tokens: &[u32]) -> Result<Vec<u32>> {
        ensure!(!tokens.is_empty(), Error::EmptyPrompt);
        let text = [&self.tokens, tokens].concat();
        self.model.check(&text)?;
        Ok(text)
    }

    fn check_pass(&self, count: usize, outputs: usize) -> Result<()> {
        ensure!(
            (1..=self.options.batch).contains(&count),
            "a pass takes 1 to {} tokens, not {count}",
            self.options.batch
        );
        ensure!((1..=count).contains(&outputs), "a pass of {count} tokens cannot give {outputs} outputs");
        Ok(())
    }
}
