//! The command, as a user runs it.

use std::fs;
use std::path::Path;
use std::process::Command;

use xtask_models::{GREEDY_PROMPT, Recipe, tricky_text};

use crate::figures::FIXTURES;

pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// The command in `folder`, where the file `input` is its standard input.
pub fn command_in(folder: &Path, input: &[u8]) -> Command {
    fs::write(folder.join("input"), input).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_lutquant-llama"));
    // Mesa complains on standard error where the first is not set.
    command.current_dir(folder).env("XDG_RUNTIME_DIR", folder).env("LUTQUANT_CACHE", "cache").env("NO_PROXY", "*");
    command.stdin(fs::File::open(folder.join("input")).unwrap());
    command
}

pub fn outcome_of(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Outcome { status: output.status.code(), stdout, stderr }
}

fn run(model: &[u8], arguments: &[&str], input: &[u8]) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("tiny.gguf"), model).unwrap();
    outcome_of(
        command_in(folder.path(), input)
            .args(["tiny.gguf", "--precision", "exact", "--limits", "webgpu"])
            .args(arguments),
    )
}

#[test]
fn a_prompt_is_continued_greedily_unless_a_temperature_is_given() {
    let (model, greedy) = (Recipe::tiny("llama").bytes(), FIXTURES["models"]["llama"]["greedy"].as_str().unwrap());
    let with =
        |sampling: &[&str]| run(&model, &[&["--prompt", GREEDY_PROMPT, "--tokens", "16"], sampling].concat(), b"");
    let Outcome { status, stdout, stderr } = with(&["--top-k", "5"]);
    assert_eq!((status, stdout), (Some(0), format!("{greedy}\n")));
    assert!(stderr.contains("generated: 16 tokens, ") && stderr.ends_with(" tokens/s\n"), "{stderr}");

    let sampling = ["--temperature", "2", "--top-k", "30", "--top-p", "0.95", "--min-p", "0.01", "--seed", "7"];
    let [first, again] = [(); 2].map(|()| with(&sampling).stdout);
    assert!(first == again && first.len() > 16 && first.trim_end() != greedy, "{first} {again}");
}

#[test]
fn each_line_is_a_turn_and_a_models_text_cannot_steer_the_terminal() {
    let model = Recipe::scripted(&[b"<think>", b"Hm\x07", b"</think>", b"\x1b[2J", b"Yes\xC3", b"<|endoftext|>"]);
    let Outcome { status, stdout, stderr } =
        run(&model, &["--chat", "--system", "Be kind"], b"\xEF\xBB\xBFOne\r\n\nTwo");
    assert_eq!((status, stdout), (Some(0), "\\u{1b}[2JYes\u{FFFD}\n".repeat(2)));
    let clean = run(&model, &["--chat", "--system", "Be kind"], b"One\nTwo\n").stderr;
    let counts = |notes: &str| notes.lines().map(|line| line.split(',').next().unwrap().to_owned()).collect::<Vec<_>>();
    assert_eq!(counts(&stderr), counts(&clean));
    assert!(stderr.starts_with("Hm\\u{7}\nprompt: "), "{stderr}");
}

#[test]
fn a_full_context_ends_the_answer_and_then_the_chat() {
    let model = Recipe::scripted(&[b"la", b"-di"]);
    let Outcome { status, stdout, stderr } = run(&model, &["--chat", "--context", "32"], b"One\nTwo\n");
    assert_eq!((status, stdout.lines().count(), stdout.starts_with("la-di")), (Some(1), 1, true), "{stderr}");
    assert!(stderr.starts_with("The context of 32 tokens is full, so the answer ends here."), "{stderr}");
    assert!(stderr.lines().last().unwrap().starts_with("error: the context of 32 tokens is full"), "{stderr}");
}

#[test]
fn perplexity_is_llama_cpps_and_matches_no_control_token() {
    let (model, text) = (Recipe::tiny("llama").bytes(), include_str!("../../LICENSE-APACHE").replace("\r\n", "\n"));
    let stdout = run(&model, &["--perplexity", "input", "--context", "64", "--chunks", "3"], text.as_bytes()).stdout;
    let (figure, rest) = stdout.strip_prefix("perplexity ").unwrap().split_once(',').unwrap();
    let expected = FIXTURES["models"]["llama"]["perplexity"].as_f64().unwrap();
    assert!(
        (figure.parse::<f64>().unwrap() / expected - 1.0).abs() < 3e-4 && rest == " chunks 3 x 64 tokens\n",
        "{stdout}"
    );

    let stderr = run(&model, &["--perplexity", "input"], b"<|im_end|>").stderr;
    assert_eq!(stderr, "error: the text has 11 tokens, fewer than one chunk of 512\n");
}

#[test]
fn a_text_is_tokenized_however_it_was_saved() {
    let model = Recipe::tiny("llama").with_tricky_vocabulary("llama-bpe").bytes();
    let plain = tricky_text("llama-bpe");
    let marked = format!("\u{feff}{plain}");
    for text in
        [plain.into_bytes(), marked.clone().into_bytes(), marked.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        let stdout = run(&model, &["--tokenize", "input"], &text).stdout;
        assert_eq!(stdout.trim_end().replace(' ', ""), FIXTURES["tokens"]["llama-bpe"]);
    }
}

#[test]
fn a_refusal_is_one_line() {
    let (plain, too_long) = (Recipe::tiny("qwen2"), "x".repeat(4097));
    for (recipe, arguments, cause) in [
        (
            plain.clone().set("general.architecture", "mamba\n"),
            ["--prompt", "a"],
            r"the architecture 'mamba\n' is not supported",
        ),
        (
            plain.clone().set("tokenizer.ggml.model", "llama"),
            ["--prompt", "a"],
            "the tokenizer 'llama' is not supported",
        ),
        (
            plain.clone().without("tokenizer.chat_template"),
            ["--chat", "--tokens=1"],
            "the file lacks tokenizer.chat_template",
        ),
        (plain.clone(), ["--prompt", &too_long], "the prompt has 4097 tokens, beyond the model's context of 4096"),
        (plain.clone(), ["--prompt", ""], "the prompt is empty"),
        (plain.clone(), ["--chat", "--context=5000"], "5000 tokens are beyond the model's context of 4096"),
        (plain.clone(), ["--chat", "--temperature=-1"], "the temperature is -1, but must be"),
        (plain.clone(), ["--tokenize", "input"], "cannot read input: it is not UTF-8 text"),
    ] {
        let Outcome { status, stdout, stderr } = run(&recipe.bytes(), &arguments, b"caf\xE9");
        assert!(
            status == Some(1) && stdout.is_empty() && stderr.contains(cause) && stderr.lines().count() == 1,
            "{stderr}"
        );
    }
}
