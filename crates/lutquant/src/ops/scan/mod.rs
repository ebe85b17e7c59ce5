//! The selective scan of state-space models.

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

use self::problem::ScanArgs;
use crate::error::Result;
use crate::ops::sequences::{Blocks, Input, Recurrence};
use crate::ops::{Buckets, Compiled, kernels_for};
use crate::{Call, Context, Precision, Sequences, View};

/// The selective scan of Mamba models, compiled for any number of tokens and sequences: ggml's `SSM_SCAN`. It holds no
/// weights, so one op serves every layer of its shape. It is cheap to clone.
///
/// For each head, each of its `head_size` rows, and each token in turn:
///
/// ```text
/// delta    = ln(1 + exp(dt))
/// state[n] = state[n] * exp(delta * a[n]) + b[n] * x * delta
/// y        = Σ state[n] * c[n]
/// ```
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
pub struct SsmScan(Arc<Prepared>);

#[derive(Debug)]
struct Prepared {
    buckets: Buckets<ScanProblem>,
    recurrence: Recurrence,
}

/// What a scan reads, all f32: views or buffers for [`SsmScan::bind`], and slices for
/// [`reference::ssm_scan`](crate::reference::ssm_scan). All but `a` have a column for each token of each sequence.
#[derive(Clone, Copy, Debug)]
pub struct ScanInputs<T> {
    /// `[sequences, tokens, heads × head_size]`
    pub x: T,
    /// `[sequences, tokens, heads]`, with its bias added, before softplus.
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
}

impl Context {
    /// Sets up a selective scan.
    pub fn ssm_scan(&self, shape: ScanShape) -> ScanBuilder {
        let precision = Precision::default();
        ScanBuilder { context: self.clone(), shape, precision, tokens_per_part: usize::MAX, kernel: None }
    }
}

impl ScanBuilder {
    /// The default is [`Precision::Fast`]. At `Exact`, the normalised mean squared error over a few hundred tokens is
    /// at most 1e-9.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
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
        let Self { context, shape, precision, tokens_per_part, kernel } = self;
        shape.check()?;
        let buckets = Buckets::new(&context, ScanProblem::buckets(shape, precision), kernel).await?;
        let recurrence = Recurrence::new(&context, shape.rows(), shape.state_size, tokens_per_part).await?;
        Ok(SsmScan(Arc::new(Prepared { buckets, recurrence })))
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
        let (Compiled { problem, kernel, program, .. }, recurrence) =
            (self.0.buckets.serving(tokens), &self.0.recurrence);
        let shape = problem.shape;
        let states = sequences.check(recurrence.rows * recurrence.state_size)?;
        let columns = states.columns(tokens)?;
        let input = |name, view: View<'a>, is_per_token, [runs, rows, numbers]: [usize; 3]| -> Result<_> {
            let operand = view.input(name, if is_per_token { columns } else { 1 }, (runs * numbers) as u32, 4)?;
            Ok(Input { operand, rows: rows as u32, numbers: numbers as u32, is_per_token })
        };
        let per_group = [shape.groups, shape.group_rows(), shape.state_size];
        let inputs = [
            input("x", inputs.x.into(), true, [shape.rows(), 1, 1])?,
            input("dt", inputs.dt.into(), true, [shape.heads, shape.head_size, 1])?,
            input("a", inputs.a.into(), false, [shape.heads, shape.head_size, shape.a_per_head()])?,
            input("b", inputs.b.into(), true, per_group)?,
            input("c", inputs.c.into(), true, per_group)?,
        ];
        let y = y.into().output("y", columns, recurrence.rows, 4)?;
        let kernel = Blocks {
            program,
            args: |window, at| ScanArgs { window, x: at[0], dt: at[1], a: at[2], b: at[3], c: at[4] },
            block_m: kernel.kind().block_m(),
            group_rows: problem.group_rows(),
            block_tokens: None,
        };
        recurrence.bind(kernel, &inputs, states, y, tokens as u32)
    }

    /// The kernel that runs for this many tokens in a sequence.
    pub fn kernel(&self, tokens: usize) -> ScanKernel {
        self.0.buckets.serving(tokens).kernel
    }
}
