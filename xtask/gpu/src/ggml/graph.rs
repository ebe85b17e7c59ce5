//! A graph whose tensors are on the device, ready to run.

use anyhow::{Result, bail, ensure};

use super::{Backend, GraphBuilder, Tensor, ffi};

/// Inputs and repeated ops together; far more than a benchmark needs.
const MAX_NODES: usize = 1 << 20;

/// A built graph. Dropping it frees its tensors.
pub struct Graph<'backend> {
    backend: &'backend Backend,
    raw: *mut ffi::Graph,
    buffer: *mut ffi::Buffer,
    outputs: Vec<Tensor>,
    has_run: bool,
    _arenas: [ffi::Arena; 2],
}

impl Graph<'_> {
    /// Computes every op, and waits for the device to finish.
    pub fn run(&mut self) -> Result<()> {
        // SAFETY: the graph's tensors are allocated on this back end, which supports all of its ops.
        let status = unsafe { (self.backend.api.ggml_backend_graph_compute)(self.backend.raw, self.raw) };
        ensure!(status == ffi::STATUS_SUCCESS, "ggml failed to compute the graph, with status {status}");
        self.has_run = true;
        Ok(())
    }

    /// Downloads one of the outputs that the graph was built with.
    pub fn read_f32(&self, output: Tensor) -> Result<Vec<f32>> {
        ensure!(self.outputs.contains(&output), "the tensor of {:?} is not an output of this graph", output.dims);
        ensure!(self.has_run, "the graph has not run yet");
        let mut values = vec![0.0; output.dims.iter().product()];
        let bytes = size_of_val(values.as_slice());
        // SAFETY: an output is an allocated f32 tensor, of just as many bytes as `values`.
        unsafe { (self.backend.api.ggml_backend_tensor_get)(output.raw, values.as_mut_ptr().cast(), 0, bytes) };
        Ok(values)
    }
}

impl Drop for Graph<'_> {
    fn drop(&mut self) {
        // SAFETY: the buffer is ours, and idle because `run` waits.
        unsafe { (self.backend.api.ggml_backend_buffer_free)(self.buffer) }
    }
}

impl<'backend> GraphBuilder<'backend, '_> {
    /// Allocates every tensor and uploads the inputs. Only `outputs` can be read: ggml may fuse other results away.
    pub fn build(self, outputs: &[Tensor]) -> Result<Graph<'backend>> {
        self.build_repeated(outputs, 1)
    }

    /// Builds a graph in which one run goes through all the ops `repeats` times.
    ///
    /// Every repeat of an op writes the same tensor, so a back end must finish one before it starts the next.
    pub fn build_repeated(self, outputs: &[Tensor], repeats: usize) -> Result<Graph<'backend>> {
        let ops = self.results.len().saturating_mul(repeats);
        let nodes = ops.saturating_add(self.inputs.len() + self.picked.len());
        ensure!(repeats == 1 || self.picked.is_empty(), "a graph that picks ids cannot be repeated");
        ensure!(ops > 0 && nodes <= MAX_NODES, "a graph runs from 1 to about {MAX_NODES} ops, not {ops}");
        self.check_f32(outputs)?;
        self.check_support()?;

        let api = self.backend.api;
        // SAFETY: plain arithmetic.
        let graph_arena = ffi::Arena::new(api, unsafe { (api.ggml_graph_overhead_custom)(nodes, false) });
        // SAFETY: the new arena fits a graph of `nodes` nodes, no more are added, and all the tensors are ours.
        let raw = unsafe {
            let graph = (api.ggml_new_graph_custom)(graph_arena.raw, nodes, false);
            for output in outputs {
                (api.ggml_set_output)(output.raw);
            }
            for result in &self.results {
                (api.ggml_build_forward_expand)(graph, result.raw);
            }
            for result in (1..repeats).flat_map(|_| &self.results) {
                (api.ggml_graph_add_node)(graph, result.raw);
            }
            graph
        };

        // SAFETY: the arena holds only tensors that have no data yet.
        let buffer = unsafe { (api.ggml_backend_alloc_ctx_tensors)(self.arena.raw, self.backend.raw) };
        ensure!(!buffer.is_null(), "the graph does not fit the memory of {}", self.backend.description());
        for (input, bytes) in &self.inputs {
            // SAFETY: the tensor is allocated, and `input` checked that it is as long as `bytes`.
            unsafe { (api.ggml_backend_tensor_set)(input.raw, bytes.as_ptr().cast(), 0, bytes.len()) };
        }
        Ok(Graph {
            backend: self.backend,
            raw,
            buffer,
            outputs: outputs.to_vec(),
            has_run: false,
            _arenas: [self.arena, graph_arena],
        })
    }

    /// Fails unless the back end has every op so far, for its types and sizes.
    pub fn check_support(&self) -> Result<()> {
        let api = self.backend.api;
        for result in &self.results {
            // SAFETY: the back end and the tensor are alive.
            if !unsafe { (api.ggml_backend_supports_op)(self.backend.raw, result.raw) } {
                // SAFETY: the name of an op is a string literal.
                let op = unsafe { ffi::text((api.ggml_op_desc)(result.raw)) };
                bail!("on {}, ggml does not support this {op} giving {:?}", self.backend.description(), result.dims);
            }
        }
        Ok(())
    }
}
