//! The ops of a graph. Each first checks what ggml would assert: owner, type, shape and ids.

use anyhow::Result;

use super::{F32, GraphBuilder, Tensor, shape};

/// The operands of a selective scan with state size N, head size P, H heads, G groups, T tokens and Q sequences.
#[derive(Clone, Copy, Debug)]
pub struct ScanInputs<T = Tensor> {
    /// `[N, P, H, any]`
    pub states: T,
    /// `[P, H, T, Q]`
    pub x: T,
    /// `[H, T, Q]`
    pub dt: T,
    /// `[1, H]` or `[N, H]`
    pub a: T,
    /// `[N, G, T, Q]`
    pub b: T,
    /// `[N, G, T, Q]`
    pub c: T,
    /// `[Q]`: the state that each sequence starts from.
    pub ids: T,
}

impl GraphBuilder<'_, '_> {
    /// `weights [K, M]` times `x [K, N]` gives `[M, N]`. Further dimensions are batches.
    pub fn mul_mat(&mut self, weights: Tensor, x: Tensor) -> Result<Tensor> {
        self.check_weights(weights)?;
        self.check_f32(&[x])?;
        let dims = shape::mul_mat(weights.dims, x.dims)?;
        // SAFETY: the operands were checked above.
        let y = self.push(F32, dims, |arena| unsafe { (self.backend.api.ggml_mul_mat)(arena, weights.raw, x.raw) })?;
        self.results.push(y);
        Ok(y)
    }

    /// `experts [K, M, E]` chosen by `ids [U, T]`, times `x [K, 1 or U, T]`, gives `[M, U, T]`.
    pub fn mul_mat_id(&mut self, experts: Tensor, x: Tensor, ids: Tensor) -> Result<Tensor> {
        self.check_weights(experts)?;
        self.check_f32(&[x])?;
        let dims = shape::mul_mat_id(experts.dims, x.dims, ids.dims)?;
        self.check_ids(ids, experts.dims[2])?;
        // SAFETY: the operands were checked above.
        self.push_result(dims, |api, arena| unsafe { (api.ggml_mul_mat_id)(arena, experts.raw, x.raw, ids.raw) })
    }

    /// Decodes the rows `ids [R]` of `weights [K, M]` into `[K, R]`. Further dimensions are batches.
    pub fn get_rows(&mut self, weights: Tensor, ids: Tensor) -> Result<Tensor> {
        self.check_weights(weights)?;
        let dims = shape::get_rows(weights.dims, ids.dims)?;
        self.check_ids(ids, weights.dims[1])?;
        // SAFETY: the operands were checked above.
        self.push_result(dims, |api, arena| unsafe { (api.ggml_get_rows)(arena, weights.raw, ids.raw) })
    }

    /// `a + b`, with `b` repeated to the shape of `a`.
    pub fn add(&mut self, a: Tensor, b: Tensor) -> Result<Tensor> {
        self.check_f32(&[a, b])?;
        let dims = shape::broadcast(a.dims, b.dims)?;
        // SAFETY: the operands were checked above.
        self.push_result(dims, |api, arena| unsafe { (api.ggml_add)(arena, a.raw, b.raw) })
    }

    /// Adds to `x [M, U, T]` the rows of `biases [M, E]` that `ids [U, T]` chooses.
    pub fn add_id(&mut self, x: Tensor, biases: Tensor, ids: Tensor) -> Result<Tensor> {
        self.check_f32(&[x, biases])?;
        let dims = shape::add_id(x.dims, biases.dims, ids.dims)?;
        self.check_ids(ids, biases.dims[1])?;
        // SAFETY: the operands were checked above.
        self.push_result(dims, |api, arena| unsafe { (api.ggml_add_id)(arena, x.raw, biases.raw, ids.raw) })
    }

    /// `a * b` for each element, with `b` repeated to the shape of `a`.
    pub fn mul(&mut self, a: Tensor, b: Tensor) -> Result<Tensor> {
        self.check_f32(&[a, b])?;
        let dims = shape::broadcast(a.dims, b.dims)?;
        // SAFETY: the operands were checked above.
        self.push_result(dims, |api, arena| unsafe { (api.ggml_mul)(arena, a.raw, b.raw) })
    }

    /// `silu(gate) * up`.
    pub fn swiglu_split(&mut self, gate: Tensor, up: Tensor) -> Result<Tensor> {
        self.check_f32(&[gate, up])?;
        let dims = shape::same(gate.dims, up.dims)?;
        // SAFETY: the operands were checked above.
        self.push_result(dims, |api, arena| unsafe { (api.ggml_swiglu_split)(arena, gate.raw, up.raw) })
    }

    /// The clamped SwiGLU of gpt-oss, which has `alpha` 1.702 and `limit` 7.
    pub fn swiglu_oai(&mut self, gate: Tensor, up: Tensor, alpha: f32, limit: f32) -> Result<Tensor> {
        self.check_f32(&[gate, up])?;
        let dims = shape::same(gate.dims, up.dims)?;
        // SAFETY: the operands were checked above.
        self.push_result(dims, |api, arena| unsafe { (api.ggml_swiglu_oai)(arena, gate.raw, up.raw, alpha, limit) })
    }

    /// Convolves each channel of `x [L - 1 + T, D, Q]` with its row of `kernel [L, D]`, giving `[D, T, Q]`.
    pub fn ssm_conv(&mut self, x: Tensor, kernel: Tensor) -> Result<Tensor> {
        self.check_f32(&[x, kernel])?;
        let dims = shape::ssm_conv(x.dims, kernel.dims)?;
        // SAFETY: the operands were checked above.
        self.push_result(dims, |api, arena| unsafe { (api.ggml_ssm_conv)(arena, x.raw, kernel.raw) })
    }

    /// Mamba's selective scan. The result is flat: `y [P, H, T, Q]`, then the final states `[N, P, H, Q]`.
    pub fn ssm_scan(&mut self, inputs: ScanInputs) -> Result<Tensor> {
        let ScanInputs { states, x, dt, a, b, c, ids } = inputs;
        self.check_f32(&[states, x, dt, a, b, c])?;
        let dims = shape::ssm_scan(ScanInputs {
            states: states.dims,
            x: x.dims,
            dt: dt.dims,
            a: a.dims,
            b: b.dims,
            c: c.dims,
            ids: ids.dims,
        })?;
        self.check_ids(ids, states.dims[3])?;
        // SAFETY: the operands were checked above.
        self.push_result(dims, |api, arena| unsafe {
            (api.ggml_ssm_scan)(arena, states.raw, x.raw, dt.raw, a.raw, b.raw, c.raw, ids.raw)
        })
    }
}
