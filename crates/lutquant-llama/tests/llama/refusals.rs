//! What cannot run, or is damaged, is named.

use lutquant::files::{ElementType, Value};
use lutquant_llama::{Error, Model, Sampling};
use xtask_models::{Recipe, Tensor};

use crate::common::*;

fn changed(name: &str, key: &str, value: impl Into<Value>) -> Vec<u8> {
    let recipe = Recipe::tiny(name);
    recipe.clone().set(key, value).bytes_with(&recipe.tensors())
}

fn edited(name: &str, edit: impl FnOnce(&mut Vec<Tensor>)) -> Vec<u8> {
    let (recipe, mut tensors) = (Recipe::tiny(name), Recipe::tiny(name).tensors());
    edit(&mut tensors);
    recipe.bytes_with(&tensors)
}

fn find<'a>(tensors: &'a mut [Tensor], name: &str) -> &'a mut Tensor {
    tensors.iter_mut().find(|tensor| tensor.name == name).unwrap()
}

fn vector(name: &str) -> Tensor {
    Tensor { name: name.into(), element_type: ElementType::F32, shape: vec![32], bytes: vec![0; 128] }
}

#[test]
fn opening_refuses_what_is_not_supported() {
    for (file, cause) in [
        (
            changed("llama", "general.architecture", "mamba\n"),
            r"the architecture 'mamba\n' is not supported: only llama, ",
        ),
        (changed("llama", "rope.scaling.type", "longrope"), "the rotary scaling 'longrope'"),
        (changed("llama", "expert_count", 8u32), "llama.expert_count = 8"),
        (changed("llama", "attention.key_length", 20u32), "the head size 20"),
        (changed("llama", "attention.value_length", 32u32), "llama.attention.value_length = 32"),
        (changed("llama", "attention.causal", false), "llama.attention.causal = false"),
        (changed("qwen2", "final_logit_softcapping", 30f32), "qwen2.final_logit_softcapping = 30"),
        (changed("qwen3moe", "expert_count", 513u32), "qwen3moe.expert_count = 513"),
        (changed("gpt-oss", "rope.freq_base_swa", 10f32), "gpt-oss.rope.freq_base_swa = 10"),
        (
            changed("qwen35", "rope.dimension_sections", vec![8i32, 8, 8, 8]),
            "qwen35.rope.dimension_sections = [8, 8, 8, 8]",
        ),
        (edited("qwen2", |all| all.push(vector("blk.0.attn_q_norm.weight"))), "tensor blk.0.attn_q_norm.weight"),
        (edited("qwen2", |all| all.push(vector("rope_freqs.weight"))), "tensor rope_freqs.weight"),
        (
            edited("llama", |all| find(all, "output_norm.weight").element_type = ElementType::from_ggml_id(26)),
            "tensor output_norm.weight",
        ),
    ] {
        let error = open(file).fail();
        assert!(matches!(error, Error::Unsupported { .. }) && error.to_string().starts_with(cause), "{error}");
    }
}

#[test]
fn opening_refuses_what_is_malformed() {
    for (file, cause) in [
        (
            changed("llama", "block_count", 1u32),
            "llama.block_count is 1, but the file has tensor blk.1.attn_norm.weight",
        ),
        (changed("llama", "block_count", 3u32), "the file lacks tensor blk.2.attn_q.weight"),
        (
            changed("llama", "rope.dimension_count", 128u32),
            "llama.rope.dimension_count is 128, but must be even and at most",
        ),
        (changed("llama", "rope.freq_base", 0f32), "llama.rope.freq_base is 0"),
        (changed("llama", "rope.freq_base", f32::NAN), "llama.rope.freq_base is NaN"),
        (changed("llama", "rope.scaling.factor", -1f32), "llama.rope.scaling.factor is -1"),
        (changed("llama", "attention.head_count", 0u32), "llama.attention.head_count is 0"),
        (
            changed("llama", "attention.head_count_kv", 3u32),
            "llama.attention.head_count_kv is 3, but must divide the 4 heads",
        ),
        (changed("llama", "attention.layer_norm_rms_epsilon", "small"), "llama.attention.layer_norm_rms_epsilon is "),
        (changed("llama", "feed_forward_length", 512u32), "tensor blk.0.ffn_gate.weight has shape [256, 256], but"),
        (changed("qwen3moe", "expert_used_count", 7u32), "qwen3moe.expert_used_count is 7"),
        (
            changed("granitehybrid", "attention.head_count_kv", vec![0i32, 2]),
            "granitehybrid.attention.head_count_kv is ",
        ),
        (changed("qwen35", "nextn_predict_layers", 4u32), "qwen35.nextn_predict_layers is 4"),
        (
            edited("gpt-oss", |all| all.retain(|tensor| !tensor.name.contains("sinks"))),
            "the file lacks tensor blk.0.attn_sinks.weight",
        ),
    ] {
        let error = open(file).fail();
        assert!(matches!(error, Error::Malformed { .. }) && error.to_string().starts_with(cause), "{error}");
    }
}

#[test]
fn keys_that_change_nothing_pass() {
    let inert = Recipe::tiny("llama")
        .set("attention.causal", true)
        .set("expert_count", 0u32)
        .set("attention.sliding_window", 4u32);
    assert_eq!(open(inert.set("some.new_key", 1u32).bytes()).wait().config().vocabulary, 320);
}

#[test]
fn a_tokenizer_that_cannot_run_is_refused() {
    for (key, value, cause) in [
        ("model", Value::from("llama"), "the tokenizer 'llama' is not supported"),
        ("pre", "deepseek-v3".into(), "the pre-tokenizer 'deepseek-v3' is not supported"),
        ("add_eos_token", true.into(), "tokenizer.ggml.add_eos_token = true is not supported"),
        ("token_type", vec![1i32].into(), "tokenizer.ggml.token_type has 1 entries, but there are 320 tokens"),
    ] {
        let error = open(changed("llama", &format!("tokenizer.ggml.{key}"), value)).wait().tokenizer().fail();
        assert!(error.to_string().starts_with(cause), "{error}");
    }
}

#[test]
fn a_nan_weight_is_named_wherever_it_lies() {
    for (model, name) in [
        ("llama", "blk.1.ffn_norm.weight"),
        ("llama", "blk.0.attn_q.weight"),
        ("llama", "blk.0.attn_k.weight"),
        ("llama", "blk.1.attn_v.weight"),
        ("llama", "blk.0.ffn_up.weight"),
        ("llama", "output.weight"),
        ("gpt-oss", "blk.0.ffn_gate_inp.weight"),
        ("gpt-oss", "blk.0.ffn_gate_exps.weight"),
        ("gpt-oss", "blk.0.ffn_up_exps.weight"),
        ("qwen35", "blk.0.ssm_alpha.weight"),
    ] {
        // The last row of the first matrix starts with a NaN, as an f32 or as the f16 scale of a block.
        let file = edited(model, |all| {
            let Tensor { bytes, shape, .. } = find(all, name);
            let rows: usize = shape.iter().rev().skip(1).product::<u64>() as usize;
            let start = (rows / if shape.len() == 3 { shape[0] as usize } else { 1 } - 1) * (bytes.len() / rows);
            bytes[start..start + 4].fill(0x7F);
            bytes[start + 2] = 0xFF;
        });
        let (file, tokens) = (open(file).wait(), random_tokens(20));
        for gpu in [&*AT_WEBGPU_LIMITS, &*WITH_ALL_FEATURES] {
            let precision = if std::ptr::eq(gpu, &*AT_WEBGPU_LIMITS) {
                lutquant::Precision::Exact
            } else {
                lutquant::Precision::Fast
            };
            let run = async {
                let mut model =
                    Model::builder(gpu, &file).context(CONTEXT).batch(BATCH).precision(precision).load().await?;
                assert!(
                    matches!(model.logits(&tokens, 1).await, Err(Error::NotFinite { .. })),
                    "{name} at {precision:?}"
                );
                model.generate(&tokens, 2, Sampling::default())?.next().await
            };
            let error = run.fail();
            assert!(
                matches!(&error, Error::NotFinite { tensor: Some(tensor), .. } if tensor == name),
                "{name}: {error}"
            );
        }
    }
}

#[test]
fn a_callers_mistake_holds_its_numbers() {
    let (file, gpu) = (tiny("llama"), &*AT_WEBGPU_LIMITS);
    let mut model = load(&file).wait();
    let mut generate = |prompt: &[u32], sampling| model.generate(prompt, 1, sampling).unwrap_err();
    let errors = [
        Model::builder(gpu, &file).context(4097).load().fail(),
        Model::builder(gpu, &file).context(0).load().fail(),
        generate(&[], Sampling::default()),
        generate(&[0; CONTEXT + 1], Sampling::default()),
        generate(&[0], Sampling::default().temperature(f32::NAN)),
        generate(&[0], Sampling::default().top_p(1.5)),
        model.logits(&[0, 1], 2).fail(),
    ];
    let expected = [
        "4097 tokens are beyond the model's context of 4096",
        "the context is 0, but must be from 1 to 4096",
        "the prompt is empty",
        "161 tokens are beyond the context of 160",
        "the temperature is NaN, but must be from 0 to 1000000",
        "top-p is 1.5, but must be from 0 to 1",
        "the number of outputs is 2, but must be from 1 to 1",
    ];
    assert_eq!(errors.map(|error| error.to_string()), expected);
}
