//! Writes a Llama GGUF file of random blocks, which we and llama-bench can both run.

use std::fs::File;
use std::io::Write;

use anyhow::Result;
use lutquant::Format;
use lutquant::synthetic::{Random, scale_for_rms};
use lutquant_files::ElementType;
use lutquant_files::write::GgufWriter;
use rayon::prelude::*;

pub struct Shape {
    layers: u32,
    width: u32,
    feed_forward: u32,
    heads: u32,
    kv_heads: u32,
    pub vocabulary: u32,
}

pub const LLAMA_3_8B: Shape =
    Shape { layers: 32, width: 4096, feed_forward: 14336, heads: 32, kv_heads: 8, vocabulary: 128_256 };
pub const TINY: Shape = Shape { layers: 2, width: 256, feed_forward: 512, heads: 4, kv_heads: 2, vocabulary: 512 };

/// The rows that one thread makes at a time.
const PIECE_ROWS: usize = 128;

/// Every matrix is in `format`. The file has no vocabulary, since benchmarks feed token ids.
pub fn write(file: &File, shape: &Shape, format: Format) -> Result<()> {
    let mut writer = GgufWriter::new();
    writer.metadata("general.architecture", "llama").metadata("tokenizer.ggml.model", "no_vocab");
    writer.metadata("llama.rope.freq_base", 500_000f32).metadata("llama.attention.layer_norm_rms_epsilon", 1e-5f32);
    for (key, size) in [
        ("block_count", shape.layers),
        ("context_length", 8192),
        ("embedding_length", shape.width),
        ("feed_forward_length", shape.feed_forward),
        ("attention.head_count", shape.heads),
        ("attention.head_count_kv", shape.kv_heads),
        ("vocab_size", shape.vocabulary),
    ] {
        writer.metadata(&format!("llama.{key}"), size);
    }
    let tensors = shape.tensors();
    for (name, sizes) in &tensors {
        let element = if sizes.len() == 1 { ElementType::F32 } else { ElementType::from_ggml_id(format.ggml_id()) };
        writer.tensor(&format!("{name}.weight"), element, &sizes.iter().map(|&size| size.into()).collect::<Vec<_>>());
    }

    // At this scale a matmul of normed activations keeps their size.
    let scale = scale_for_rms(format, (shape.width as f32).sqrt().recip());
    let mut data = writer.write_header(file)?;
    for (index, (_, sizes)) in tensors.iter().enumerate() {
        let [rows, length] = sizes[..] else {
            data.write_all(bytemuck::cast_slice(&vec![1f32; sizes[0] as usize]))?;
            continue;
        };
        let piece = |first: usize| {
            let weights = PIECE_ROWS.min(rows as usize - first) * length as usize;
            Random((index as u64) << 32 | first as u64).blocks(format, weights, scale)
        };
        let pieces: Vec<Vec<u8>> = (0..rows as usize).into_par_iter().step_by(PIECE_ROWS).map(piece).collect();
        pieces.iter().try_for_each(|piece| data.write_all(piece))?;
    }
    Ok(data.finish().map(drop)?)
}

impl Shape {
    fn tensors(&self) -> Vec<(String, Vec<u32>)> {
        let Self { width, feed_forward, vocabulary, .. } = *self;
        let kv_size = width / self.heads * self.kv_heads;
        let layer = [
            ("attn_norm", vec![width]),
            ("attn_q", vec![width, width]),
            ("attn_k", vec![kv_size, width]),
            ("attn_v", vec![kv_size, width]),
            ("attn_output", vec![width, width]),
            ("ffn_norm", vec![width]),
            ("ffn_gate", vec![feed_forward, width]),
            ("ffn_up", vec![feed_forward, width]),
            ("ffn_down", vec![width, feed_forward]),
        ];
        let ends = [
            ("token_embd", vec![vocabulary, width]),
            ("output_norm", vec![width]),
            ("output", vec![vocabulary, width]),
        ];
        let layers =
            (0..self.layers).flat_map(|at| layer.clone().map(|(part, sizes)| (format!("blk.{at}.{part}"), sizes)));
        ends.map(|(name, sizes)| (name.to_owned(), sizes)).into_iter().chain(layers).collect()
    }
}
