//! The dispatches of one forward pass. They are bound once and kept: the tokens and their position are in buffers.

use anyhow::Result;
use lutquant::wgpu::{self, Buffer, BufferUsages, ComputePipeline};
use lutquant::{Call, Context, Matmul, View};

use crate::kernels::{self, Dispatch, Kernels};
use crate::model::Model;
use crate::{Config, Options};

/// One step of a forward pass.
#[derive(Clone)]
pub struct Stage {
    /// What it does, the same in every layer.
    pub name: &'static str,
    work: Work,
}

#[derive(Clone)]
enum Work {
    Library(Call),
    App(Dispatch),
}

impl Stage {
    /// Whether it is one of lutquant's ops, rather than one of the app's shaders.
    pub fn is_library(&self) -> bool {
        matches!(self.work, Work::Library(_))
    }

    /// Both kinds share a compute pass.
    pub fn record(&self, pass: &mut wgpu::ComputePass<'_>) {
        match &self.work {
            Work::Library(call) => call.record(pass),
            Work::App(dispatch) => dispatch.record(pass),
        }
    }
}

/// What all layers work in. Each holds a column for every token of a batch, unless it says otherwise.
pub struct Buffers {
    /// A [`Batch`](kernels::Batch).
    pub batch: Buffer,
    pub tokens: Buffer,
    pub logits: Buffer,
    /// A cosine and a sine for each position and pair.
    rotations: Buffer,
    residual: Buffer,
    normed: Buffer,
    qkv: Buffer,
    attended: Buffer,
    /// Empty, unless a layer has its gate apart.
    gates: Buffer,
    gated: Buffer,
}

impl Buffers {
    pub async fn new(gpu: &Context, config: &Config, model: &Model, options: Options) -> Result<Self> {
        let has_gates = model.layers.iter().any(|layer| layer.is_gate_apart);
        let columns = |length: usize| gpu.create_zeroed_buffer(4 * options.batch as u64 * length as u64);
        let logits = if options.all_logits { options.batch } else { 1 } as u64 * config.vocabulary as u64;
        let angles = (0..options.context).flat_map(|at| config.frequencies.iter().map(move |step| at as f64 * step));
        let rotations: Vec<[f32; 2]> = angles.map(|angle| [angle.cos() as f32, angle.sin() as f32]).collect();
        Ok(Self {
            batch: uniform(gpu, [0; 4]),
            tokens: columns(1).await?,
            logits: gpu.create_zeroed_buffer((4 * logits).next_multiple_of(16)).await?,
            rotations: gpu.create_buffer(&rotations).await?,
            residual: columns(config.width).await?,
            normed: columns(config.width).await?,
            qkv: columns(config.qkv_sizes().iter().sum()).await?,
            attended: columns(config.qkv_sizes()[0]).await?,
            gates: columns(if has_gates { config.feed_forward } else { 0 }).await?,
            gated: columns(config.feed_forward).await?,
        })
    }
}

/// Collects the stages of a pass.
pub struct Binder<'a> {
    pub gpu: &'a Context,
    pub config: &'a Config,
    pub kernels: &'a Kernels,
    pub buffers: &'a Buffers,
    pub stages: Vec<Stage>,
}

impl Binder<'_> {
    /// A pass over `count` tokens that gives the logits of the last `outputs`. With one output it also picks the next
    /// token and makes it the next pass's input, so that the host need not wait for it.
    pub fn bind(mut self, model: &Model, count: usize, outputs: usize) -> Result<Vec<Stage>> {
        let Self { config, kernels, .. } = self;
        let Buffers { batch, tokens, logits, rotations, residual, normed, qkv, attended, gates, gated } = self.buffers;
        let (first_token, first_output) = (uniform(self.gpu, [0; 4]), uniform(self.gpu, [(count - outputs) as u32; 4]));
        let norm = |binder: &mut Self, first, gains, columns| {
            binder.app("norm", &kernels.rms_norm, &[first, residual, gains, normed], [columns, 1]);
        };

        self.library("embedding", model.embedding.bind(tokens, residual, count)?);
        for (index, layer) in model.layers.iter().enumerate() {
            let ([output, gate_and_up, down], rest) = layer.matmuls.split_first_chunk().expect("a whole layer");
            let (gate, qkv_ops) = rest.split_at(layer.is_gate_apart.into());
            norm(&mut self, &first_token, &layer.attention_norm, count);
            self.library("qkv", self.bind_qkv(qkv_ops, count)?);
            let (keys, values) = (&layer.keys, &layer.values);
            if count == 1 {
                let buffers = [batch, rotations, qkv, keys, values, attended];
                self.app("attention", &kernels.attend_one, &buffers, [config.heads, 1]);
            } else {
                self.app("rotation", &kernels.rotate_and_cache, &[batch, rotations, qkv, keys, values], [count, 1]);
                let workgroups = kernels::attention_workgroups(config, count);
                self.app("attention", &kernels.attend_many, &[batch, qkv, keys, values, attended], workgroups);
            }

            // Once the last layer has cached its keys and values, only the tokens that give logits matter.
            let (first, columns) =
                if index + 1 < model.layers.len() { (&first_token, count) } else { (&first_output, outputs) };
            let skipped = |length: usize| 4 * (count - columns) as u64 * length as u64;
            let sums = residual.slice(skipped(config.width)..);
            self.library(
                "attention_output",
                output.bind(attended.slice(skipped(config.qkv_sizes()[0])..), sums, columns)?,
            );
            norm(&mut self, first, &layer.feed_forward_norm, columns);
            let call = match gate {
                [gate] => {
                    let outputs = [(gate, gates.into()), (&gate_and_up.with_gates(gates), gated.into())];
                    Matmul::bind_shared(normed, &outputs, columns)
                }
                _ => gate_and_up.bind(normed, gated, columns),
            };
            self.library("gate_and_up", call?);
            self.library("down", down.bind(gated, sums, columns)?);
        }
        norm(&mut self, &first_output, &model.output_norm, outputs);
        self.library("logits", model.output.bind(normed, logits, outputs)?);
        if outputs == 1 {
            self.app("arg_max", &kernels.arg_max, &[batch, logits, tokens], [1, 1]);
        }
        Ok(self.stages)
    }

    /// However many ops there are, a token's queries, keys and values end up side by side.
    fn bind_qkv(&self, ops: &[Matmul], count: usize) -> Result<Call> {
        let (mut outputs, mut offset) = (Vec::new(), 0);
        for op in ops {
            outputs.push((op, View::strided(self.buffers.qkv.slice(offset..), self.config.qkv_sizes().iter().sum())));
            offset += 4 * op.weights().descriptor().rows() as u64;
        }
        Ok(Matmul::bind_shared(&self.buffers.normed, &outputs, count)?)
    }

    fn library(&mut self, name: &'static str, call: Call) {
        self.stages.push(Stage { name, work: Work::Library(call) });
    }

    fn app(&mut self, name: &'static str, kernel: &ComputePipeline, buffers: &[&Buffer], workgroups: [usize; 2]) {
        self.stages
            .push(Stage { name, work: Work::App(Dispatch::new(self.gpu.device(), kernel, buffers, workgroups)) });
    }
}

/// A uniform that a shader may also write.
fn uniform(gpu: &Context, words: [u32; 4]) -> Buffer {
    let usage = BufferUsages::UNIFORM | BufferUsages::STORAGE | BufferUsages::COPY_DST;
    let buffer =
        gpu.device().create_buffer(&wgpu::BufferDescriptor { label: None, size: 16, usage, mapped_at_creation: false });
    gpu.queue().write_buffer(&buffer, 0, bytemuck::cast_slice(&words));
    buffer
}
