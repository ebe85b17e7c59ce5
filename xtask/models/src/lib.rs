//! GGUF models of random weights, which both lutquant-llama and llama.cpp run. They are the same on every platform.
//!
//! This crate lists each architecture's tensors by itself, so that it does not share a mistake with lutquant-llama.
#![allow(missing_docs, reason = "only this workspace uses it")]

mod real;
mod scripted;
mod tensors;
mod tiny;
mod vocabulary;
mod weights;

use std::collections::BTreeMap;
use std::io::{self, Write};

use lutquant::Format;
use lutquant_files::write::GgufWriter;
use lutquant_files::{ElementType, Value};
pub use real::REAL_MODELS;
pub use tiny::{CHAT_TEMPLATE, GREEDY_PROMPT, GREEDY_TOKENS, SCORED_CHUNK, SCORED_CHUNKS, TINY_MODELS};
pub use vocabulary::{PRE_TOKENIZERS, tricky_text};

/// A model before its weights are drawn.
#[derive(Clone)]
pub struct Recipe {
    architecture: &'static str,
    /// Those of the architecture lack its name.
    keys: BTreeMap<String, Value>,
    /// Whether the embeddings serve as the output.
    is_tied: bool,
    has_rope_divisors: bool,
    /// Whether Q, K and V are one tensor, and so are the experts' gate and up.
    is_fused: bool,
    /// That of the matrices, and that of a few in odd layers, which can then not be joined with their neighbours.
    formats: [Format; 2],
    /// About the size of what attention and recurrent blocks add to the residual, and of what the others add.
    gains: [f32; 2],
    /// For each of the first tokens, whether it prints as ASCII. Only those get large logits.
    printable: Vec<bool>,
}

/// A tensor, with its bytes.
pub struct Tensor {
    pub name: String,
    pub element_type: ElementType,
    pub shape: Vec<u64>,
    pub bytes: Vec<u8>,
}

impl Recipe {
    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.keys.insert(key.into(), value.into());
        self
    }

    pub fn without(mut self, key: &str) -> Self {
        self.keys.remove(key);
        self
    }

    pub fn in_format(self, format: Format) -> Self {
        Self { formats: [format; 2], ..self }
    }

    pub fn vocabulary_size(&self) -> usize {
        self.size("vocab_size")
    }

    pub fn tensors(&self) -> Vec<Tensor> {
        tensors::list(self).iter().map(|planned| planned.draw(self)).collect()
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.bytes_with(&self.tensors())
    }

    /// The file with this recipe's keys, whatever they say of `tensors`.
    pub fn bytes_with(&self, tensors: &[Tensor]) -> Vec<u8> {
        let mut writer = self.writer();
        for Tensor { name, element_type, shape, bytes } in tensors {
            writer.tensor_of_size(name, *element_type, shape, bytes.len() as u64);
        }
        writer
            .to_bytes(&tensors.iter().map(|tensor| tensor.bytes.as_slice()).collect::<Vec<_>>())
            .expect("a Vec takes all")
    }

    /// As [`Self::bytes`], with only one tensor in memory at a time.
    pub fn write(&self, file: impl Write) -> io::Result<()> {
        let (planned, mut writer) = (tensors::list(self), self.writer());
        planned.iter().for_each(|tensor| _ = writer.tensor(&tensor.name, tensor.element_type(), &tensor.wide_shape()));
        let mut data = writer.write_header(file)?;
        planned.iter().try_for_each(|tensor| data.write_all(&tensor.draw(self).bytes))?;
        data.finish().map(drop)
    }

    fn new(architecture: &'static str, sizes: &[(&str, u32)]) -> Self {
        let recipe = Self {
            architecture,
            keys: BTreeMap::from([("general.architecture".into(), architecture.into())]),
            is_tied: false,
            has_rope_divisors: false,
            is_fused: false,
            formats: [Format::Iq4Nl; 2],
            gains: [1.0; 2],
            printable: Vec::new(),
        };
        recipe.with_sizes(sizes)
    }

    fn with_sizes(self, sizes: &[(&str, u32)]) -> Self {
        sizes.iter().fold(self, |recipe, &(key, size)| recipe.set(key, size))
    }

    fn writer(&self) -> GgufWriter {
        let mut writer = GgufWriter::new();
        for (key, value) in &self.keys {
            let is_whole = ["general.", "split.", "tokenizer."].iter().any(|start| key.starts_with(start));
            writer
                .metadata(&if is_whole { key.clone() } else { format!("{}.{key}", self.architecture) }, value.clone());
        }
        writer
    }

    /// 0 if the key is absent.
    fn size(&self, key: &str) -> usize {
        self.keys.get(key).and_then(Value::as_u64).unwrap_or(0) as usize
    }

    fn factor(&self, key: &str) -> Option<f32> {
        self.keys.get(key).and_then(Value::as_f32)
    }
}
