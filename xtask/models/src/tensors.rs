//! The tensors of each architecture, under llama.cpp's names.

use lutquant::Format;

use crate::Recipe;
use crate::weights::{Fill, Planned};

/// About the size of the logits of tokens that print.
const LOGIT_SIZE: f32 = 3.0;

struct List<'a> {
    recipe: &'a Recipe,
    width: usize,
    layer: Option<usize>,
    tensors: Vec<Planned>,
}

pub fn list(recipe: &Recipe) -> Vec<Planned> {
    let mut list = List { recipe, width: recipe.size("embedding_length"), layer: None, tensors: Vec::new() };
    list.ends();
    for layer in 0..recipe.size("block_count") {
        list.layer = Some(layer);
        list.block(layer);
    }
    list.tensors
}

impl List<'_> {
    fn ends(&mut self) {
        let (recipe, width) = (self.recipe, self.width);
        let (shape, format) = ([recipe.vocabulary_size(), width], recipe.formats[0]);
        let embedding_gain = (width as f32).sqrt() / recipe.factor("embedding_scale").unwrap_or(1.0);
        let logit_gain = LOGIT_SIZE * recipe.factor("logit_scale").unwrap_or(1.0);
        if recipe.is_tied {
            self.add("token_embd.weight", &shape, Fill::Table(format, embedding_gain));
            // With gains of one sign, every token would predict itself.
            self.add("output_norm.weight", &[width], Fill::Signed(logit_gain / embedding_gain));
        } else {
            self.add("token_embd.weight", &shape, Fill::Matrix(format, embedding_gain));
            self.norm("output_norm", &[width]);
            self.add("output.weight", &shape, Fill::Table(format, logit_gain));
        }
        if recipe.has_rope_divisors {
            self.add("rope_freqs.weight", &[self.head_size() / 2], Fill::Uniform(1.0, 8.0));
        }
    }

    fn block(&mut self, layer: usize) {
        let (recipe, width) = (self.recipe, self.width);
        let kv_heads =
            recipe.keys["attention.head_count_kv"].as_array().and_then(|by_layer| by_layer.get(layer)?.as_u64());
        let drafts = layer + recipe.size("nextn_predict_layers") >= recipe.size("block_count");
        self.norm("attn_norm", &[width]);
        match kv_heads.map_or(recipe.size("attention.head_count_kv"), |heads| heads as usize) {
            0 => self.mamba(),
            _ if self.is("qwen35")
                && !drafts
                && !(layer + 1).is_multiple_of(recipe.size("full_attention_interval")) =>
            {
                self.delta_net()
            }
            kv_heads => self.attention(kv_heads),
        }
        self.norm(if self.is("qwen35") || self.is("gpt-oss") { "post_attention_norm" } else { "ffn_norm" }, &[width]);
        self.feed_forward();
        if drafts {
            self.matrix("nextn.eh_proj", &[width, 2 * width], 1.0, false);
            ["nextn.enorm", "nextn.hnorm", "nextn.shared_head_norm"]
                .into_iter()
                .for_each(|name| self.norm(name, &[width]));
        }
    }

    fn attention(&mut self, kv_heads: usize) {
        let (heads, size, width) = (self.recipe.size("attention.head_count"), self.head_size(), self.width);
        let (q_rows, kv_rows) = (heads * size * if self.is("qwen35") { 2 } else { 1 }, kv_heads * size);
        let has_biases = self.is("qwen2") || self.is("gpt-oss");
        // Scores of size 1.5, whatever they are scaled by.
        let query_gain = self.recipe.factor("attention.scale").map_or(1.5, |scale| 1.5 / scale / (size as f32).sqrt());
        if self.recipe.is_fused && !self.is("qwen35") {
            self.matrix("attn_qkv", &[q_rows + 2 * kv_rows, width], 1.0, has_biases);
        } else {
            self.matrix("attn_q", &[q_rows, width], query_gain, has_biases);
            self.matrix("attn_k", &[kv_rows, width], 1.0, has_biases);
            self.matrix("attn_v", &[kv_rows, width], 1.0, has_biases);
        }
        self.matrix("attn_output", &[width, heads * size], self.block_gain(0), self.is("gpt-oss"));
        if self.is("qwen3") {
            self.add("attn_q_norm.weight", &[size], Fill::Uniform(0.75, 2.25));
            self.norm("attn_k_norm", &[size]);
        }
        if self.is("gpt-oss") {
            self.add("attn_sinks.weight", &[heads], Fill::Uniform(1.0, 6.0));
        }
    }

    fn mamba(&mut self) {
        let [inner, heads, groups, channels] = self.recurrence();
        self.matrix("ssm_in", &[inner + channels + heads, self.width], 1.0, false);
        self.add("ssm_conv1d.bias", &[channels], Fill::Uniform(-0.5, 0.5));
        self.add("ssm_a", &[heads, 1], Fill::Uniform(-1.5, -0.05));
        self.add("ssm_d", &[heads, 1], Fill::Uniform(1.0, 4.0));
        self.norm("ssm_norm", &[groups, inner / groups]);
    }

    fn delta_net(&mut self) {
        let [inner, heads, _, channels] = self.recurrence();
        for (name, rows) in [("attn_qkv", channels), ("attn_gate", inner), ("ssm_alpha", heads), ("ssm_beta", heads)] {
            self.matrix(name, &[rows, self.width], 1.0, false);
        }
        self.add("ssm_a", &[heads], Fill::Uniform(-1.5, -0.05));
        self.norm("ssm_norm", &[inner / heads]);
    }

    /// Adds what both recurrent blocks have. Gives their inner size, heads, groups and convolved channels.
    fn recurrence(&mut self) -> [usize; 4] {
        let [inner, heads, groups, state_size, taps] =
            ["inner_size", "time_step_rank", "group_count", "state_size", "conv_kernel"]
                .map(|key| self.recipe.size(&format!("ssm.{key}")));
        let channels = inner + 2 * groups * state_size;
        self.add("ssm_conv1d.weight", &[channels, taps], Fill::Signed(0.5));
        self.add("ssm_dt.bias", &[heads], Fill::Uniform(-2.5, -0.5));
        self.matrix("ssm_out", &[self.width, inner], self.block_gain(0) / 2.0, false);
        [inner, heads, groups, channels]
    }

    fn feed_forward(&mut self) {
        let (recipe, width) = (self.recipe, self.width);
        let [experts, length, shared_length] =
            ["expert_count", "expert_feed_forward_length", "expert_shared_feed_forward_length"]
                .map(|key| recipe.size(key));
        let length = if length > 0 { length } else { recipe.size("feed_forward_length") };
        if experts == 0 {
            return self.network("", &[], length);
        }
        self.add("ffn_gate_inp.weight", &[experts, width], Fill::Router);
        if self.is("gpt-oss") {
            self.add("ffn_gate_inp.bias", &[experts], Fill::Uniform(-0.4, 0.4));
        }
        self.network("_exps", &[experts], length);
        if shared_length > 0 {
            self.network("_shexp", &[], shared_length);
        }
        if self.is("qwen35") {
            self.add("ffn_gate_inp_shexp.weight", &[width], Fill::Router);
        }
    }

    fn network(&mut self, suffix: &str, experts: &[usize], length: usize) {
        // gpt-oss must reach its clamps.
        let (width, has_biases, gain) = (self.width, self.is("gpt-oss"), if self.is("gpt-oss") { 4.0 } else { 1.0 });
        let inputs: &[_] =
            if self.recipe.is_fused && !experts.is_empty() { &[("gate_up", 2)] } else { &[("gate", 1), ("up", 1)] };
        for (name, parts) in inputs {
            self.matrix(
                &format!("ffn_{name}{suffix}"),
                &[experts, &[parts * length, width]].concat(),
                gain,
                has_biases,
            );
        }
        let down_gain = self.block_gain(1) / (gain * gain);
        self.matrix(&format!("ffn_down{suffix}"), &[experts, &[width, length]].concat(), down_gain, has_biases);
    }

    fn matrix(&mut self, name: &str, shape: &[usize], gain: f32, has_bias: bool) {
        let is_apart = ["attn_v", "ssm_beta", "ffn_up"].iter().any(|start| name.starts_with(start));
        let format: Format =
            self.recipe.formats[usize::from(is_apart && self.layer.is_some_and(|layer| layer % 2 == 1))];
        self.add(&format!("{name}.weight"), shape, Fill::Matrix(format, gain));
        if has_bias {
            self.add(&format!("{name}.bias"), &shape[..shape.len() - 1], Fill::Signed(0.4 * gain));
        }
    }

    fn norm(&mut self, name: &str, shape: &[usize]) {
        self.add(&format!("{name}.weight"), shape, Fill::Uniform(0.5, 1.5));
    }

    fn add(&mut self, name: &str, shape: &[usize], fill: Fill) {
        let name = self.layer.map_or_else(|| name.into(), |layer| format!("blk.{layer}.{name}"));
        self.tensors.push(Planned { name, shape: shape.into(), fill });
    }

    /// That of a layer's first block, or of its second.
    fn block_gain(&self, block: usize) -> f32 {
        self.recipe.gains[block] / self.recipe.factor("residual_scale").unwrap_or(1.0)
    }

    fn head_size(&self) -> usize {
        let stated = Some(self.recipe.size("attention.key_length")).filter(|&size| size > 0);
        stated.unwrap_or(self.width / self.recipe.size("attention.head_count"))
    }

    /// `qwen3` covers `qwen3moe`, `qwen35` and `qwen35moe` too.
    fn is(&self, family: &str) -> bool {
        self.recipe.architecture.starts_with(family)
    }
}
