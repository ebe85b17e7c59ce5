//! The models that the chat page's tests open.

use std::fs;
use std::path::Path;

use anyhow::Result;
use lutquant::Format;
use lutquant_llama::{ModelFile, Tokenizer};
use serde_json::{Value, json};
use xtask_models::{GREEDY_PROMPT, GREEDY_TOKENS, Recipe};

const LLAMA_CPP: &str = include_str!("../../../crates/lutquant-llama/tests/llama/llama_cpp.json");

pub async fn write(dir: &Path) -> Result<()> {
    let markup = b" <img src=x onerror=window.injected=1>";
    let polite: [&[u8]; 8] = [b"<think>", b"Hm", b"</think>", b"Caf\xC3", b"\xA9", markup, b"\n  ok", b"<|im_end|>"];
    let llama = || Recipe::tiny("llama");
    for (name, bytes) in [
        ("polite", Recipe::scripted(&polite)),
        ("endless", Recipe::scripted(&[&b"la".repeat(20), b"-di"])),
        ("large", llama().in_format(Format::F32).set("feed_forward_length", 32768u32).bytes()),
        ("foreign", llama().set("general.architecture", "<b>gemma</b>").bytes()),
        ("base", llama().without("tokenizer.chat_template").bytes()),
    ] {
        fs::write(dir.join(format!("{name}.gguf")), bytes)?;
    }
    for name in ["gpt-oss", "qwen35moe", "granitehybrid"] {
        write_with_answer(dir, name).await?;
    }
    Ok(())
}

/// A model whose chat is the bare question, and a context that ends its answer where llama.cpp's ended.
async fn write_with_answer(dir: &Path, name: &str) -> Result<()> {
    let path = dir.join(format!("{name}.gguf"));
    fs::write(&path, Recipe::tiny(name).set("tokenizer.chat_template", "{{ messages[0].content }}").bytes())?;
    let tokenizer: Tokenizer = ModelFile::open(&path).await?.tokenizer().await?;
    let (context, figures) = (tokenizer.encode(GREEDY_PROMPT)?.len() + GREEDY_TOKENS - 1, LLAMA_CPP.parse::<Value>()?);
    let answer = json!({ "prompt": GREEDY_PROMPT, "context": context, "greedy": figures["models"][name]["greedy"] });
    Ok(fs::write(path.with_extension("json"), answer.to_string())?)
}
