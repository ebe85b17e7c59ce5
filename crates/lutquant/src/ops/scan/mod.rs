//! The selective scan of state-space models.

mod bind;
mod chunked;
mod kernel;
mod problem;
mod recurrent;
pub(crate) mod reference;
mod shape;

use std::sync::Arc;

pub use kernel::ScanKernel;
pub(crate) use problem::ScanProblem;
pub use shape::ScanShape;

use self::problem::Fused;
use crate::call::KeptView;
use crate::error::Result;
use crate::ops::sequences::{Recurrence, ensure_constants_fit, upload_constants};
use crate::ops::{Buckets, kernels_for};
use crate::{Call, Context, Precision, Sequences, View};

/// The selective scan of Mamba models, compiled for any number of tokens and sequences: ggml's `SSM_SCAN`. Without a
/// bias and a skip term it holds no weights, so one op serves every layer of its shape. It is cheap to clone.
///
/// For each head, each of its `head_size` rows, and each token in turn:
///
/// ```text
/// delta    = ln(1 + exp(dt))
/// state[n] = state[n] * exp(delta * a[n]) + b[n] * x * delta
/// y        = Σ state[n] * c[n]
/// ```
///
/// [`ScanBuilder`] can fuse the rest of Mamba's layer into that: a bias on `dt`, a skip term and a gate.
///
/// ```
/// use lutquant::{Context, ScanInputs, ScanShape, Sequences};
///
/// # pollster::block_on(async {
/// let gpu = Context::request().await?;
/// let scan = gpu.ssm_scan(ScanShape::mamba2(1, 1, 16)).prepare().await?;
///
/// // Three tokens that each add 1 to all 16 numbers of a state that never decays.
/// let (x, dt) = (gpu.create_buffer(&[1.0f32 / 32.0; 3]).await?, gpu.create_buffer(&[32.0f32; 3]).await?);
/// let (a, ones) = (gpu.create_buffer(&[0.0f32]).await?, gpu.create_buffer(&[1.0f32; 3 * 16]).await?);
/// let (state, y) = (gpu.create_zeroed_buffer(4 * 16).await?, gpu.create_zeroed_buffer(4 * 3).await?);
/// let inputs = ScanInputs { x: &x, dt: &dt, a: &a, b: &ones, c: &ones };
/// let call = scan.bind(inputs, Sequences::new(1, &state), &y, 3)?;
///
/// gpu.submit(&call).await?;
/// assert_eq!(gpu.read::<f32>(&y).await?, [16.0, 32.0, 48.0]);
/// gpu.submit(&call).await?;
/// assert_eq!(gpu.read::<f32>(&y).await?, [64.0, 80.0, 96.0]);
/// # Ok::<(), lutquant::Error>(()) }).unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct SsmScan {
    op: Arc<Prepared>,
    gates: Option<KeptView>,
}

#[derive(Debug)]
struct Prepared {
    buckets: Buckets<ScanProblem>,
    recurrence: Recurrence,
    constants: wgpu::Buffer,
}

/// What a scan reads, all f32: views or buffers for [`SsmScan::bind`], and slices for
/// [`reference::ssm_scan`](crate::reference::ssm_scan). All but `a` have a column for each token of each sequence.
#[derive(Clone, Copy, Debug)]
pub struct ScanInputs<T> {
    /// `[sequences, tokens, heads × head_size]`
    pub x: T,
    /// `[sequences, tokens, heads]`, before softplus. Its bias has been added, unless
    /// [the op has that](ScanBuilder::dt_bias).
    pub dt: T,
    /// `[heads]` for Mamba-2 and `[heads × state_size]` for Mamba-1. It is negative, and not a logarithm.
    pub a: T,
    /// `[sequences, tokens, groups × state_size]`
    pub b: T,
    /// `[sequences, tokens, groups × state_size]`
    pub c: T,
}

/// The options of an [`SsmScan`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ScanBuilder {
    context: Context,
    shape: ScanShape,
    precision: Precision,
    tokens_per_part: usize,
    kernel: Option<ScanKernel>,
    dt_bias: Option<Arc<[f32]>>,
    skip: Option<Arc<[f32]>>,
    has_gate: bool,
}

impl Context {
    /// Sets up a selective scan.
    pub fn ssm_scan(&self, shape: ScanShape) -> ScanBuilder {
        ScanBuilder {
            context: self.clone(),
            shape,
            precision: Precision::default(),
            tokens_per_part: usize::MAX,
            kernel: None,
            dt_bias: None,
            skip: None,
            has_gate: false,
        }
    }
}

impl ScanBuilder {
    /// The default is [`Precision::Fast`]. At `Exact`, the normalised mean squared error over a few hundred tokens is
    /// at most 1e-9.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Adds a number to `dt`, one for each head, before softplus.
    pub fn dt_bias(self, bias: &[f32]) -> Self {
        Self { dt_bias: Some(bias.into()), ..self }
    }

    /// Adds `d * x` to `y`, with one of `d` for each head.
    pub fn skip(self, d: &[f32]) -> Self {
        Self { skip: Some(d.into()), ..self }
    }

    /// Ends by multiplying `y` by the SiLU of a gate: see [`SsmScan::with_gates`].
    pub fn gate(self, has_gate: bool) -> Self {
        Self { has_gate, ..self }
    }

    /// Cuts calls into [parts](Call::parts) of at most this many tokens, counted over all sequences, for GPU watchdogs.
    pub fn tokens_per_part(self, tokens: usize) -> Self {
        Self { tokens_per_part: tokens.max(1), ..self }
    }

    /// Uses `kernel` for every number of tokens, with no fallback.
    pub fn kernel(self, kernel: ScanKernel) -> Self {
        Self { kernel: Some(kernel), ..self }
    }

    /// The kernels that suit the op on this device, as it is set up so far. The first needs no optional feature.
    /// There are none for a shape that [`prepare`](Self::prepare) would refuse.
    pub fn kernels(&self) -> Vec<ScanKernel> {
        if self.shape.check().is_err() {
            return Vec::new();
        }
        kernels_for(&ScanProblem::buckets(self.shape, self.precision), &self.context.traits())
    }

    /// Compiles the op's kernels. Where a fast one fails to compile, the baseline takes its place.
    pub async fn prepare(self) -> Result<SsmScan> {
        let Self { context, shape, precision, tokens_per_part, kernel, dt_bias, skip, has_gate } = self;
        shape.check()?;
        shape.check_constants(dt_bias.as_deref(), skip.as_deref())?;
        let fused = Fused { dt_bias: dt_bias.is_some(), skip: skip.is_some(), gate: has_gate };
        let heads = fused.heads_with_constants(shape);
        ensure_constants_fit(&context, heads)?;
        let problems =
            ScanProblem::buckets(shape, precision).into_iter().map(|(max_n, plain)| (max_n, plain.with(fused)));
        let buckets = Buckets::new(&context, problems.collect(), kernel).await?;
        let constants = [&dt_bias, &skip].map(|numbers| numbers.as_deref().unwrap_or_default());
        let constants = upload_constants(&context, heads, constants).await?;
        let recurrence = Recurrence::new(&context, shape.rows(), shape.state_size, tokens_per_part).await?;
        Ok(SsmScan { op: Arc::new(Prepared { buckets, recurrence, constants }), gates: None })
    }
}

impl SsmScan {
    /// Binds `tokens` tokens of each of the `sequences`. `y` has the shape of `x`, and a slot of state is
    /// `[heads, head_size, state_size]`.
    ///
    /// In place, this is one dispatch if `y` and the state are in buffers that hold no other operand.
    pub fn bind<'a>(
        &self,
        inputs: ScanInputs<impl Into<View<'a>>>,
        sequences: Sequences<'a>,
        y: impl Into<View<'a>>,
        tokens: usize,
    ) -> Result<Call> {
        let ScanInputs { x, dt, a, b, c } = inputs;
        let inputs = ScanInputs { x: x.into(), dt: dt.into(), a: a.into(), b: b.into(), c: c.into() };
        self.op.bind(inputs, self.gates.as_ref(), sequences, y.into(), tokens)
    }

    /// This op, reading `gates` in the calls that are bound from it: see [`ScanBuilder::gate`]. They have the shape of
    /// `x`. They take a dispatch unless they lie in the buffer of `dt`, at its stride, as one matmul writes both.
    #[must_use]
    pub fn with_gates<'a>(&self, gates: impl Into<View<'a>>) -> Self {
        Self { op: self.op.clone(), gates: Some(KeptView::new(gates)) }
    }

    /// The kernel that runs for this many tokens in a sequence.
    pub fn kernel(&self, tokens: usize) -> ScanKernel {
        self.op.buckets.serving(tokens).kernel
    }
}
