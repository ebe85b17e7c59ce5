//! Which tokens a model's memory holds, and how it gets back to an earlier one.
//!
//! A cache of keys and values is rewound by forgetting its end. A recurrent state and a window's ring are overwritten
//! as they go, so they have a *checkpoint*: a copy from one earlier position. Behind that, they start over.

use lutquant::Context;
use lutquant::wgpu::{Buffer, CommandEncoder};

use crate::blueprint::Blueprint;
use crate::error::{Error, Result};
use crate::gpu::{Resources, scoped};
use crate::load::Sizes;

pub struct Cache {
    /// Each buffer that is overwritten, and its checkpoint.
    overwritten: Vec<[Buffer; 2]>,
    /// Those that the memory is known to start with.
    tokens: Vec<u32>,
    /// How many the GPU has been given. It may be ahead of `tokens`, or partway through a pass.
    fed: usize,
    checkpoint: Option<usize>,
}

impl Cache {
    /// Also gives each block's buffers.
    pub async fn allocate(
        resources: &Resources,
        blueprint: &Blueprint,
        sizes: Sizes,
    ) -> Result<(Self, Vec<Vec<Buffer>>)> {
        let zeros = |bytes: u64| async move {
            match resources.zeros(bytes).await {
                Err(Error::OutOfMemory { .. }) => Err(Self::beyond_device(blueprint, sizes)),
                other => other,
            }
        };
        let (mut overwritten, mut by_block) = (Vec::new(), Vec::new());
        for block in &blueprint.blocks {
            let (memory, mut buffers) = (block.memory(sizes), Vec::new());
            for bytes in memory.bytes {
                let buffer = zeros(bytes).await?;
                if memory.is_overwritten {
                    overwritten.push([buffer.clone(), zeros(bytes).await?]);
                }
                buffers.push(buffer);
            }
            by_block.push(buffers);
        }
        Ok((Self { overwritten, tokens: Vec::new(), fed: 0, checkpoint: None }, by_block))
    }

    pub fn bytes(blueprint: &Blueprint, sizes: Sizes) -> u64 {
        let memories = blueprint.blocks.iter().map(|block| block.memory(sizes));
        memories.map(|memory| memory.bytes.iter().sum::<u64>() * (1 + u64::from(memory.is_overwritten))).sum()
    }

    pub fn beyond_device(blueprint: &Blueprint, sizes: Sizes) -> Error {
        Error::ContextBeyondDevice { context: sizes.context, bytes: Self::bytes(blueprint, sizes) }
    }

    /// How many of `wanted`, from its start, need not be fed again.
    pub fn reusable(&self, wanted: &[u32]) -> usize {
        let common = self.tokens.iter().zip(wanted).take_while(|(held, wanted)| held == wanted).count();
        if self.overwritten.is_empty() || common == self.fed {
            return common;
        }
        self.checkpoint.filter(|&checkpoint| checkpoint <= common).unwrap_or(0)
    }

    /// Goes back to a `position` that [`Self::reusable`] has given.
    pub async fn go_back_to(&mut self, gpu: &Context, position: usize) -> Result<()> {
        let is_there = std::mem::replace(&mut self.fed, position) == position;
        self.forget_from(position);
        match position {
            0 => self.for_each(gpu, |encoder, [live, _]| encoder.clear_buffer(live, 0, None)).await,
            _ if is_there => Ok(()),
            _ => {
                self.for_each(gpu, |encoder, [live, saved]| encoder.copy_buffer_to_buffer(saved, 0, live, 0, None))
                    .await
            }
        }
    }

    pub fn has_checkpoints(&self) -> bool {
        !self.overwritten.is_empty()
    }

    pub async fn save_checkpoint(&mut self, gpu: &Context) -> Result<()> {
        self.checkpoint = Some(self.fed);
        self.for_each(gpu, |encoder, [live, saved]| encoder.copy_buffer_to_buffer(live, 0, saved, 0, None)).await
    }

    pub fn forget_from(&mut self, position: usize) {
        self.tokens.truncate(position);
        self.checkpoint = self.checkpoint.filter(|&checkpoint| checkpoint <= position);
    }

    /// Call this before a pass over `count` tokens is submitted. Returns the position of its first.
    pub fn start_pass(&mut self, count: usize) -> usize {
        self.fed += count;
        self.fed - count
    }

    /// Call this once the tokens of a pass are known, and all of it has been submitted.
    pub fn record(&mut self, tokens: &[u32]) {
        self.tokens.extend(tokens);
    }

    async fn for_each(&self, gpu: &Context, command: fn(&mut CommandEncoder, &[Buffer; 2])) -> Result<()> {
        if self.overwritten.is_empty() {
            return Ok(());
        }
        let submit = || {
            let mut encoder = gpu.device().create_command_encoder(&Default::default());
            self.overwritten.iter().for_each(|buffers| command(&mut encoder, buffers));
            gpu.queue().submit([encoder.finish()]);
        };
        scoped(gpu, "copying the model's state", submit).await
    }
}
