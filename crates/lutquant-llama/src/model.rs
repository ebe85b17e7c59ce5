//! Uploads a model's weights, and compiles the ops that use them.

use anyhow::{Result, bail};
use lutquant::files::Model as File;
use lutquant::wgpu::Buffer;
use lutquant::{Context, Gate, GetRows, Matmul, Matrix, Precision, ProductBuilder, prepare_all};

use crate::config::{Config, tensor, vector};
use crate::kernels;

/// What a model is loaded for. Buffers are sized, and kernels chosen, for this.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The most tokens that will be fed and generated.
    pub context: usize,
    /// The most tokens in one pass. A longer prompt takes several.
    pub batch: usize,
    /// Whether [`Llama::logits`](crate::Llama::logits) may be asked for a whole batch of them.
    pub all_logits: bool,
    /// How much the matmuls may round.
    pub precision: Precision,
}

pub struct Model {
    pub embedding: GetRows,
    pub layers: Vec<Layer>,
    pub output_norm: Buffer,
    pub output: Matmul,
    pub weight_bytes: u64,
}

pub struct Layer<Op = Matmul> {
    pub attention_norm: Buffer,
    pub feed_forward_norm: Buffer,
    pub keys: Buffer,
    pub values: Buffer,
    /// The attention's output, gate with up, and down; then the gate, if it is apart; then one to three for Q, K and V.
    pub matmuls: Vec<Op>,
    /// Whether the gate differs from the up in format, and so has a matmul of its own.
    pub is_gate_apart: bool,
}

const LAYER_TENSORS: [&str; 9] =
    ["attn_norm", "attn_q", "attn_k", "attn_v", "attn_output", "ffn_norm", "ffn_gate", "ffn_up", "ffn_down"];

impl Model {
    pub async fn load(gpu: &Context, file: &File, config: &Config, options: Options) -> Result<Self> {
        refuse_unknown_tensors(file)?;
        let table = |name| tensor(file, name, &[config.vocabulary, config.width]);
        let embedding = gpu.upload(&table("token_embd.weight")?).await?;
        let is_tied = file.info("output.weight").is_none();
        let output = if is_tied { embedding.clone() } else { gpu.upload(&table("output.weight")?).await? };
        let output_norm = gpu.create_buffer(&vector(file, "output_norm.weight", config.width)?).await?;
        let mut uploaded = Vec::new();
        for index in 0..config.layers {
            uploaded.push(Layer::upload(gpu, file, config, options, index).await?);
        }

        // Preparing all at once compiles their pipelines in parallel. Layers of one format share them.
        let prepare = |builder: ProductBuilder<'static>, columns| {
            builder.tuned_for(&[1, columns]).precision(options.precision).prepare()
        };
        let builders = uploaded.iter().flat_map(|layer| layer.matmuls.clone());
        let output = prepare(gpu.matmul(&output), if options.all_logits { options.batch } else { 1 });
        let mut ops = prepare_all(builders.map(|builder| prepare(builder, options.batch)).chain([output])).await?;

        let op_bytes: u64 = ops.iter().map(|op| op.weights().gpu_bytes()).sum();
        let norm_bytes = (2 * config.layers as u64 + 1) * output_norm.size();
        let weight_bytes = op_bytes + norm_bytes + if is_tied { 0 } else { embedding.gpu_bytes() };
        let layers = uploaded.into_iter().map(
            |Layer { attention_norm, feed_forward_norm, keys, values, matmuls, is_gate_apart }| {
                let matmuls = ops.drain(..matmuls.len()).collect();
                Layer { attention_norm, feed_forward_norm, keys, values, matmuls, is_gate_apart }
            },
        );
        let (layers, output) = (layers.collect(), ops.remove(0));
        Ok(Self { embedding: gpu.get_rows(&embedding).prepare().await?, layers, output_norm, output, weight_bytes })
    }
}

impl Layer<ProductBuilder<'static>> {
    async fn upload(gpu: &Context, file: &File, config: &Config, options: Options, index: usize) -> Result<Self> {
        let (&Config { width, feed_forward, .. }, [q_size, kv_size, _]) = (config, config.qkv_sizes());
        let name = |part: &str| format!("blk.{index}.{part}.weight");
        let matrix = |part, rows, row_length| tensor(file, &name(part), &[rows, row_length]);

        let (gate, up) = (matrix("ffn_gate", feed_forward, width)?, matrix("ffn_up", feed_forward, width)?);
        let is_gate_apart = gate.info().element_type() != up.info().element_type();
        let mut matmuls = vec![
            gpu.matmul(&gpu.upload(&matrix("attn_output", width, q_size)?).await?).accumulate(true),
            match is_gate_apart {
                true => gpu.matmul(&gpu.upload(&up).await?).gate_against(Gate::SwiGlu, feed_forward),
                false => gpu.matmul(&gpu.upload(&Matrix::gate_and_up(&gate, &up)?).await?).gate(Gate::SwiGlu),
            },
            gpu.matmul(&gpu.upload(&matrix("ffn_down", width, feed_forward)?).await?).accumulate(true),
        ];
        if is_gate_apart {
            matmuls.push(gpu.matmul(&gpu.upload(&gate).await?));
        }
        let qkv =
            [matrix("attn_q", q_size, width)?, matrix("attn_k", kv_size, width)?, matrix("attn_v", kv_size, width)?];
        for same_format in qkv.chunk_by(|a, b| a.info().element_type() == b.info().element_type()) {
            matmuls.push(gpu.matmul(&gpu.upload(&Matrix::stack(same_format)?).await?));
        }

        let cache_bytes = kernels::cache_bytes(config, options.context);
        Ok(Self {
            attention_norm: gpu.create_buffer(&vector(file, &name("attn_norm"), width)?).await?,
            feed_forward_norm: gpu.create_buffer(&vector(file, &name("ffn_norm"), width)?).await?,
            keys: gpu.create_zeroed_buffer(cache_bytes).await?,
            values: gpu.create_zeroed_buffer(cache_bytes).await?,
            matmuls,
            is_gate_apart,
        })
    }
}

/// Leaving out a bias or an expert would give wrong text and no error.
fn refuse_unknown_tensors(file: &File) -> Result<()> {
    for name in file.tensors().map(|info| info.name()) {
        match name.split('.').collect::<Vec<_>>()[..] {
            ["token_embd" | "output_norm" | "output" | "rope_freqs", "weight" | "scale" | "input_scale"] => {}
            ["blk", _, part, "weight" | "scale" | "input_scale"] if LAYER_TENSORS.contains(&part) => {}
            _ => bail!("tensor {name} is not supported: it is no part of a plain Llama model"),
        }
    }
    Ok(())
}
