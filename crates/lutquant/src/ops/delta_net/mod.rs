//! Gated DeltaNet, the recurrent layer of Qwen3.5.

mod kernel;
mod problem;
pub(crate) mod reference;
mod shape;

use std::sync::Arc;

pub use kernel::DeltaNetKernel;
pub(crate) use problem::DeltaNetProblem;
pub use shape::DeltaNetShape;

use self::problem::DeltaNetArgs;
use crate::error::Result;
use crate::ops::sequences::{Blocks, Input, Recurrence, ensure_constants_fit, upload_constants};
use crate::ops::{Buckets, Compiled, kernels_for};
use crate::{Call, Context, Sequences, View};

/// The recurrence of a Gated DeltaNet layer, compiled for any number of tokens and sequences: ggml's `GATED_DELTA_NET`,
/// with the norms of `q` and `k` and both gates. It is all f32, and cheap to clone.
///
/// For each value head, each of its `head_size` rows, and each token in turn:
///
/// ```text
/// q, k  = q / max(|q|, epsilon), k / max(|k|, epsilon)
/// state = state * exp(a * ln(1 + exp(alpha + dt_bias)))
/// state = state + k * sigmoid(beta) * (v - state · k)
/// y     = state · q / sqrt(head_size)
/// ```
///
/// ```
/// use lutquant::{Context, DeltaNetInputs, DeltaNetShape, Sequences, reference};
///
/// # pollster::block_on(async {
/// let gpu = Context::request().await?;
/// let net = gpu.delta_net(DeltaNetShape::new(1, 1, 4, 1e-6), &[0.0], &[0.0]).prepare().await?;
///
/// // A state that never decays learns half of what it lacks of v, and is asked with the same key.
/// let (key, v) = (gpu.create_buffer(&[1.0f32; 4]).await?, gpu.create_buffer(&[8.0f32, 0.0, 0.0, -16.0]).await?);
/// let zero = gpu.create_zeroed_buffer(4).await?;
/// let (state, y) = (gpu.create_zeroed_buffer(4 * 16).await?, gpu.create_zeroed_buffer(4 * 4).await?);
/// let call = net.bind(DeltaNetInputs::new(&key, &key, &v, &zero, &zero), Sequences::new(1, &state), &y, 1)?;
///
/// for expected in [[2.0, 0.0, 0.0, -4.0], [3.0, 0.0, 0.0, -6.0]] {
///     gpu.submit(&call).await?;
///     assert!(reference::nmse(&gpu.read(&y).await?, &expected) < 1e-10);
/// }
/// # Ok::<(), lutquant::Error>(()) }).unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct DeltaNet(Arc<Prepared>);

#[derive(Debug)]
struct Prepared {
    buckets: Buckets<DeltaNetProblem>,
    recurrence: Recurrence,
    constants: wgpu::Buffer,
}

/// What a Gated DeltaNet reads, all f32: views or buffers for [`DeltaNet::bind`], and slices for
/// [`reference::delta_net`](crate::reference::delta_net).
#[derive(Clone, Copy, Debug)]
pub struct DeltaNetInputs<T> {
    q: T,
    k: T,
    v: T,
    alpha: T,
    beta: T,
}

/// The options of a [`DeltaNet`].
#[derive(Clone, Debug)]
#[must_use]
pub struct DeltaNetBuilder {
    context: Context,
    shape: DeltaNetShape,
    a: Arc<[f32]>,
    dt_bias: Arc<[f32]>,
    tokens_per_part: usize,
    kernel: Option<DeltaNetKernel>,
}

impl Context {
    /// Sets up a Gated DeltaNet. `a` and `dt_bias` have a number for each value head. `a` is negative, and not a
    /// logarithm.
    pub fn delta_net(&self, shape: DeltaNetShape, a: &[f32], dt_bias: &[f32]) -> DeltaNetBuilder {
        let (context, a, dt_bias) = (self.clone(), a.into(), dt_bias.into());
        DeltaNetBuilder { context, shape, a, dt_bias, tokens_per_part: usize::MAX, kernel: None }
    }
}

impl<T> DeltaNetInputs<T> {
    /// Each has a column for each token of each sequence. `q` and `k` have `key_heads × head_size` numbers in one,
    /// before their norms; `v` has `value_heads × head_size`; and `alpha` and `beta` have `value_heads`, as matmuls
    /// write them.
    pub fn new(q: T, k: T, v: T, alpha: T, beta: T) -> Self {
        Self { q, k, v, alpha, beta }
    }
}

impl DeltaNetBuilder {
    /// Cuts calls into [parts](Call::parts) of at most this many tokens, counted over all sequences, for GPU watchdogs.
    pub fn tokens_per_part(self, tokens: usize) -> Self {
        Self { tokens_per_part: tokens.max(1), ..self }
    }

    /// Uses `kernel` for every number of tokens, with no fallback.
    pub fn kernel(self, kernel: DeltaNetKernel) -> Self {
        Self { kernel: Some(kernel), ..self }
    }

    /// The kernels that suit the op on this device. The first needs no optional feature. There are none for a shape
    /// that [`prepare`](Self::prepare) would refuse.
    pub fn kernels(&self) -> Vec<DeltaNetKernel> {
        let of_shape = |shape| kernels_for(&DeltaNetProblem::buckets(shape), &self.context.traits());
        self.shape.checked(&self.a, &self.dt_bias).map(of_shape).unwrap_or_default()
    }

    /// Compiles the op's kernels. Where a fast one fails to compile, the baseline takes its place.
    pub async fn prepare(self) -> Result<DeltaNet> {
        let Self { context, shape, a, dt_bias, tokens_per_part, kernel } = self;
        let shape = shape.checked(&a, &dt_bias)?;
        ensure_constants_fit(&context, shape.value_heads)?;
        Ok(DeltaNet(Arc::new(Prepared {
            buckets: Buckets::new(&context, DeltaNetProblem::buckets(shape), kernel).await?,
            recurrence: Recurrence::new(&context, shape.rows(), shape.head_size, tokens_per_part).await?,
            constants: upload_constants(&context, shape.value_heads, [&a, &dt_bias]).await?,
        })))
    }
}

impl DeltaNet {
    /// Binds `tokens` tokens of each of the `sequences`. `y` has the shape of `v`, and a slot of state is
    /// `[value_heads, head_size, head_size]`, with the key's axis last. A new sequence starts from zeros.
    ///
    /// In place, this is one dispatch if `y` and the state are in buffers that hold no other operand.
    pub fn bind<'a>(
        &self,
        inputs: DeltaNetInputs<impl Into<View<'a>>>,
        sequences: Sequences<'a>,
        y: impl Into<View<'a>>,
        tokens: usize,
    ) -> Result<Call> {
        let Prepared { buckets, recurrence, constants } = &*self.0;
        let Compiled { problem, kernel, program, .. } = buckets.serving(tokens);
        let (shape, states) = (problem.shape, sequences.check(recurrence.rows * recurrence.state_size)?);
        let columns = states.columns(tokens)?;
        let input = |name, view: View<'a>, sizes| Input::new(name, view, Some(columns), sizes);
        // Key heads repeat along the rows, so any rows may need any of them.
        let (all_keys, per_head) = ([1, shape.rows(), shape.key_length()], [shape.value_heads, shape.head_size, 1]);
        let inputs = [
            input("v", inputs.v.into(), [shape.rows(), 1, 1])?,
            input("q", inputs.q.into(), all_keys)?,
            input("k", inputs.k.into(), all_keys)?,
            input("alpha", inputs.alpha.into(), per_head)?,
            input("beta", inputs.beta.into(), per_head)?,
        ];
        let kernel = Blocks {
            program,
            args: &|window, at| {
                let epsilon = shape.epsilon;
                DeltaNetArgs { window, v: at[0], q: at[1], k: at[2], alpha: at[3], beta: at[4], epsilon, padding: 0 }
            },
            constants: Some(constants),
            binds_initial: false,
            block_m: kernel.teams,
            group_rows: problem.head_size(),
            block_tokens: None,
            initial_y: None,
        };
        recurrence.bind(kernel, &inputs, states, y.into().output("y", columns, recurrence.rows, 4)?, tokens as u32)
    }

    /// The kernel that runs for this many tokens in a sequence.
    pub fn kernel(&self, tokens: usize) -> DeltaNetKernel {
        self.0.buckets.serving(tokens).kernel
    }
}
