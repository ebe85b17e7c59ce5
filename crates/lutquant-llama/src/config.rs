//! The sizes of a model, from its file's metadata.

use anyhow::{Context, Result, ensure};
use lutquant::files::{Model, Value};

/// The sizes of a Llama model.
#[derive(Clone, Debug)]
pub struct Config {
    /// The most tokens that the model was trained to look back on.
    pub context: usize,
    /// The number of different tokens.
    pub vocabulary: usize,
    pub(crate) layers: usize,
    pub(crate) width: usize,
    pub(crate) feed_forward: usize,
    pub(crate) heads: usize,
    pub(crate) kv_heads: usize,
    pub(crate) head_size: usize,
    pub(crate) epsilon: f32,
    /// The radians that each pair of a head's numbers turns by from one position to the next.
    pub(crate) frequencies: Vec<f64>,
}

/// Far above any real model's, and small enough that a product of two sizes cannot overflow.
const MAX_SIZE: u64 = 1 << 24;

impl Config {
    /// Refuses another architecture, and the variants of this one that the app lacks.
    pub fn of(file: &Model) -> Result<Self> {
        let architecture = text(file, "general.architecture")?;
        ensure!(architecture == "llama", "the architecture '{architecture}' is not supported, only 'llama'");
        let scaling = text(file, "llama.rope.scaling.type").unwrap_or("none");
        ensure!(scaling == "none", "the rotary scaling '{scaling}' is not supported");

        let size = |key: &str, default: Option<usize>| match file.metadata(&format!("llama.{key}")) {
            None => default.with_context(|| format!("the file lacks llama.{key}")),
            Some(value) => (value.as_u64().filter(|size| (1..=MAX_SIZE).contains(size)).map(|size| size as usize))
                .with_context(|| format!("llama.{key} is {value}, but must be a number from 1 to {MAX_SIZE}")),
        };
        let (width, heads) = (size("embedding_length", None)?, size("attention.head_count", None)?);
        let kv_heads = size("attention.head_count_kv", Some(heads))?;
        let head_size = size("attention.key_length", Some(width / heads))?;
        ensure!(heads.is_multiple_of(kv_heads), "{heads} heads cannot share {kv_heads} key and value heads evenly");
        ensure!(width.is_multiple_of(4), "the embedding length is {width}, but must be a multiple of 4");
        ensure!(
            head_size.is_multiple_of(8) && (8..=256).contains(&head_size),
            "the head size is {head_size}, but must be a multiple of 8, up to 256"
        );

        let number = |key: &str| file.metadata(key).and_then(Value::as_f64);
        let (base, turning) =
            (number("llama.rope.freq_base").unwrap_or(1e4), size("rope.dimension_count", Some(head_size))?);
        // Llama 3.1 and later slow some pairs down, to stretch the context.
        let slowing = match file.info("rope_freqs.weight") {
            Some(_) => vector(file, "rope_freqs.weight", turning / 2)?,
            None => vec![1.0; turning / 2],
        };
        let frequency = |pair: usize| {
            slowing
                .get(pair)
                .map_or(0.0, |&slowing| base.powf(-2.0 * pair as f64 / turning as f64) / f64::from(slowing))
        };
        let epsilon_key = "llama.attention.layer_norm_rms_epsilon";
        let epsilon = number(epsilon_key).filter(|epsilon| (0.0..=1.0).contains(epsilon));
        Ok(Self {
            context: size("context_length", None)?,
            vocabulary: file.tensor("token_embd.weight")?.info().row_count().try_into()?,
            layers: size("block_count", None)?,
            width,
            feed_forward: size("feed_forward_length", None)?,
            heads,
            kv_heads,
            head_size,
            epsilon: epsilon.with_context(|| format!("{epsilon_key} must be a number from 0 to 1"))? as f32,
            frequencies: (0..head_size / 2).map(frequency).collect(),
        })
    }

    /// The numbers in a token's queries, keys and values.
    pub(crate) fn qkv_sizes(&self) -> [usize; 3] {
        [self.heads, self.kv_heads, self.kv_heads].map(|heads| heads * self.head_size)
    }
}

pub(crate) fn text<'a>(file: &'a Model, key: &str) -> Result<&'a str> {
    file.metadata(key).and_then(Value::as_str).with_context(|| format!("the file lacks {key}"))
}

pub(crate) fn tensor<'a>(file: &'a Model, name: &str, shape: &[usize]) -> Result<lutquant::files::Tensor<'a>> {
    let tensor = file.tensor(name)?;
    let actual = tensor.info().shape();
    let agrees = actual.iter().copied().eq(shape.iter().map(|&size| size as u64));
    ensure!(agrees, "tensor {name} has shape {actual:?}, but the model's sizes make that {shape:?}");
    Ok(tensor)
}

pub(crate) fn vector(file: &Model, name: &str, length: usize) -> Result<Vec<f32>> {
    Ok(lutquant::reference::dequantize(&tensor(file, name, &[length])?, 0..1)?)
}
