//! From a file to a [`Model`].

mod ends;
mod joint;
mod loader;
mod upload;

use std::fmt;
use std::ops::ControlFlow;

pub use joint::Joint;
pub use loader::{Loader, Product, Uploaded};
use lutquant::wgpu::{Buffer, WasmNotSend};
use lutquant::{Context, Precision, prepare_all};

pub use self::ends::Ends;
use crate::attention::Mma;
use crate::blueprint::Blueprint;
use crate::error::{Error, Result, ensure_count};
use crate::file::Store;
use crate::gpu::{Batch, Resources, scoped, uniform_buffer};
use crate::model::Cache;
use crate::sampler::Ports;
use crate::{Model, ModelFile};

const DEFAULT_CONTEXT: usize = 4096;
const DEFAULT_BATCH: usize = 512;

/// The options of a [`Model`]. Buffers are sized, and kernels chosen, for these.
#[must_use]
pub struct ModelBuilder<'a> {
    gpu: Context,
    store: Store<'a>,
    blueprint: &'a Blueprint,
    context: usize,
    batch: usize,
    outputs: usize,
    precision: Precision,
    on_progress: Box<dyn OnProgress + 'a>,
}

/// How much of a model's weights has been sent to the GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The bytes so far, as the file counts them.
    pub done: u64,
    /// Kernels may still be compiling when `done` reaches this.
    pub total: u64,
}

pub trait OnProgress: FnMut(Progress) -> ControlFlow<()> + WasmNotSend {}
impl<F: FnMut(Progress) -> ControlFlow<()> + WasmNotSend> OnProgress for F {}

/// What a model is loaded for, and on what.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub context: usize,
    pub batch: usize,
    /// The most tokens of a pass that give logits.
    pub outputs: usize,
    pub precision: Precision,
    pub binding_bytes: u64,
    pub mma: Option<Mma>,
}

impl Model {
    /// Sets up loading `file` onto the device of `gpu`.
    pub fn builder<'a>(gpu: &Context, file: &'a ModelFile) -> ModelBuilder<'a> {
        ModelBuilder::new(gpu, file.store.clone(), &file.blueprint)
    }
}

impl<'a> ModelBuilder<'a> {
    pub(crate) fn new(gpu: &Context, store: Store<'a>, blueprint: &'a Blueprint) -> Self {
        Self {
            gpu: gpu.clone(),
            store,
            blueprint,
            context: DEFAULT_CONTEXT.min(blueprint.context),
            batch: DEFAULT_BATCH,
            outputs: 1,
            precision: Precision::default(),
            on_progress: Box::new(|_| ControlFlow::Continue(())),
        }
    }

    /// The most tokens that the model can look back on. The default is 4096, or all that it was trained for if that is
    /// less.
    pub fn context(self, context: usize) -> Self {
        Self { context, ..self }
    }

    /// The most tokens in one pass, by default 512. A longer prompt takes several. Fewer take less memory, and hold the
    /// GPU for less time. It is lowered where the device's limits call for that.
    pub fn batch(self, batch: usize) -> Self {
        Self { batch, ..self }
    }

    /// The most tokens that [`Model::logits`] gives logits for, up to a batch. The default is 1.
    pub fn outputs(self, outputs: usize) -> Self {
        Self { outputs, ..self }
    }

    /// How much the matmuls may round. The cache is f16 at `Fast`, the default, and f32 at `Exact`.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Calls `on_progress` after every few MiB. If it breaks, loading ends with [`Error::Cancelled`].
    pub fn on_progress(self, on_progress: impl FnMut(Progress) -> ControlFlow<()> + WasmNotSend + 'a) -> Self {
        Self { on_progress: Box::new(on_progress), ..self }
    }

    /// Allocates the cache, and then uploads the weights while the kernels compile. Dropping the future cancels that,
    /// and frees what it had made.
    pub async fn load(self) -> Result<Model> {
        let sizes = self.sizes()?;
        let Self { gpu, store, blueprint, on_progress, .. } = self;
        let resources = Resources::new(&gpu);
        let (cache, memories) = Cache::allocate(&resources, blueprint, sizes).await?;
        let ports = ports(&resources, blueprint, sizes).await?;
        let loader = Loader::new(&resources, store, blueprint, sizes, ports, on_progress);

        let mut blocks = Vec::new();
        for (block, memory) in blueprint.blocks.iter().zip(memories) {
            let loaded = loader.or_give_up(block.load(&loader, memory));
            blocks.push(async { Ok(loaded.await) });
        }
        let ends = loader.or_give_up(Ends::load(&loader, blueprint));
        let (blocks, ends) = futures_util::future::join(prepare_all(blocks), ends).await;
        let (ports, uploaded) = loader.finish()?;
        let blocks = blocks?.into_iter().flatten().collect();
        Model::new(resources, sizes, ports, ends.expect("a failure has been returned"), blocks, cache, uploaded).await
    }

    fn sizes(&self) -> Result<Sizes> {
        let (context, most, limits) = (self.context, self.blueprint.context, self.gpu.device().limits());
        if context > most {
            return Err(Error::ContextBeyondModel { context, most });
        }
        ensure_count("the context", context, most)?;
        ensure_count("the batch", self.batch, usize::MAX)?;
        ensure_count("the number of outputs", self.outputs, self.batch)?;
        let sized = |batch: usize| Sizes {
            context,
            batch,
            outputs: self.outputs.min(batch),
            precision: self.precision,
            // Kernels index a binding with a u32.
            binding_bytes: limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(1 << 31),
            mma: Mma::of(&self.gpu),
        };
        let mut halved =
            std::iter::successors(Some(self.batch.min(context)), |&batch| (batch > 1).then_some(batch / 2)).map(sized);
        let fitting = halved.find(|&sizes| self.blueprint.blocks.iter().all(|block| block.fits(sizes)));
        fitting.ok_or_else(|| Cache::beyond_device(self.blueprint, sized(1)))
    }
}

impl fmt::Debug for ModelBuilder<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("ModelBuilder");
        fields.field("context", &self.context).field("batch", &self.batch).finish_non_exhaustive()
    }
}

async fn ports(resources: &Resources, blueprint: &Blueprint, sizes: Sizes) -> Result<Ports> {
    let batch: Buffer =
        scoped(&resources.gpu, "creating a buffer", || uniform_buffer(&resources.gpu, Batch::default())).await?;
    let words = |count: usize| resources.zeros(4 * count as u64);
    Ok(Ports { batch, tokens: words(sizes.batch).await?, logits: words(blueprint.vocabulary).await? })
}
