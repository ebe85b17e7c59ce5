//! The tensors of a graph under construction.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};

use super::shape::{self, Dims};
use super::{Backend, F32, I32, ffi};

/// Inputs and results together. Repeats do not count.
const MAX_TENSORS: usize = 32768;

/// Collects inputs and ops. Dimensions are given fastest first, and ops run in the order that they were added.
pub struct GraphBuilder<'backend, 'data> {
    pub(super) backend: &'backend Backend,
    pub(super) arena: ffi::Arena,
    pub(super) inputs: Vec<(Tensor, Cow<'data, [u8]>)>,
    pub(super) results: Vec<Tensor>,
    /// Results that are ids, each with the count that they lie below.
    pub(super) picked: Vec<(Tensor, usize)>,
    id: u64,
}

/// An input, or the result of an op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tensor {
    pub(super) raw: ffi::Tensor,
    pub(super) type_id: u32,
    pub(super) dims: Dims,
    builder_id: u64,
}

impl<'backend, 'data> GraphBuilder<'backend, 'data> {
    pub(super) fn new(backend: &'backend Backend) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        // SAFETY: no arguments.
        let bytes_per_tensor = unsafe { (backend.api.ggml_tensor_overhead)() };
        Self {
            backend,
            arena: ffi::Arena::new(backend.api, MAX_TENSORS * bytes_per_tensor),
            inputs: Vec::new(),
            results: Vec::new(),
            picked: Vec::new(),
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
        }
    }

    /// Adds a tensor of any ggml type. Its bytes, borrowed or owned, are uploaded when the graph is built.
    pub fn input(&mut self, type_id: u32, dims: &[usize], bytes: impl Into<Cow<'data, [u8]>>) -> Result<Tensor> {
        let bytes = bytes.into();
        let dims = shape::pad(dims)?;
        let (block_len, block_bytes) = self.block_layout(type_id).with_context(|| format!("no ggml type {type_id}"))?;
        let expected = shape::byte_len(dims, block_len, block_bytes)?;
        ensure!(bytes.len() == expected, "{dims:?} of type {type_id} takes {expected} bytes, not {}", bytes.len());

        let sizes = dims.map(|size| size as i64);
        let new_tensor = self.backend.api.ggml_new_tensor;
        // SAFETY: the type exists, `sizes` has four entries, and `push` has made sure of room in the arena.
        let tensor = self.push(type_id, dims, |arena| unsafe { new_tensor(arena, type_id, 4, sizes.as_ptr()) })?;
        self.inputs.push((tensor, bytes));
        Ok(tensor)
    }

    /// Adds a tensor of floats.
    pub fn input_f32(&mut self, dims: &[usize], values: &[f32]) -> Result<Tensor> {
        self.input(F32, dims, bytemuck::cast_slice(values).to_vec())
    }

    /// Adds a tensor of ids: rows, experts or sequences.
    pub fn input_ids(&mut self, dims: &[usize], ids: &[u32]) -> Result<Tensor> {
        self.input(I32, dims, bytemuck::cast_slice(ids).to_vec())
    }

    /// Adds the f32 result of an op, which `create` makes in the arena.
    pub(super) fn push_result(
        &mut self,
        dims: Dims,
        create: impl FnOnce(&ffi::Ops, *mut ffi::Context) -> ffi::Tensor,
    ) -> Result<Tensor> {
        let ops = self.backend.ops()?;
        let tensor = self.push(F32, dims, |arena| create(ops, arena))?;
        self.results.push(tensor);
        Ok(tensor)
    }

    pub(super) fn push(
        &self,
        type_id: u32,
        dims: Dims,
        create: impl FnOnce(*mut ffi::Context) -> ffi::Tensor,
    ) -> Result<Tensor> {
        ensure!(
            self.inputs.len() + self.results.len() + self.picked.len() + 1 < MAX_TENSORS,
            "a graph holds at most {MAX_TENSORS} tensors"
        );
        Ok(Tensor { raw: create(self.arena.raw), type_id, dims, builder_id: self.id })
    }

    /// Whether this version of ggml has the type.
    pub fn has_type(&self, type_id: u32) -> bool {
        self.block_layout(type_id).is_some()
    }

    /// Elements and bytes per block.
    fn block_layout(&self, type_id: u32) -> Option<(usize, usize)> {
        if type_id >= ffi::TYPE_COUNT {
            return None;
        }
        let api = self.backend.api;
        // SAFETY: the id is within ggml's table of types, where a retired type has empty blocks.
        let (len, bytes) = unsafe { ((api.ggml_blck_size)(type_id), (api.ggml_type_size)(type_id)) };
        (len > 0).then_some((len as usize, bytes))
    }

    /// Another builder's tensor would point into an arena that may be gone.
    pub(super) fn check_own(&self, tensor: Tensor) -> Result<()> {
        ensure!(tensor.builder_id == self.id, "the tensor of {:?} belongs to another graph", tensor.dims);
        Ok(())
    }

    pub(super) fn check_f32(&self, tensors: &[Tensor]) -> Result<()> {
        for &tensor in tensors {
            self.check_own(tensor)?;
            ensure!(tensor.type_id == F32, "the tensor of {:?} has type {}, not f32", tensor.dims, tensor.type_id);
        }
        Ok(())
    }

    pub(super) fn check_weights(&self, weights: Tensor) -> Result<()> {
        self.check_own(weights)?;
        // Q8_1 and Q8_K only hold activations, and 24 to 28 are the integers and f64.
        ensure!(!matches!(weights.type_id, 9 | 15 | 24..=28), "type {} cannot hold weights", weights.type_id);
        Ok(())
    }

    /// ggml aborts, or reads out of bounds, on an id that is not below `count`.
    pub(super) fn check_ids(&self, ids: Tensor, count: usize) -> Result<()> {
        if self.picked.iter().any(|&(picked, below)| picked == ids && below <= count) {
            return Ok(());
        }
        let input = self.inputs.iter().find(|(input, _)| *input == ids && ids.type_id == I32);
        let (_, bytes) = input.context("ids must be an i32 input of this graph, or picked by it")?;
        for id in bytes.chunks_exact(size_of::<i32>()).map(bytemuck::pod_read_unaligned::<i32>) {
            ensure!(usize::try_from(id).is_ok_and(|id| id < count), "id {id} is outside 0..{count}");
        }
        Ok(())
    }
}
