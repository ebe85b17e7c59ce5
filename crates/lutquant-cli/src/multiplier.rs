//! A plain or routed matmul, from slices to slices.

use std::ops::Range;

use anyhow::Result;
use lutquant::{Call, Context, Experts, Kernel, Matmul, Precision, Weights, wgpu};

use crate::pieces;

/// The inputs of a matmul. Without experts, a token is one column.
pub struct Inputs {
    pub tokens: usize,
    pub x: Vec<f32>,
    pub routing: Option<Routing>,
}

pub struct Routing {
    pub ids: Vec<i32>,
    pub slots: usize,
    pub input_per_slot: bool,
}

impl Inputs {
    pub fn slots(&self) -> usize {
        self.routing.as_ref().map_or(1, |routing| routing.slots)
    }

    fn of_tokens<'a, T>(&self, values: &'a [T], tokens: &Range<usize>) -> &'a [T] {
        let per_token = values.len() / self.tokens;
        &values[tokens.start * per_token..tokens.end * per_token]
    }
}

pub struct Multiplier<'a> {
    gpu: &'a Context,
    inputs: &'a Inputs,
    op: Op<'a>,
    tokens_per_piece: usize,
    outputs_per_token: usize,
}

enum Op<'a> {
    Plain(Matmul),
    Routed(Experts, &'a [i32]),
}

impl<'a> Multiplier<'a> {
    /// Compiles for `tokens_at_once`, or for fewer if that many do not fit a piece.
    pub async fn prepare(
        gpu: &'a Context,
        weights: &Weights,
        inputs: &'a Inputs,
        tokens_at_once: usize,
        precision: Precision,
    ) -> Result<Self> {
        let shape = weights.descriptor();
        let most = pieces::items_per_piece(shape.rows().max(shape.row_length()).saturating_mul(inputs.slots()));
        let tokens = tokens_at_once.clamp(1, most);
        let op = match &inputs.routing {
            None => Op::Plain(gpu.matmul(weights).tuned_for(&[tokens]).precision(precision).prepare().await?),
            Some(Routing { ids, slots, input_per_slot }) => {
                let builder = gpu.experts(weights, *slots).input_per_slot(*input_per_slot);
                Op::Routed(builder.tuned_for(&[tokens]).precision(precision).prepare().await?, ids)
            }
        };
        Ok(Self { gpu, inputs, op, tokens_per_piece: tokens, outputs_per_token: inputs.slots() * shape.rows() })
    }

    pub fn kernel(&self) -> Kernel {
        match &self.op {
            Op::Plain(op) => op.kernel(self.tokens_per_piece),
            Op::Routed(op, _) => op.kernel(self.tokens_per_piece),
        }
    }

    /// Hands the result to `take`, piece by piece.
    pub async fn run(&self, mut take: impl FnMut(&[f32]) -> Result<()>) -> Result<()> {
        for tokens in pieces::ranges(self.inputs.tokens, self.tokens_per_piece) {
            let (call, y) = self.bind(tokens).await?;
            self.gpu.submit(&call).await?;
            take(&self.gpu.read(&y).await?)?;
        }
        Ok(())
    }

    /// The call for one piece, and its output.
    pub async fn bind(&self, tokens: Range<usize>) -> Result<(Call, wgpu::Buffer)> {
        let Self { gpu, inputs, .. } = *self;
        let x = gpu.create_buffer(inputs.of_tokens(&inputs.x, &tokens)).await?;
        let y = gpu.create_zeroed_buffer(4 * tokens.len() as u64 * self.outputs_per_token as u64).await?;
        let call = match &self.op {
            Op::Plain(op) => op.bind(&x, &y, tokens.len())?,
            Op::Routed(op, ids) => {
                op.bind(&x, &gpu.create_buffer(inputs.of_tokens(ids, &tokens)).await?, &y, tokens.len())?
            }
        };
        Ok((call, y))
    }
}
