//! Submits passes, and keeps the GPU one token ahead of the host.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::thread;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use lutquant::files::Model as File;
use lutquant::{Context, wgpu};
use pollster::block_on;

use crate::kernels::{Batch, Kernels, checked};
use crate::model::Model;
use crate::pass::{Binder, Buffers};
use crate::{Config, Options, Stage};

/// The GPU starts on a prompt while the rest is recorded, and no submission runs long enough for a watchdog.
const PROMPT_STAGES_PER_SUBMISSION: usize = 16;

/// A model on the GPU, and the tokens that it has seen.
pub struct Llama {
    gpu: Context,
    config: Config,
    options: Options,
    model: Model,
    kernels: Kernels,
    buffers: Buffers,
    /// By the number of tokens and of outputs.
    passes: HashMap<[usize; 2], Rc<[Stage]>>,
    position: usize,
}

impl Llama {
    /// Uploads the weights and compiles every kernel.
    pub fn load(gpu: &Context, file: &File, options: Options) -> Result<Self> {
        let (config, context) = (Config::of(file)?, options.context);
        ensure!(context <= config.context, "{context} tokens are beyond the model's context of {}", config.context);
        ensure!(context > 0 && options.batch > 0, "the context and the batch must hold at least one token");
        let (model, kernels) = thread::scope(|scope| {
            let kernels = scope.spawn(|| Kernels::compile(gpu.device(), &config, context));
            (block_on(Model::load(gpu, file, &config, options)), kernels.join())
        });
        let (model, kernels) = (model?, kernels.map_err(|_| anyhow!("the shader compiler panicked"))??);
        let buffers = block_on(Buffers::new(gpu, &config, &model, options))?;
        Ok(Self { gpu: gpu.clone(), config, options, model, kernels, buffers, passes: HashMap::new(), position: 0 })
    }

    /// Feeds `prompt`, and hands `take` the most likely next token, `count` times or until it breaks off.
    /// Call [`Self::rewind`] before going on after that, since the GPU may have run ahead.
    pub fn generate(
        &mut self,
        prompt: &[u32],
        count: usize,
        mut take: impl FnMut(u32) -> ControlFlow<()>,
    ) -> Result<()> {
        ensure!(!prompt.is_empty(), "the prompt is empty");
        self.ensure_room(prompt.len().saturating_add(count.saturating_sub(1)))?;
        self.feed(prompt)?;
        let next_token = self.stages(1, 1)?;
        let landings = [(); 2].map(|()| self.landing());
        let mut in_flight = self.submit(&[], Some(&landings[0]))?;
        for index in 0..count {
            let arriving = in_flight.clone();
            if index + 1 < count {
                in_flight = self.submit(&next_token, Some(&landings[(index + 1) % 2]))?;
                self.position += 1;
            }
            if take(self.receive(&landings[index % 2], arriving)?).is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Feeds `tokens`, without waiting.
    pub fn feed(&mut self, tokens: &[u32]) -> Result<()> {
        tokens.chunks(self.options.batch).try_for_each(|batch| self.run(batch, 1))
    }

    /// Feeds at most a batch of `tokens`, and returns the logits after each of the last `outputs`.
    /// More than one needs [`Options::all_logits`].
    pub fn logits(&mut self, tokens: &[u32], outputs: usize) -> Result<Vec<f32>> {
        self.run(tokens, outputs)?;
        Ok(block_on(self.gpu.read(self.buffers.logits.slice(..4 * (outputs * self.config.vocabulary) as u64)))?)
    }

    /// Forgets all but the first `position` tokens.
    pub fn rewind(&mut self, position: usize) {
        self.position = self.position.min(position);
    }

    /// What the model was loaded for.
    pub fn options(&self) -> Options {
        self.options
    }

    /// The GPU memory that the weights take.
    pub fn weight_bytes(&self) -> u64 {
        self.model.weight_bytes
    }

    /// The pass over `count` tokens that gives logits for the last `outputs` of them.
    pub fn stages(&mut self, count: usize, outputs: usize) -> Result<Rc<[Stage]>> {
        let Self { gpu, config, kernels, buffers, model, passes, options, .. } = self;
        ensure!((1..=options.batch).contains(&count), "a pass takes 1 to {} tokens, not {count}", options.batch);
        ensure!((1..=count).contains(&outputs), "a pass of {count} tokens cannot give {outputs} outputs");
        if let Some(stages) = passes.get(&[count, outputs]) {
            return Ok(stages.clone());
        }
        let binder = Binder { gpu, config, kernels, buffers, stages: Vec::new() };
        let stages = checked(gpu.device(), "binding a pass", || binder.bind(model, count, outputs))??;
        Ok(passes.entry([count, outputs]).or_insert(stages.into()).clone())
    }

    /// Makes the next pass that is recorded by hand take `tokens`, after the first `position` of the cache.
    pub fn set_input(&self, position: usize, tokens: &[u32]) {
        let queue = self.gpu.queue();
        queue.write_buffer(
            &self.buffers.batch,
            0,
            bytemuck::bytes_of(&Batch { position: position as u32, count: tokens.len() as u32 }),
        );
        queue.write_buffer(&self.buffers.tokens, 0, bytemuck::cast_slice(tokens));
    }

    fn run(&mut self, tokens: &[u32], outputs: usize) -> Result<()> {
        self.ensure_room(tokens.len())?;
        let vocabulary = self.config.vocabulary;
        if let Some(token) = tokens.iter().find(|&&token| token as usize >= vocabulary) {
            bail!("token {token} is beyond the model's {vocabulary} embeddings");
        }
        let stages = self.stages(tokens.len(), outputs)?;
        self.set_input(self.position, tokens);
        self.position += tokens.len();
        stages.chunks(PROMPT_STAGES_PER_SUBMISSION).try_for_each(|stages| self.submit(stages, None).map(drop))
    }

    fn ensure_room(&self, count: usize) -> Result<()> {
        let (total, context) = (self.position.saturating_add(count), self.options.context);
        ensure!(total <= context, "{total} tokens are beyond the context of {context}");
        Ok(())
    }

    /// Submits `stages`, and then sends the token that was picked last to `landing`.
    fn submit(&self, stages: &[Stage], landing: Option<&wgpu::Buffer>) -> Result<wgpu::SubmissionIndex> {
        let submission = checked(self.gpu.device(), "running the model", || {
            let mut encoder = self.gpu.device().create_command_encoder(&Default::default());
            let mut pass = encoder.begin_compute_pass(&Default::default());
            stages.iter().for_each(|stage| stage.record(&mut pass));
            drop(pass);
            if let Some(landing) = landing {
                encoder.copy_buffer_to_buffer(&self.buffers.tokens, 0, landing, 0, 4);
                encoder.map_buffer_on_submit(landing, wgpu::MapMode::Read, .., drop);
            }
            self.gpu.queue().submit([encoder.finish()])
        });
        submission?.context("the GPU device was lost")
    }

    /// Unlike `Context::read`, this waits for no later submission.
    fn receive(&self, landing: &wgpu::Buffer, submission: wgpu::SubmissionIndex) -> Result<u32> {
        self.gpu.device().poll(wgpu::PollType::Wait { submission_index: Some(submission), timeout: None })?;
        let token = bytemuck::pod_read_unaligned(&landing.get_mapped_range(..).context("the GPU device was lost")?);
        landing.unmap();
        Ok(token)
    }

    fn landing(&self) -> wgpu::Buffer {
        let usage = wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST;
        self.gpu.device().create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: 4,
            usage,
            mapped_at_creation: false,
        })
    }
}
