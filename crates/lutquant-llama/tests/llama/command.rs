//! The tokenizer, and the command as a user runs it.

use std::process::{Command, Output};

use lutquant_files::{Model, Value};
use lutquant_llama::Tokenizer;

use crate::cpu;
use crate::tiny::{CONTEXT, Tiny};

fn run(file: &[u8], prompt: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("tiny.gguf"), file).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_lutquant-llama"));
    // Mesa complains on standard error where the last is not set.
    command.current_dir(folder.path()).env("XDG_RUNTIME_DIR", folder.path());
    command.args(["tiny.gguf", "--tokens", "4", "--precision", "exact", "--prompt", prompt]).output().unwrap()
}

#[test]
fn each_kind_of_tokenizer_splits_and_merges_its_own_way() {
    for (kind, expected) in [
        ("smollm", &[95, 96, 16, 17, 16, 17, 98, 99, 100][..]),
        ("gpt-2", &[95, 96, 97, 97, 98, 99, 100]),
        ("llama-bpe", &[98, 95, 96, 97, 16, 17, 98, 99, 100]),
    ] {
        let file = Model::from_bytes(Tiny::GROUPED.bytes(&[("tokenizer.ggml.pre", kind.into())], None)).unwrap();
        let tokenizer = Tokenizer::of(&file).unwrap();
        assert_eq!(tokenizer.encode("ab ab1212<end>é").unwrap(), expected, "{kind}");
        let mut decode = tokenizer.decoder();
        assert_eq!([96, 99, 100].map(|token| decode(token).unwrap()), [" ab", "", "é"]);
    }
}

#[test]
fn the_command_prints_the_greedy_continuation() {
    let (tiny, prompt) = (Tiny::GROUPED, "Hello, ab");
    let tokenizer = Tokenizer::of(&tiny.model()).unwrap();
    let (mut tokens, mut decode, mut expected) =
        (tokenizer.encode(prompt).unwrap(), tokenizer.decoder(), String::new());
    for _ in 0..4 {
        tokens.push(cpu::most_likely(&tiny, &tokens).pop().unwrap());
        expected += &decode(tokens[tokens.len() - 1]).unwrap();
    }
    let output = run(&tiny.bytes(&[], None), prompt);
    assert!(output.status.success() && !expected.is_empty(), "{output:?}");
    assert_eq!(String::from_utf8(output.stdout).unwrap(), expected + "\n");
}

#[test]
fn what_the_app_cannot_run_is_refused_by_name() {
    let with = |key, value: Value| Tiny::GROUPED.bytes(&[(key, value)], None);
    let (plain, too_long) = (Tiny::GROUPED.bytes(&[], None), "x".repeat(CONTEXT + 1));
    for (file, prompt, cause) in [
        (with("general.architecture", "mamba\n".into()), "a", r"the architecture 'mamba\n' is not supported"),
        (with("tokenizer.ggml.model", "llama".into()), "a", "the tokenizer 'llama' is not supported"),
        (with("tokenizer.ggml.pre", "qwen2".into()), "a", "the pre-tokenizer 'qwen2' is not supported"),
        (with("llama.rope.scaling.type", "yarn".into()), "a", "the rotary scaling 'yarn' is not supported"),
        (with("llama.attention.head_count", 0u32.into()), "a", "llama.attention.head_count is 0"),
        (with("llama.feed_forward_length", 64u32.into()), "a", "tensor blk.0.ffn_gate.weight has shape [96, 96]"),
        (Tiny::GROUPED.bytes(&[], Some("blk.0.attn_q.bias")), "a", "tensor blk.0.attn_q.bias is not supported"),
        (plain.clone(), &too_long, "the prompt has 301 tokens, beyond the model's context of 300"),
        (plain, "", "the prompt is empty"),
    ] {
        let output = run(&file, prompt);
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(1) && message.contains(cause) && message.lines().count() == 1,
            "{message}"
        );
    }
}
