//! Tiny Llama files of random weights.

use lutquant::Format;
use lutquant::synthetic::{Random, scale_for_rms};
use lutquant_files::write::GgufWriter;
use lutquant_files::{ElementType, Model, Text, Value};

pub const LAYERS: usize = 2;
pub const WIDTH: usize = 96;
pub const ROPE_BASE: f32 = 1000.0;
pub const EPSILON: f32 = 1e-5;
pub const CONTEXT: usize = 300;
/// The printable ASCII characters, then [`WORDS`].
pub const VOCABULARY: usize = 94 + WORDS.len();
const WORDS: [&str; 7] = ["Ġ", "ab", "Ġab", "12", "<end>", "Ã", "©"];

pub struct Tiny {
    pub heads: usize,
    pub kv_heads: usize,
    pub head_size: usize,
    /// The numbers of a head that the rotary embedding turns.
    pub turning: usize,
    pub is_tied: bool,
}

impl Tiny {
    pub const GROUPED: Self = Self { heads: 6, kv_heads: 2, head_size: 64, turning: 64, is_tied: false };
    pub const ODD: Self = Self { heads: 2, kv_heads: 2, head_size: 80, turning: 48, is_tied: true };

    pub fn model(&self) -> Model {
        Model::from_bytes(self.bytes(&[], None)).unwrap()
    }

    /// The file, with some metadata replaced and perhaps one more vector.
    pub fn bytes(&self, replaced: &[(&str, Value)], extra: Option<&str>) -> Vec<u8> {
        let mut writer = GgufWriter::new();
        for (key, value) in self.metadata() {
            writer.metadata(key, replaced.iter().find(|(other, _)| *other == key).map_or(value, |new| new.1.clone()));
        }
        let (mut random, mut data) = (Random(9), Vec::new());
        let scale = scale_for_rms(Format::Iq4Nl, 0.12);
        for (name, shape) in self.tensors().into_iter().chain(extra.map(|name| (name.into(), vec![WIDTH]))) {
            let count = shape.iter().product();
            // The second layer cannot stack V with Q and K, nor join its gate and up.
            let (element, bytes) = match (shape.len(), name.as_str()) {
                (1, _) => {
                    (ElementType::F32, (0..count).flat_map(|_| (1.0 + random.signed() / 2.0).to_le_bytes()).collect())
                }
                (_, "blk.1.attn_v.weight" | "blk.1.ffn_up.weight") => {
                    (ElementType::Q8_0, random.blocks(Format::Q8_0, count, scale))
                }
                _ => (ElementType::IQ4_NL, random.blocks(Format::Iq4Nl, count, scale)),
            };
            writer.tensor(&name, element, &shape.iter().map(|&size| size as u64).collect::<Vec<_>>());
            data.push(bytes);
        }
        writer.to_bytes(&data.iter().map(Vec::as_slice).collect::<Vec<_>>()).unwrap()
    }

    fn metadata(&self) -> Vec<(&'static str, Value)> {
        let size = |size: usize| Value::from(size as u32);
        let characters = ('!'..='~').map(|character| Text::from(character.to_string().as_str()));
        let types: Vec<i32> = (0..VOCABULARY).map(|token| if token == 98 { 3 } else { 1 }).collect();
        vec![
            ("general.architecture", "llama".into()),
            ("llama.block_count", size(LAYERS)),
            ("llama.context_length", size(CONTEXT)),
            ("llama.embedding_length", size(WIDTH)),
            ("llama.feed_forward_length", size(WIDTH)),
            ("llama.attention.head_count", size(self.heads)),
            ("llama.attention.head_count_kv", size(self.kv_heads)),
            ("llama.attention.key_length", size(self.head_size)),
            ("llama.attention.layer_norm_rms_epsilon", EPSILON.into()),
            ("llama.rope.dimension_count", size(self.turning)),
            ("llama.rope.freq_base", ROPE_BASE.into()),
            ("llama.rope.scaling.type", "none".into()),
            ("tokenizer.ggml.model", "gpt2".into()),
            ("tokenizer.ggml.pre", "smollm".into()),
            ("tokenizer.ggml.tokens", characters.chain(WORDS.map(Text::from)).collect::<Vec<_>>().into()),
            ("tokenizer.ggml.token_type", types.into()),
            ("tokenizer.ggml.merges", ["a b", "Ġ ab", "1 2"].map(Text::from).to_vec().into()),
            ("tokenizer.ggml.bos_token_id", size(98)),
            ("tokenizer.ggml.eos_token_id", size(98)),
        ]
    }

    fn tensors(&self) -> Vec<(String, Vec<usize>)> {
        let (q_size, kv_size) = (self.heads * self.head_size, self.kv_heads * self.head_size);
        let layer = [
            ("attn_norm", vec![WIDTH]),
            ("attn_q", vec![q_size, WIDTH]),
            ("attn_k", vec![kv_size, WIDTH]),
            ("attn_v", vec![kv_size, WIDTH]),
            ("attn_output", vec![WIDTH, q_size]),
            ("ffn_norm", vec![WIDTH]),
            ("ffn_gate", vec![WIDTH, WIDTH]),
            ("ffn_up", vec![WIDTH, WIDTH]),
            ("ffn_down", vec![WIDTH, WIDTH]),
        ];
        let mut ends = vec![
            ("token_embd", vec![VOCABULARY, WIDTH]),
            ("output_norm", vec![WIDTH]),
            ("rope_freqs", vec![self.turning / 2]),
        ];
        ends.extend((!self.is_tied).then(|| ("output", vec![VOCABULARY, WIDTH])));
        let layers =
            (0..LAYERS).flat_map(|at| layer.clone().map(|(part, shape)| (format!("blk.{at}.{part}.weight"), shape)));
        ends.into_iter().map(|(name, shape)| (format!("{name}.weight"), shape)).chain(layers).collect()
    }
}
