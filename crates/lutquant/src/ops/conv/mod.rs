//! The short causal convolution that comes before a scan.

mod kernel;
pub(crate) mod reference;
mod shape;

use std::sync::Arc;

pub(crate) use kernel::ConvProblem;
pub use shape::ConvShape;

use self::kernel::ConvArgs;
use crate::error::Result;
use crate::ops::Compiled;
use crate::ops::sequences::{Blocks, Input, Recurrence};
use crate::{Call, Context, Sequences, View};

/// The short causal convolution that comes before a scan: ggml's `SSM_CONV`, with its bias and SiLU. It holds no
/// weights, so one op serves every layer of its shape. It is cheap to clone.
///
/// For each channel, `y[t] = Σ weights[l] * x[t + l - (width - 1)]`. The inputs before the first token come from the
/// sequence's state, its *history*, which the op keeps up to date.
///
/// ```
/// use lutquant::{Context, ConvInputs, ConvShape, Sequences};
///
/// # pollster::block_on(async {
/// let gpu = Context::request().await?;
/// let conv = gpu.ssm_conv(ConvShape::new(1, 3)).prepare().await?;
/// let (x, weights) = (gpu.create_buffer(&[3.0f32]).await?, gpu.create_buffer(&[100.0f32, 10.0, 1.0]).await?);
/// let (history, y) = (gpu.create_buffer(&[1.0f32, 2.0]).await?, gpu.create_zeroed_buffer(4).await?);
///
/// let inputs = ConvInputs { x: &x, weights: &weights, bias: None };
/// gpu.submit(&conv.bind(inputs, Sequences::new(1, &history), &y, 1)?).await?;
/// assert_eq!(gpu.read::<f32>(&y).await?, [123.0]);
/// assert_eq!(gpu.read::<f32>(&history).await?, [2.0, 3.0]);
/// # Ok::<(), lutquant::Error>(()) }).unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct SsmConv(Arc<Prepared>);

#[derive(Debug)]
struct Prepared {
    compiled: Compiled<ConvProblem>,
    recurrence: Recurrence,
}

/// What a convolution reads, all f32: views or buffers for [`SsmConv::bind`], and slices for
/// [`reference::ssm_conv`](crate::reference::ssm_conv).
#[derive(Clone, Copy, Debug)]
pub struct ConvInputs<T> {
    /// `[sequences, tokens, channels]`, as a matmul writes it.
    pub x: T,
    /// `[channels × width]`, as GGUF stores them. A channel's last weight meets the newest input.
    pub weights: T,
    /// `[channels]`, if the shape [has one](ConvShape::bias).
    pub bias: Option<T>,
}

/// The options of an [`SsmConv`]. It has one kernel, which needs no optional feature and is all f32.
#[derive(Clone, Debug)]
#[must_use]
pub struct ConvBuilder {
    context: Context,
    shape: ConvShape,
    tokens_per_part: usize,
}

impl Context {
    /// Sets up a causal convolution.
    pub fn ssm_conv(&self, shape: ConvShape) -> ConvBuilder {
        ConvBuilder { context: self.clone(), shape, tokens_per_part: usize::MAX }
    }
}

impl ConvBuilder {
    /// Cuts calls into [parts](Call::parts) of at most this many tokens, counted over all sequences, for GPU watchdogs.
    pub fn tokens_per_part(self, tokens: usize) -> Self {
        Self { tokens_per_part: tokens.max(1), ..self }
    }

    /// Compiles the op's kernel.
    pub async fn prepare(self) -> Result<SsmConv> {
        let Self { context, shape, tokens_per_part } = self;
        shape.check()?;
        let compiled = Compiled::new(&context, ConvProblem(shape), None).await?;
        let recurrence = Recurrence::new(&context, shape.channels, shape.width - 1, tokens_per_part).await?;
        Ok(SsmConv(Arc::new(Prepared { compiled, recurrence })))
    }
}

impl SsmConv {
    /// Binds `tokens` tokens of each of the `sequences`. `y` has the shape of `x`, and a slot of state is
    /// `[channels, width - 1]`, oldest input first. A new sequence starts from zeros.
    ///
    /// In place, this is one dispatch if `y` and the state are in buffers that hold no other operand.
    pub fn bind<'a>(
        &self,
        inputs: ConvInputs<impl Into<View<'a>>>,
        sequences: Sequences<'a>,
        y: impl Into<View<'a>>,
        tokens: usize,
    ) -> Result<Call> {
        let Prepared { compiled: Compiled { problem, kernel, program, .. }, recurrence } = &*self.0;
        let shape = problem.0;
        shape.check_bias(inputs.bias.is_some())?;
        let states = sequences.check(recurrence.rows * recurrence.state_size)?;
        let columns = states.columns(tokens)?;
        let weights = inputs.weights.into();
        let inputs = [
            Input::new("x", inputs.x.into(), Some(columns), [shape.channels, 1, 1])?,
            Input::new("the weights", weights, None, [shape.channels, 1, shape.width])?,
            Input::new(
                "the bias",
                inputs.bias.map_or(weights, Into::into),
                None,
                [shape.channels, 1, shape.has_bias.into()],
            )?,
        ];
        let kernel = Blocks {
            program,
            args: &|window, inputs| ConvArgs { window, x: inputs[0], weights: inputs[1], bias: inputs[2] },
            constants: None,
            binds_initial: false,
            block_m: kernel.threads,
            group_rows: recurrence.rows,
            block_tokens: Some(problem.thread_tokens()),
            initial_y: None,
        };
        recurrence.bind(kernel, &inputs, states, y.into().output("y", columns, recurrence.rows, 4)?, tokens as u32)
    }
}
