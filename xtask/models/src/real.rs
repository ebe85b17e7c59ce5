//! Models in the sizes of real ones, from their published configurations.

use crate::Recipe;

/// Llama-3-8B comes first. `1B` is Llama-3.2-1B.
pub const REAL_MODELS: [&str; 8] = [
    "Llama-3-8B",
    "Qwen2.5-7B-Instruct",
    "Mistral-Small-24B-2501",
    "granite-4.0-h-tiny",
    "gpt-oss-20b",
    "Qwen3-30B-A3B",
    "Qwen3.5-9B",
    "1B",
];

impl Recipe {
    /// One of [`REAL_MODELS`]. It has no vocabulary, since benchmarks feed token ids.
    pub fn real(name: &str) -> Self {
        let experts = |count, used, length| {
            [("expert_count", count), ("expert_used_count", used), ("expert_feed_forward_length", length)]
        };
        let recurrent = |inner, heads, groups| {
            let sizes = [("ssm.inner_size", inner), ("ssm.time_step_rank", heads), ("ssm.group_count", groups)];
            [&sizes[..], &[("ssm.state_size", 128), ("ssm.conv_kernel", 4)]].concat()
        };
        match name {
            "Llama-3-8B" => common("llama", [32, 4096, 14336, 128_256], [32, 8, 128], 5e5),
            "1B" => Self { is_tied: true, ..common("llama", [16, 2048, 8192, 128_256], [32, 8, 64], 5e5) },
            "Qwen2.5-7B-Instruct" => common("qwen2", [28, 3584, 18944, 152_064], [28, 4, 128], 1e6),
            "Mistral-Small-24B-2501" => common("llama", [40, 5120, 32768, 131_072], [32, 8, 128], 1e8),
            "Qwen3-30B-A3B" => {
                common("qwen3moe", [48, 2048, 6144, 151_936], [32, 4, 128], 1e6).with_sizes(&experts(128, 8, 768))
            }
            "gpt-oss-20b" => common("gpt-oss", [24, 2880, 2880, 201_088], [64, 8, 64], 1.5e5)
                .with_sizes(&experts(32, 4, 2880))
                .with_sizes(&[("attention.sliding_window", 128), ("rope.scaling.original_context_length", 4096)])
                .set("rope.scaling.type", "yarn")
                .set("rope.scaling.factor", 32f32),
            "granite-4.0-h-tiny" => {
                Self { is_tied: true, ..common("granitehybrid", [40, 1536, 512, 100_352], [12, 4, 128], 1e4) }
                    .with_sizes(&experts(64, 6, 512)[..2])
                    .with_sizes(&recurrent(3072, 48, 1))
                    .set(
                        "attention.head_count_kv",
                        (0..40).map(|layer| if layer % 10 == 5 { 4 } else { 0 }).collect::<Vec<i32>>(),
                    )
                    .set("expert_shared_feed_forward_length", 1024u32)
                    .set("rope.scaling.finetuned", false)
                    .set("attention.scale", 1f32 / 128.0)
                    .set("embedding_scale", 12f32)
                    .set("residual_scale", 0.22f32)
                    .set("logit_scale", 6f32)
            }
            "Qwen3.5-9B" => common("qwen35", [32, 4096, 12288, 248_320], [16, 4, 256], 1e7)
                .with_sizes(&recurrent(4096, 32, 16))
                .with_sizes(&[("full_attention_interval", 4), ("rope.dimension_count", 64)])
                .set("rope.dimension_sections", vec![11i32, 11, 10, 0]),
            _ => panic!("there is no {name}"),
        }
    }

    /// Two layers of the same sizes, one of each kind, and a small vocabulary.
    pub fn shallow(self) -> Self {
        let most = [("block_count", 2), ("vocab_size", 32768), ("full_attention_interval", 2)];
        let kv_heads = self.keys["attention.head_count_kv"].as_array();
        let kv_heads = kv_heads.and_then(|by_layer| by_layer.iter().filter_map(|heads| heads.as_i64()).max());
        kv_heads
            .into_iter()
            .fold(self.at_most(&most), |recipe, heads| recipe.set("attention.head_count_kv", vec![0, heads as i32]))
    }

    fn at_most(self, most: &[(&str, u32)]) -> Self {
        let sizes: Vec<(&str, u32)> =
            most.iter().copied().filter(|&(key, most)| self.size(key) > most as usize).collect();
        self.with_sizes(&sizes)
    }

    /// The same kind of model in sizes that a software adapter runs at once.
    pub fn shrunk(self) -> Self {
        // llama.cpp loads a qwen2 only if its heads, of 128 numbers, add up to its width.
        let heads = if self.architecture == "qwen2" { 2 } else { 8 };
        let most = [
            ("block_count", 6),
            ("vocab_size", 512),
            ("embedding_length", 256),
            ("feed_forward_length", 256),
            ("expert_feed_forward_length", 256),
            ("expert_shared_feed_forward_length", 256),
            ("expert_count", 8),
            ("attention.head_count", heads),
            ("attention.head_count_kv", heads),
            ("ssm.inner_size", 512),
            ("ssm.time_step_rank", 4),
            ("ssm.group_count", 2),
        ];
        let kv_heads = self.keys["attention.head_count_kv"].as_array().map(|by_layer| by_layer.iter().take(6));
        let kv_heads =
            kv_heads.map(|heads| heads.filter_map(|heads| Some(heads.as_i64()? as i32)).collect::<Vec<i32>>());
        kv_heads.into_iter().fold(self.at_most(&most), |recipe, heads| recipe.set("attention.head_count_kv", heads))
    }
}

fn common(
    architecture: &'static str,
    [layers, width, hidden, vocabulary]: [u32; 4],
    [heads, kv_heads, head_size]: [u32; 3],
    base: f32,
) -> Recipe {
    let sizes = [
        ("block_count", layers),
        ("context_length", 32768),
        ("embedding_length", width),
        ("feed_forward_length", hidden),
        ("vocab_size", vocabulary),
        ("attention.head_count", heads),
        ("attention.head_count_kv", kv_heads),
        ("attention.key_length", head_size),
        ("attention.value_length", head_size),
    ];
    // Random attention gives all tokens much the same result. If that outweighed what is their own, they would all pick
    // the same experts, which is far cheaper than what real ones do.
    Recipe { gains: [0.1, 0.3], ..Recipe::new(architecture, &sizes) }
        .set("attention.layer_norm_rms_epsilon", 1e-5f32)
        .set("rope.freq_base", base)
        .set("tokenizer.ggml.model", "no_vocab")
}
