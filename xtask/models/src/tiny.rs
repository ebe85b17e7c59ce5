//! A tiny model of each kind, in which every feature of the architecture moves the logits.

use lutquant::Format;

use crate::Recipe;

pub const TINY_MODELS: [&str; 12] = [
    "llama",
    "llama-linear",
    "llama-tekken",
    "qwen2",
    "qwen2-fused",
    "qwen3",
    "qwen3moe",
    "granitehybrid",
    "granitehybrid-dense",
    "gpt-oss",
    "qwen35",
    "qwen35moe",
];

/// What llama.cpp's figures for them are taken on: the start of the Apache licence, and a prompt.
pub const SCORED_CHUNK: usize = 64;
pub const SCORED_CHUNKS: usize = 3;
pub const GREEDY_PROMPT: &str = "Once upon a time, in the land of the";
pub const GREEDY_TOKENS: usize = 16;

/// ChatML. As Qwen3.5's does, it leads into an answer with words that later turns lack.
pub const CHAT_TEMPLATE: &str = "\
{% for message in messages %}
<|im_start|>{{ message.role }}
{{ message['content'].rstrip('\\n') }}<|im_end|>
{% endfor %}
{% if add_generation_prompt %}
<|im_start|>assistant
Well: {% endif %}";

impl Recipe {
    /// One of [`TINY_MODELS`].
    pub fn tiny(name: &str) -> Self {
        let wide_heads = [("attention.key_length", 128), ("attention.value_length", 128)];
        let experts = [("expert_count", 6), ("expert_used_count", 3), ("expert_feed_forward_length", 256)];
        match name {
            "llama" => Self { has_rope_divisors: true, ..common("llama", "llama-bpe") },
            "llama-linear" => common("llama", "llama-bpe").set("rope.scale_linear", 8f32),
            "llama-tekken" => common("llama", "tekken").with_sizes(&wide_heads).set("rope.scaling.factor", 8f32),
            "qwen2" => common("qwen2", "qwen2"),
            "qwen2-fused" => Self { is_fused: true, ..common("qwen2", "qwen2") },
            "qwen3" => Self { is_tied: true, ..common("qwen3", "qwen2") }.with_sizes(&wide_heads),
            "qwen3moe" => common("qwen3moe", "qwen2").with_sizes(&experts),
            "granitehybrid" => granite().with_sizes(&experts[..2]).set("ssm.group_count", 2u32),
            "granitehybrid-dense" => granite().set("rope.scaling.finetuned", true),
            "gpt-oss" => common("gpt-oss", "gpt-4o")
                .with_sizes(&experts)
                .with_sizes(&[("attention.sliding_window", 12), ("rope.scaling.original_context_length", 512)])
                .set("rope.scaling.type", "yarn")
                .set("rope.scaling.factor", 8f32),
            "qwen35" => qwen35("qwen35").with_sizes(&[("block_count", 4), ("nextn_predict_layers", 1)]),
            "qwen35moe" => Self { is_fused: true, ..qwen35("qwen35moe") }
                .with_sizes(&experts)
                .set("expert_shared_feed_forward_length", 256u32)
                .without("feed_forward_length"),
            _ => panic!("there is no tiny {name}"),
        }
    }
}

/// Rows are of few lengths and formats, so that the models share most of their kernels.
fn common(architecture: &'static str, pre_tokenizer: &str) -> Recipe {
    let sizes = [
        ("block_count", 2),
        ("context_length", 4096),
        ("vocab_size", 320),
        ("embedding_length", 256),
        ("feed_forward_length", 256),
        ("attention.head_count", 4),
        ("attention.head_count_kv", 2),
    ];
    // A large epsilon and a small base let both show within a few tokens.
    Recipe { formats: [Format::Iq4Nl, Format::Iq2Xxs], ..Recipe::new(architecture, &sizes) }
        .set("attention.layer_norm_rms_epsilon", 1e-2f32)
        .set("rope.freq_base", 1000f32)
        .set("tokenizer.chat_template", CHAT_TEMPLATE)
        .with_vocabulary(pre_tokenizer)
}

fn recurrent(recipe: Recipe, heads: u32, groups: u32) -> Recipe {
    let sizes = [("ssm.conv_kernel", 4), ("ssm.inner_size", 512), ("ssm.state_size", 128), ("block_count", 3)];
    recipe.with_sizes(&sizes).with_sizes(&[("ssm.time_step_rank", heads), ("ssm.group_count", groups)])
}

fn granite() -> Recipe {
    recurrent(Recipe { is_tied: true, ..common("granitehybrid", "dbrx") }, 8, 1)
        .set("attention.head_count_kv", vec![0i32, 2, 0])
        .set("expert_shared_feed_forward_length", 256u32)
        .set("rope.scaling.finetuned", false)
        .set("attention.scale", 1f32 / 32.0)
        .set("embedding_scale", 12f32)
        .set("residual_scale", 0.22f32)
        .set("logit_scale", 6f32)
}

fn qwen35(architecture: &'static str) -> Recipe {
    let heads = [("attention.head_count", 2), ("attention.head_count_kv", 1), ("rope.dimension_count", 64)];
    recurrent(common(architecture, "qwen35"), 4, 2)
        .with_sizes(&heads)
        .with_sizes(&[("attention.key_length", 256), ("attention.value_length", 256), ("full_attention_interval", 2)])
        .set("rope.dimension_sections", vec![11i32, 11, 10, 0])
        .set("attention.layer_norm_rms_epsilon", 1e-5f32)
}
