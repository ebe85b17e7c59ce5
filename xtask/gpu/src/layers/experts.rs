//! A mixture-of-experts layer, from its norm to the residual.

use anyhow::Result;
use lutquant::synthetic::Random;
use lutquant::{
    Call, Context, Experts, Format, Gate, Matmul, Matrix, NormShape, Precision, Router, Weights, reference, wgpu,
};
use pollster::block_on;

use super::{Blocks, EPSILON, gains};
use crate::ggml::{GraphBuilder, Tensor};

#[derive(Clone, Copy)]
pub struct Sizes {
    pub width: usize,
    /// Of one expert.
    pub inner_width: usize,
    pub experts: usize,
    pub slots: usize,
    /// With biases everywhere, a clamped gate, and in ggml the softmax after the top U.
    pub is_gpt_oss: bool,
}

pub struct Layer {
    pub sizes: Sizes,
    gains: Vec<f32>,
    /// The router, gate, up and down.
    matrices: [Blocks; 4],
    biases: Option<[Vec<f32>; 4]>,
}

/// A layer's router, gate with up, and down, on our device.
pub struct Uploaded([Weights; 3]);

pub struct Ops {
    logits: Matmul,
    router: Router,
    pub gate_and_up: Experts,
    pub down: Experts,
}

pub struct Buffers {
    pub residual: wgpu::Buffer,
    pub logits: wgpu::Buffer,
    pub ids: wgpu::Buffer,
    pub routing_weights: wgpu::Buffer,
    inner: wgpu::Buffer,
}

/// A layer's weights in a graph.
pub struct Tensors {
    sizes: Sizes,
    gains: Tensor,
    matrices: Vec<Tensor>,
    biases: Vec<Tensor>,
}

impl Layer {
    /// What it adds to a residual has a root mean square of about `output_rms`. Its router spreads tokens evenly.
    pub fn random(sizes: Sizes, format: Format, output_rms: f32) -> Self {
        let Sizes { width, inner_width, experts, .. } = sizes;
        let rms = [1.0, 1.0, 1.0, output_rms];
        let shapes: [&[usize]; 4] = [
            &[experts, width],
            &[experts, inner_width, width],
            &[experts, inner_width, width],
            &[experts, width, inner_width],
        ];
        let matrices = std::array::from_fn(|i| {
            let (format, k) = (if i == 0 { Format::F32 } else { format }, shapes[i][shapes[i].len() - 1]);
            Blocks::random(format, shapes[i], rms[i] / (k as f32).sqrt(), i as u64)
        });
        let bias = |i: usize| {
            let draws = Random(10 + i as u64).values(shapes[i].iter().rev().skip(1).product());
            draws.iter().map(|draw| draw * rms[i] / 4.0).collect()
        };
        Self { sizes, gains: gains(width, 5), matrices, biases: sizes.is_gpt_oss.then(|| std::array::from_fn(bias)) }
    }

    pub fn upload(&self, gpu: &Context) -> Result<Uploaded> {
        let [router, gate, up, down] = &self.matrices;
        let (gate, up) = (gate.matrix()?, up.matrix()?);
        let upload = |matrix: &Matrix<'_>| block_on(gpu.upload(matrix));
        Ok(Uploaded([upload(&router.matrix()?)?, upload(&Matrix::gate_and_up(&gate, &up)?)?, upload(&down.matrix()?)?]))
    }

    /// `routing` is the precision of the router's logits.
    pub fn prepare(
        &self,
        gpu: &Context,
        Uploaded(weights): &Uploaded,
        tokens: usize,
        routing: Precision,
    ) -> Result<Ops> {
        let Sizes { experts, slots, .. } = self.sizes;
        let mut logits = gpu.matmul(&weights[0]).rms_norm(&self.gains, EPSILON).precision(routing);
        let mut gate_and_up = gpu.experts(&weights[1], slots).rms_norm(&self.gains, EPSILON).gate(self.gate());
        let mut down = gpu.experts(&weights[2], slots).input_per_slot(true).sum_slots(true).accumulate(true);
        if let Some([of_router, of_gate, of_up, of_down]) = &self.biases {
            let alternating: Vec<f32> = of_gate.iter().zip(of_up).flat_map(|(&gate, &up)| [gate, up]).collect();
            (logits, gate_and_up, down) = (logits.bias(of_router), gate_and_up.bias(alternating), down.bias(of_down));
        }
        Ok(Ops {
            logits: block_on(logits.tuned_for(&[tokens]).prepare())?,
            router: block_on(gpu.router(experts, slots).prepare())?,
            gate_and_up: block_on(gate_and_up.tuned_for(&[tokens]).prepare())?,
            down: block_on(down.tuned_for(&[tokens]).prepare())?,
        })
    }

    /// The router's logits for one token, on the CPU.
    pub fn logits(&self, x: &[f32]) -> Result<Vec<f32>> {
        Ok(self.biased(0, reference::matmul(&self.matrices[0].matrix()?, &self.normed(x)?, 1)?, &[0]))
    }

    /// What the layer adds to one token, on the CPU.
    pub fn added(&self, x: &[f32], ids: &[i32], routing_weights: &[f32]) -> Result<Vec<f32>> {
        let product = |i: usize, x: &[f32], slots_per_input: usize| {
            anyhow::Ok(self.biased(i, reference::experts(&self.matrices[i].matrix()?, x, ids, slots_per_input)?, ids))
        };
        let normed = self.normed(x)?;
        let inner = reference::gate(self.gate(), &product(1, &normed, ids.len())?, &product(2, &normed, ids.len())?)?;
        Ok(reference::sum_slots(&product(3, &inner, 1)?, routing_weights, ids.len())?)
    }

    pub fn tensors<'data>(&'data self, graph: &mut GraphBuilder<'_, 'data>) -> Result<Tensors> {
        let (sizes, gains) = (self.sizes, graph.input_f32(&[self.sizes.width], &self.gains)?);
        let matrices = self.matrices.iter().map(|blocks| blocks.input(graph)).collect::<Result<_>>()?;
        let mut biases = Vec::new();
        for (i, bias) in self.biases.iter().flatten().enumerate() {
            let dims = if i == 0 { [sizes.experts, 1] } else { [bias.len() / sizes.experts, sizes.experts] };
            biases.push(graph.input_f32(&dims, bias)?);
        }
        Ok(Tensors { sizes, gains, matrices, biases })
    }

    fn gate(&self) -> Gate {
        if self.sizes.is_gpt_oss { Gate::SwiGluGptOss } else { Gate::SwiGlu }
    }

    fn normed(&self, x: &[f32]) -> Result<Vec<f32>> {
        Ok(reference::rms_norm(NormShape::new(self.sizes.width, EPSILON), &self.gains, x, None)?)
    }

    /// `sums` has a column for each of `ids`.
    fn biased(&self, matrix: usize, mut sums: Vec<f32>, ids: &[i32]) -> Vec<f32> {
        let rows = sums.len() / ids.len();
        if let Some(biases) = &self.biases {
            let biases = ids.iter().flat_map(|&id| &biases[matrix][id as usize * rows..][..rows]);
            sums.iter_mut().zip(biases).for_each(|(sum, bias)| *sum += bias);
        }
        sums
    }
}

impl Buffers {
    pub fn new(gpu: &Context, sizes: Sizes, residual: &[f32]) -> Result<Self> {
        let per_token =
            |length: usize| block_on(gpu.create_zeroed_buffer((4 * residual.len() / sizes.width * length) as u64));
        Ok(Self {
            residual: block_on(gpu.create_buffer(residual))?,
            logits: per_token(sizes.experts)?,
            ids: per_token(sizes.slots)?,
            routing_weights: per_token(sizes.slots)?,
            inner: per_token(sizes.slots * sizes.inner_width)?,
        })
    }
}

impl Ops {
    pub fn bind(&self, buffers: &Buffers, tokens: usize) -> Result<[Call; 4]> {
        let Buffers { residual, logits, ids, routing_weights, inner } = buffers;
        Ok([
            self.logits.bind(residual, logits, tokens)?,
            self.router.bind(logits, ids, routing_weights, tokens)?,
            self.gate_and_up.bind(residual, ids, inner, tokens)?,
            self.down.bind_summed(inner, ids, routing_weights, residual, tokens)?,
        ])
    }
}

impl Tensors {
    /// The residual after the layer. The ops and their order are those that ggml's back ends know how to fuse.
    pub fn apply(&self, graph: &mut GraphBuilder<'_, '_>, residual: Tensor, tokens: usize) -> Result<Tensor> {
        let normed = graph.rms_norm(residual, self.gains, EPSILON)?;
        let (ids, weights) = self.route(graph, normed, tokens)?;
        let product = |graph: &mut GraphBuilder<'_, '_>, i: usize, x: Tensor| {
            let sums = graph.mul_mat_id(self.matrices[i], x, ids)?;
            self.biases.get(i).map_or(Ok(sums), |&bias| graph.add_id(sums, bias, ids))
        };
        let x = graph.reshape(normed, &[self.sizes.width, 1, tokens])?;
        let (gate, up) = (product(graph, 1, x)?, product(graph, 2, x)?);
        let inner = if self.sizes.is_gpt_oss {
            graph.swiglu_oai(gate, up, 1.702, 7.0)?
        } else {
            graph.swiglu_split(gate, up)?
        };
        let results = product(graph, 3, inner)?;
        let weighted = graph.mul(results, weights)?;
        let sum = graph.sum_slots(weighted)?;
        graph.add(sum, residual)
    }

    /// The ids `[U, T]` and their weights `[1, U, T]`.
    fn route(&self, graph: &mut GraphBuilder<'_, '_>, normed: Tensor, tokens: usize) -> Result<(Tensor, Tensor)> {
        let Sizes { experts, slots, is_gpt_oss, .. } = self.sizes;
        let logits = graph.mul_mat(self.matrices[0], normed)?;
        let scores = if is_gpt_oss { graph.add(logits, self.biases[0])? } else { graph.soft_max(logits)? };
        let rows = graph.reshape(scores, &[1, experts, tokens])?;
        let ids = graph.top_k(scores, slots)?;
        let chosen = graph.get_rows(rows, ids)?;
        let chosen = graph.reshape(chosen, &[slots, tokens])?;
        let weights = if is_gpt_oss { graph.soft_max(chosen)? } else { graph.over_sum(chosen)? };
        Ok((ids, graph.reshape(weights, &[1, slots, tokens])?))
    }
}
