use std::sync::Arc;

use futures_util::future::{join, join_all};

use super::bind::{Common, Input, Program};
use super::choose::{Problem, RUNGS};
use super::{ScanKernel, ScanShape, Sequences};
use crate::error::Result;
use crate::{Call, Context, Error, Precision, View};

/// The selective scan of Mamba models, compiled for any number of tokens and sequences: ggml's `SSM_SCAN`. It holds no
/// weights, so one op serves every layer of its shape. It is cheap to clone.
///
/// For each head, each of its `head_size` rows, and each token in turn:
///
/// ```text
/// step     = ln(1 + exp(dt))
/// state[n] = state[n] * exp(step * a[n]) + b[n] * x * step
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
    shape: ScanShape,
    common: Common,
    /// One for each of [`RUNGS`].
    kernels: Vec<(ScanKernel, Program)>,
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
        let mut kernels = Vec::new();
        if self.shape.check().is_ok() {
            for kernel in self.problems().iter().flat_map(|problem| problem.variants(&self.context.traits())) {
                if !kernels.contains(&kernel) {
                    kernels.push(kernel);
                }
            }
        }
        kernels
    }

    /// Compiles the op's kernels. Where a fast one fails to compile, the baseline takes its place.
    #[cfg_attr(target_family = "wasm", allow(clippy::arc_with_non_send_sync, reason = "shared natively"))]
    pub async fn prepare(self) -> Result<SsmScan> {
        let shape = self.shape;
        shape.check()?;
        let kernels = join_all(self.problems().map(|problem| self.choose(problem)));
        let common = Common::new(&self.context, shape.rows(), shape.state_size, self.tokens_per_part);
        let (kernels, common) = join(kernels, common).await;
        Ok(SsmScan(Arc::new(Prepared { shape, common: common?, kernels: kernels.into_iter().collect::<Result<_>>()? })))
    }

    fn problems(&self) -> [Problem; RUNGS.len()] {
        RUNGS.map(|tokens| Problem { shape: self.shape, tokens, precision: self.precision })
    }

    async fn choose(&self, problem: Problem) -> Result<(ScanKernel, Program)> {
        let traits = self.context.traits();
        match self.compile(self.kernel.unwrap_or_else(|| problem.best(&traits)), &problem).await {
            Err(Error::Device { .. }) if self.kernel.is_none() => {
                self.compile(problem.baseline(&traits), &problem).await
            }
            other => other,
        }
    }

    async fn compile(&self, kernel: ScanKernel, problem: &Problem) -> Result<(ScanKernel, Program)> {
        if !kernel.fits(problem, &self.context.traits()) {
            let reason = format!("the kernel {kernel} on this device, for {:?} at {:?}", self.shape, self.precision);
            return Err(Error::Unsupported { reason });
        }
        let scan = problem.scan();
        let pipeline = self.context.pipeline(kernel.compose(&scan)).await?;
        Ok((kernel, Program { pipeline, block_rows: kernel.rows(), group_rows: scan.group_rows, tile: None }))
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
        let Prepared { shape, common, .. } = &*self.0;
        let states = sequences.check(common.rows * common.state_size)?;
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
        let y = y.into().output("y", columns, common.rows, 4)?;
        common.bind(&self.rung(tokens).1, &inputs, states, y, tokens as u32)
    }

    /// The kernel that runs for this many tokens in a sequence.
    pub fn kernel(&self, tokens: usize) -> ScanKernel {
        self.rung(tokens).0
    }

    fn rung(&self, tokens: usize) -> &(ScanKernel, Program) {
        &self.0.kernels[RUNGS.partition_point(|&reach| (reach as usize) < tokens).min(RUNGS.len() - 1)]
    }
}
