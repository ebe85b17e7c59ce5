//! The recurrence of a Gated DeltaNet layer, with the norms of q and k and both gates.

use anyhow::Result;
use lutquant::synthetic::Random;
use lutquant::{Call, Context, DeltaNet, DeltaNetInputs, DeltaNetShape, Sequences, reference, wgpu};
use pollster::block_on;

use super::EPSILON;
use crate::ggml::{GraphBuilder, Tensor};

pub struct Layer {
    /// The key heads, the value heads and their size.
    sizes: [usize; 3],
    tokens: usize,
    sequences: usize,
    a: Vec<f32>,
    dt_bias: Vec<f32>,
    /// q, k, v, alpha and beta.
    inputs: [Vec<f32>; 5],
    state: Vec<f32>,
}

/// A layer on our device, which updates its state in place.
pub struct Bound {
    pub op: DeltaNet,
    pub call: Call,
    outputs: [wgpu::Buffer; 2],
}

impl Layer {
    pub fn random(sizes: [usize; 3], tokens: usize, sequences: usize) -> Self {
        let ([key_heads, heads, size], mut random) = (sizes, Random(1));
        // From heads that forget at once to heads that remember hundreds of tokens.
        let a = random.values(heads).iter().map(|draw| -(4.0 * draw - 2.0).exp()).collect();
        let lengths = [key_heads * size, key_heads * size, heads * size, heads, heads];
        let inputs = lengths.map(|length| random.values(sequences * tokens * length));
        let [dt_bias, state] = [heads, sequences * heads * size * size].map(|length| random.values(length));
        Self { sizes, tokens, sequences, a, dt_bias, inputs, state }
    }

    /// y, and then the final states.
    pub fn on_cpu(&self) -> Result<Vec<f32>> {
        let ([q, k, v, alpha, beta], ids) =
            (self.inputs.each_ref().map(Vec::as_slice), Vec::from_iter(0..self.sequences as i32));
        let inputs = DeltaNetInputs::new(q, k, v, alpha, beta);
        let output =
            reference::delta_net(self.shape(), &self.a, &self.dt_bias, inputs, &self.state, &ids, self.tokens)?;
        Ok([output.y, output.state].concat())
    }

    pub fn bind(&self, gpu: &Context) -> Result<Bound> {
        let op = block_on(gpu.delta_net(self.shape(), &self.a, &self.dt_bias).prepare())?;
        let buffer = |values: &Vec<f32>| block_on(gpu.create_buffer(values));
        let [q, k, v, alpha, beta] = self.inputs.each_ref().map(buffer);
        let (y, state) = (buffer(&self.inputs[2])?, buffer(&self.state)?);
        let sequences = Sequences::new(self.sequences, &state);
        let call = op.bind(DeltaNetInputs::new(&q?, &k?, &v?, &alpha?, &beta?), sequences, &y, self.tokens)?;
        Ok(Bound { op, call, outputs: [y, state] })
    }

    /// Gives what [`on_cpu`](Self::on_cpu) does.
    pub fn in_graph(&self, graph: &mut GraphBuilder<'_, '_>) -> Result<Tensor> {
        let [key_heads, heads, size] = self.sizes;
        let mut input = |i: usize, length: usize, heads: usize| {
            graph.input_f32(&[length, heads, self.tokens, self.sequences], &self.inputs[i])
        };
        let (q, k, v) = (input(0, size, key_heads)?, input(1, size, key_heads)?, input(2, size, heads)?);
        let (alpha, beta) = (input(3, 1, heads)?, input(4, 1, heads)?);
        let (a, dt_bias) = (graph.input_f32(&[1, heads], &self.a)?, graph.input_f32(&[1, heads], &self.dt_bias)?);
        let state = graph.input_f32(&[size * size * heads, 1, self.sequences], &self.state)?;

        // What does not depend on the rest comes together, so that a back end can overlap it.
        let (q, k, beta) = (graph.l2_norm(q, EPSILON)?, graph.l2_norm(k, EPSILON)?, graph.sigmoid(beta)?);
        let biased = graph.add(alpha, dt_bias)?;
        let rate = graph.softplus(biased)?;
        let g = graph.mul(rate, a)?;
        graph.gated_delta_net([q, k, v, g, beta, state])
    }

    fn shape(&self) -> DeltaNetShape {
        let [key_heads, heads, size] = self.sizes;
        DeltaNetShape::new(key_heads, heads, size, EPSILON)
    }
}

impl Bound {
    /// Runs the call, and gives what [`Layer::on_cpu`] does.
    pub fn run(&self, gpu: &Context) -> Result<Vec<f32>> {
        block_on(gpu.submit(&self.call))?;
        Ok([block_on(gpu.read::<f32>(&self.outputs[0]))?, block_on(gpu.read(&self.outputs[1]))?].concat())
    }
}
