//! The ops around the products of a layer. As in ops.rs, each first checks what ggml would assert.

use anyhow::{Result, ensure};

use super::{GraphBuilder, I32, Tensor, ffi, shape};

impl GraphBuilder<'_, '_> {
    pub fn silu(&mut self, x: Tensor) -> Result<Tensor> {
        // SAFETY: `elementwise` checks the operand, as it does in each op below.
        self.elementwise(x, |api, arena| unsafe { (api.ggml_silu)(arena, x.raw) })
    }

    pub fn sigmoid(&mut self, x: Tensor) -> Result<Tensor> {
        // SAFETY: see `silu`.
        self.elementwise(x, |api, arena| unsafe { (api.ggml_sigmoid)(arena, x.raw) })
    }

    pub fn softplus(&mut self, x: Tensor) -> Result<Tensor> {
        // SAFETY: see `silu`.
        self.elementwise(x, |api, arena| unsafe { (api.ggml_softplus)(arena, x.raw) })
    }

    pub fn scale(&mut self, x: Tensor, factor: f32) -> Result<Tensor> {
        // SAFETY: see `silu`.
        self.elementwise(x, |api, arena| unsafe { (api.ggml_scale)(arena, x.raw, factor) })
    }

    /// Of each row.
    pub fn soft_max(&mut self, x: Tensor) -> Result<Tensor> {
        // SAFETY: see `silu`.
        self.elementwise(x, |api, arena| unsafe { (api.ggml_soft_max)(arena, x.raw) })
    }

    /// Each row over its length.
    pub fn l2_norm(&mut self, x: Tensor, epsilon: f32) -> Result<Tensor> {
        // SAFETY: see `silu`.
        self.elementwise(x, |api, arena| unsafe { (api.ggml_l2_norm)(arena, x.raw, epsilon) })
    }

    /// Each row over its root mean square, times `gains`.
    pub fn rms_norm(&mut self, x: Tensor, gains: Tensor, epsilon: f32) -> Result<Tensor> {
        // SAFETY: see `silu`.
        let normed = self.elementwise(x, |api, arena| unsafe { (api.ggml_rms_norm)(arena, x.raw, epsilon) })?;
        self.mul(normed, gains)
    }

    /// Each row over its sum, in the ops that llama.cpp uses for routing weights, which its back ends fuse.
    pub fn over_sum(&mut self, x: Tensor) -> Result<Tensor> {
        const LEAST_F16: f32 = 6.103_515_6e-5;
        self.check_dense(x)?;
        let dims = [1, x.dims[1], x.dims[2], x.dims[3]];
        // SAFETY: the operand was checked above.
        let sums = self.push_result(dims, |api, arena| unsafe { (api.ggml_sum_rows)(arena, x.raw) })?;
        // SAFETY: see `silu`.
        let sums = self
            .elementwise(sums, |api, arena| unsafe { (api.ggml_clamp)(arena, sums.raw, LEAST_F16, f32::INFINITY) })?;
        // SAFETY: see `silu`. The sums repeat along the rows.
        self.elementwise(x, |api, arena| unsafe { (api.ggml_div)(arena, x.raw, sums.raw) })
    }

    /// `gelu(gate) * up`.
    pub fn geglu_split(&mut self, gate: Tensor, up: Tensor) -> Result<Tensor> {
        self.check_dense(up)?;
        shape::same(gate.dims, up.dims)?;
        // SAFETY: see `silu`. The other operand was checked above.
        self.elementwise(gate, |api, arena| unsafe { (api.ggml_geglu_split)(arena, gate.raw, up.raw) })
    }

    pub fn reshape(&mut self, x: Tensor, dims: &[usize]) -> Result<Tensor> {
        self.check_dense(x)?;
        let dims = shape::pad(dims)?;
        ensure!(
            dims.iter().product::<usize>() == x.dims.iter().product::<usize>(),
            "{:?} cannot become {dims:?}",
            x.dims
        );
        let [a, b, c, d] = dims.map(|size| size as i64);
        // SAFETY: the operand and the sizes were checked above.
        self.push_result(dims, |api, arena| unsafe { (api.ggml_reshape_4d)(arena, x.raw, a, b, c, d) })
    }

    /// The first numbers of `x`, in the shape `dims`.
    pub fn front(&mut self, x: Tensor, dims: &[usize]) -> Result<Tensor> {
        self.check_dense(x)?;
        let count: usize = shape::pad(dims)?.iter().product();
        ensure!(count <= x.dims.iter().product(), "{:?} does not hold {dims:?}", x.dims);
        // SAFETY: the operand was checked above, and the view ends within it.
        let flat = self.push_result([count, 1, 1, 1], |api, arena| unsafe {
            (api.ggml_view_2d)(arena, x.raw, count as i64, 1, 4 * count, 0)
        })?;
        self.reshape(flat, dims)
    }

    /// The ids `[count, T]` of the largest in each row of `x [E, T]`, largest first.
    pub fn top_k(&mut self, x: Tensor, count: usize) -> Result<Tensor> {
        self.check_dense(x)?;
        ensure!((1..=x.dims[0]).contains(&count), "rows of {} have no top {count}", x.dims[0]);
        let dims = [count, x.dims[1], x.dims[2], x.dims[3]];
        let top_k = self.backend.ops()?.ggml_argsort_top_k;
        // SAFETY: the operands were checked above, and `push` leaves room for the sort that this is a view of.
        let ids = self.push(I32, dims, |arena| unsafe { top_k(arena, x.raw, count as i32) })?;
        self.results.push(ids);
        self.picked.push((ids, x.dims[0]));
        Ok(ids)
    }

    /// Sums `x [M, U, T]` over U. As in llama.cpp, all views come before the additions, which back ends then fuse.
    pub fn sum_slots(&mut self, x: Tensor) -> Result<Tensor> {
        self.check_dense(x)?;
        let [length, slots, tokens, rest] = x.dims;
        ensure!(rest == 1 && slots > 1, "{:?} are not the results of several slots", x.dims);
        let mut views = Vec::new();
        for offset in (0..slots).map(|slot| 4 * slot * length) {
            // SAFETY: the operand was checked above, and the view ends within it.
            views.push(self.push_result([length, tokens, 1, 1], |api, arena| unsafe {
                (api.ggml_view_2d)(arena, x.raw, length as i64, tokens as i64, 4 * slots * length, offset)
            })?);
        }
        views[1..].iter().try_fold(views[0], |sum, &view| self.add(sum, view))
    }

    /// Of `q` and `k [N, G, T, Q]`, `v [N, J, T, Q]`, `g` and `beta [1, J, T, Q]`, and `state [N * N * J, 1, Q]`. The
    /// result is flat: y in the shape of `v`, then the final states.
    pub fn gated_delta_net(&mut self, inputs: [Tensor; 6]) -> Result<Tensor> {
        inputs.iter().try_for_each(|&input| self.check_dense(input))?;
        let dims = shape::gated_delta_net(inputs.map(|input| input.dims))?;
        let [q, k, v, g, beta, state] = inputs.map(|input| input.raw);
        // SAFETY: the operands were checked above.
        self.push_result(dims, |api, arena| unsafe { (api.ggml_gated_delta_net)(arena, q, k, v, g, beta, state) })
    }

    fn elementwise(
        &mut self,
        x: Tensor,
        create: impl FnOnce(&ffi::Ops, *mut ffi::Context) -> ffi::Tensor,
    ) -> Result<Tensor> {
        self.check_dense(x)?;
        self.push_result(x.dims, create)
    }

    fn check_dense(&self, x: Tensor) -> Result<()> {
        self.check_f32(&[x])?;
        let is_contiguous = self.backend.ops()?.ggml_is_contiguous;
        // SAFETY: the tensor is in this builder's arena.
        ensure!(unsafe { is_contiguous(x.raw) }, "the tensor of {:?} has gaps", x.dims);
        Ok(())
    }
}
