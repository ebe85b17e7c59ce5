use std::sync::Mutex;

use async_lock::Semaphore;
use lutquant::wgpu::{Buffer, WasmNotSend};
use lutquant::{Context, Experts, Matmul, ProductBuilder, Weights, reference};

use super::{Joint, OnProgress, Progress, Sizes};
use crate::blueprint::{Blueprint, Matrix, Vector};
use crate::error::{Error, Result};
use crate::file::Store;
use crate::gpu::Resources;
use crate::sampler::Ports;
use crate::tasks::{in_background, lock, only_with};

/// While one upload waits for its file or for the GPU, the others repack. Each holds up to 20 MiB, which wasm memory
/// never gives back.
const UPLOADS_AT_A_TIME: usize = if cfg!(target_family = "wasm") { 3 } else { 4 };

/// What all blocks share while they load, which they do at the same time: so compiling overlaps uploading.
pub struct Loader<'a> {
    pub resources: &'a Resources,
    pub sizes: Sizes,
    pub ports: Ports,
    residual_scale: f32,
    pub(super) store: Store<'a>,
    pub(super) turns: Semaphore,
    pub(super) state: Mutex<State<'a>>,
}

pub(super) struct State<'a> {
    pub progress: Progress,
    pub on_progress: Box<dyn OnProgress + 'a>,
    /// The first one, after which no upload goes on.
    pub failure: Option<Error>,
    pub uploaded: Vec<Uploaded>,
}

/// Weights, and the tensors that they were joined from.
pub struct Uploaded {
    pub weights: Weights,
    pub parts: Vec<Matrix>,
    pub is_alternating: bool,
}

/// What matmuls and experts have in common.
pub trait Product: Sized + WasmNotSend {
    fn builder(gpu: &Context, weights: &Weights, slots: usize) -> ProductBuilder<'static, Self>;
    fn prepare(
        builder: ProductBuilder<'static, Self>,
    ) -> impl Future<Output = Result<Self, lutquant::Error>> + WasmNotSend;
}

impl Product for Matmul {
    fn builder(gpu: &Context, weights: &Weights, _: usize) -> ProductBuilder<'static, Self> {
        gpu.matmul(weights)
    }

    async fn prepare(builder: ProductBuilder<'static, Self>) -> Result<Self, lutquant::Error> {
        builder.prepare().await
    }
}

impl Product for Experts {
    fn builder(gpu: &Context, weights: &Weights, slots: usize) -> ProductBuilder<'static, Self> {
        gpu.experts(weights, slots)
    }

    async fn prepare(builder: ProductBuilder<'static, Self>) -> Result<Self, lutquant::Error> {
        builder.prepare().await
    }
}

impl<'a> Loader<'a> {
    pub(super) fn new(
        resources: &'a Resources,
        store: Store<'a>,
        blueprint: &Blueprint,
        sizes: Sizes,
        ports: Ports,
        on_progress: Box<dyn OnProgress + 'a>,
    ) -> Self {
        let progress = Progress { done: 0, total: blueprint.matrix_bytes };
        let state = Mutex::new(State { progress, on_progress, failure: None, uploaded: Vec::new() });
        let (turns, residual_scale) = (Semaphore::new(UPLOADS_AT_A_TIME), blueprint.scales.residual);
        Self { resources, sizes, ports, residual_scale, store, turns, state }
    }

    pub async fn matmul(
        &self,
        joint: Joint<'_>,
        set_up: impl FnOnce(ProductBuilder<'static>) -> ProductBuilder<'static>,
    ) -> Result<Matmul> {
        self.product(joint, 1, set_up).await
    }

    /// Uploads `joint`, and compiles it with its bias and the options of `set_up`. Only experts have `slots`.
    pub async fn product<Op: Product>(
        &self,
        joint: Joint<'_>,
        slots: usize,
        set_up: impl FnOnce(ProductBuilder<'static, Op>) -> ProductBuilder<'static, Op>,
    ) -> Result<Op> {
        let mut builder = self.builder(&self.upload(joint, 1.0).await?, slots);
        if let Some(bias) = self.bias(joint).await? {
            builder = builder.bias(bias);
        }
        Ok(Op::prepare(set_up(builder)).await?)
    }

    /// Makes `op` add a block's result to the residual.
    pub fn adding<Op>(&self, op: ProductBuilder<'static, Op>) -> ProductBuilder<'static, Op> {
        op.output_scale(self.residual_scale).accumulate(true)
    }

    /// A buffer with `length` numbers for each token of a batch, which all blocks take turns in.
    pub async fn scratch(&self, role: &'static str, length: usize) -> Result<Buffer> {
        self.resources.scratch(role, 4 * self.sizes.batch as u64 * length as u64).await
    }

    pub async fn vector(&self, Vector { name, descriptor }: &Vector) -> Result<Vec<f32>> {
        let rows = self.store.header().info(name).map_or(0, |info| info.row_count());
        let (bytes, scales) = (self.store.rows(name, 0..rows).await?, self.store.scales(name).await?);
        let descriptor = descriptor.clone();
        let decode = move || {
            let matrix =
                lutquant::Matrix::new(descriptor.format(), descriptor.shape(), &bytes)?.with_scales(&scales)?;
            reference::dequantize(&matrix, 0..descriptor.matrices() * descriptor.rows())
        };
        match in_background(decode).await? {
            values if values.iter().all(|value| value.is_finite()) => Ok(values),
            _ => Err(Error::NotFinite { tensor: Some(name.clone()) }),
        }
    }

    /// Empty without a `vector`.
    pub async fn optional_vector(&self, vector: Option<&Vector>) -> Result<Vec<f32>> {
        Ok(only_with(vector.map(|vector| self.vector(vector))).await?.unwrap_or_default())
    }

    pub async fn can_join(&self, first: &Matrix, second: &Matrix) -> Result<bool> {
        Ok(first.format() == second.format()
            && self.store.scales(&first.name).await? == self.store.scales(&second.name).await?)
    }

    /// `matrices` in as few stacks as their order allows.
    pub async fn stacks<'m>(&self, matrices: &'m [Matrix]) -> Result<Vec<Joint<'m>>> {
        let (mut stacks, mut start) = (Vec::new(), 0);
        for end in 1..=matrices.len() {
            if end == matrices.len() || !self.can_join(&matrices[start], &matrices[end]).await? {
                stacks.push(Joint::Stacked(&matrices[std::mem::replace(&mut start, end)..end]));
            }
        }
        Ok(stacks)
    }

    pub(super) fn builder<Op: Product>(&self, weights: &Weights, slots: usize) -> ProductBuilder<'static, Op> {
        Op::builder(&self.resources.gpu, weights, slots)
            .tuned_for(&[1, self.sizes.batch])
            .precision(self.sizes.precision)
    }

    /// In the order of the joint's rows, with zeros for a part that has none.
    pub(super) async fn bias(&self, joint: Joint<'_>) -> Result<Option<Vec<f32>>> {
        let (parts, mut biases) = (joint.parts(), Vec::new());
        if parts.iter().all(|part| part.bias.is_none()) {
            return Ok(None);
        }
        for part in &parts {
            biases.push(self.optional_vector(part.bias.as_ref()).await?);
        }
        let (origins, mut joined) = (joint.origins(), Vec::new());
        for matrix in 0..parts[0].descriptor.matrices() {
            let of_row = |&(part, row): &(usize, usize)| biases[part].get(matrix * parts[part].descriptor.rows() + row);
            joined.extend(origins.iter().map(|origin| of_row(origin).copied().unwrap_or(0.0)));
        }
        Ok(Some(joined))
    }

    /// Keeps the first failure for [`Self::finish`], and stops all other uploads at it.
    pub(super) async fn or_give_up<T>(&self, work: impl Future<Output = Result<T>>) -> Option<T> {
        work.await.map_err(|error| _ = lock(&self.state).failure.get_or_insert(error)).ok()
    }

    pub(super) fn finish(self) -> Result<(Ports, Vec<Uploaded>)> {
        let mut state = lock(&self.state);
        state.failure.take().map_or_else(|| Ok((self.ports.clone(), std::mem::take(&mut state.uploaded))), Err)
    }
}
