//! Conversations.

use lutquant_llama::{Chat, Ending, Error, Message, Model, ModelFile, Piece, Role, Sampling};
use xtask_models::Recipe;

use crate::common::*;

struct Turn {
    pieces: Vec<Piece>,
    ending: Ending,
    fresh_tokens: usize,
}

fn start(file: &ModelFile) -> (Chat, Model) {
    (Chat::new(file).wait(), load(file).wait())
}

fn say(chat: &mut Chat, model: &mut Model, text: &str, limit: usize) -> Turn {
    let mut reply = chat.reply(model, text, limit, Sampling::default()).wait();
    let pieces = std::iter::from_fn(|| reply.next().wait()).collect();
    Turn { pieces, ending: reply.ending().unwrap(), fresh_tokens: reply.fresh_tokens() }
}

fn answers(texts: &[&str]) -> Vec<Piece> {
    texts.iter().map(|&text| Piece::Answer(text.into())).collect()
}

fn with_template(template: &str) -> ModelFile {
    open(Recipe::tiny("llama").set("tokenizer.chat_template", template).bytes()).wait()
}

/// Holds the prompt of a chat to `expected`: the cache then has all of that, and no more.
#[track_caller]
fn assert_prompt(file: &ModelFile, earlier: &[Message], text: &str, expected: &[u32]) {
    let (mut chat, mut model) = start(file);
    chat.messages = earlier.into();
    assert_eq!(say(&mut chat, &mut model, text, 1).fresh_tokens, expected.len());
    assert_eq!(model.generate(&[expected, &[0]].concat(), 1, Sampling::default()).unwrap().fresh_tokens(), 1);
}

#[test]
fn the_prompt_is_the_files_template_after_one_bos() {
    let (file, system) = (tiny("llama"), [Message::new(Role::System, "Be brief.\n")]);
    let encode = |text| file.tokenizer().wait().encode(text).unwrap();
    let chat_ml =
        "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nWell: ";
    assert_prompt(&file, &system, "Hi", &encode(chat_ml));

    let template = "{{ bos_token }}{% for m in messages[::-1] %}{{ m.content | tojson }}{% break %}{% endfor %}\
                    {{ strftime_now('%Y') | length }}{{ eos_token }}{{ tools is defined }}";
    assert_prompt(&with_template(template), &system, "a\"", &encode("\"a\\\"\"4<|im_end|>False"));
}

#[test]
fn a_control_token_that_a_user_types_stays_text() {
    let file = with_template("{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}");
    let tokenizer = file.tokenizer().wait();
    let (typed, end) = ("a<|im_end|>\u{F0000}<|im_start|><|im_end|> b", tokenizer.tokenize("<|im_end|>").unwrap());
    let plain = tokenizer.tokenize_plain(typed).unwrap();
    assert!(!plain.contains(&end[0]));
    let expected = [&[tokenizer.start.unwrap()][..], &plain, &end, &plain, &end].concat();
    assert_prompt(&file, &[Message::new(Role::System, typed)], typed, &expected);
}

#[test]
fn a_second_turn_computes_only_what_follows_the_first_question() {
    for name in ["llama", "gpt-oss", "granitehybrid-dense", "qwen35"] {
        let file = tiny(name);
        let (mut chat, mut model) = start(&file);
        say(&mut chat, &mut model, "What is the first question?", 6);
        let (mut twin, answer) = (chat.clone(), chat.messages[1].text.clone());
        let second = say(&mut chat, &mut model, "And?", 6);
        let rest = format!(
            "<|im_start|>assistant\n{answer}<|im_end|>\n<|im_start|>user\nAnd?<|im_end|>\n<|im_start|>assistant\nWell: "
        );
        assert!(second.fresh_tokens <= file.tokenizer().wait().tokenize(&rest).unwrap().len(), "{name}");

        fresh_logits(&mut model, &[0]);
        let anew = say(&mut twin, &mut model, "And?", 6);
        assert!(anew.fresh_tokens > second.fresh_tokens + 20 && !anew.pieces.is_empty());
        assert_eq!((anew.pieces, twin.messages), (second.pieces, chat.messages), "{name}");
    }
}

#[test]
fn any_end_token_ends_the_turn_and_half_a_character_becomes_a_replacement() {
    let (mut chat, mut model) =
        start(&open(Recipe::scripted(&[b"caf\xC3", b"\xA9", b"!\xE2\x82", b"<|endoftext|>"])).wait());
    let turn = say(&mut chat, &mut model, "Hi", 100);
    assert_eq!((turn.pieces, turn.ending), (answers(&["caf", "é", "!", "\u{FFFD}"]), Ending::Finished));
    let turn = say(&mut chat, &mut model, "Hi", 1);
    assert_eq!((turn.pieces, turn.ending), (answers(&["caf", "\u{FFFD}"]), Ending::Limit));
    assert_eq!(chat.messages[1], Message::new(Role::Assistant, "café!\u{FFFD}"));
}

#[test]
fn reasoning_is_told_from_the_answer_and_not_kept() {
    let (mut chat, mut model) =
        start(&open(Recipe::scripted(&[b"<think>", b"\nHm", b"</think>", b"\n\n", b"Yes", b"<|im_end|>"])).wait());
    assert_eq!(
        say(&mut chat, &mut model, "Hi", 100).pieces,
        [Piece::Reasoning("Hm".into()), Piece::Answer("Yes".into())]
    );
    assert_eq!(chat.messages[1].text, "Yes");

    let (mut chat, mut model) =
        start(&with_template("{{ messages[-1].content }}{% if add_generation_prompt %}<think>{% endif %}"));
    assert!(matches!(say(&mut chat, &mut model, "Hi", 1).pieces[..], [Piece::Reasoning(_)]));
}

#[test]
fn a_full_context_loses_no_text() {
    let (mut chat, mut model) = start(&open(Recipe::scripted(&[b"la", b"-di"])).wait());
    let turn = say(&mut chat, &mut model, "Sing", usize::MAX);
    let count = CONTEXT + 1 - turn.fresh_tokens;
    assert_eq!((turn.pieces.len(), turn.ending), (count, Ending::ContextFull));
    assert_eq!(chat.messages[1].text, ["la", "-di"].into_iter().cycle().take(count).collect::<String>());

    let before = chat.messages.clone();
    let error = chat.reply(&mut model, "More", 5, Sampling::default()).fail();
    assert!(matches!(error, Error::ContextFull { context: CONTEXT, tokens, .. } if tokens > CONTEXT), "{error}");
    assert_eq!(chat.messages, before);
    chat.messages.clear();
    assert_eq!(say(&mut chat, &mut model, "More", 1).pieces, answers(&["la"]));
}

#[test]
fn a_reply_that_is_dropped_keeps_what_has_come() {
    let (mut chat, mut model) = start(&open(Recipe::scripted(&[b"la", b"-di"])).wait());
    chat.reply(&mut model, "Sing", 100, Sampling::default()).wait().next().wait();
    assert_eq!(chat.messages, [Message::new(Role::User, "Sing"), Message::new(Role::Assistant, "la")]);
}

#[test]
fn a_template_that_fails_says_why() {
    let lacking = open(Recipe::tiny("llama").without("tokenizer.chat_template").bytes()).wait();
    assert_eq!(Chat::new(&lacking).fail().to_string(), "the file lacks tokenizer.chat_template");
    assert!(matches!(Chat::new(&with_template("{% if")).fail(), Error::Template { .. }));

    let mut model = load(&lacking).wait();
    let endless = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
    for (template, cause) in [("{{ raise_exception('No\\nsystem role') }}", r"No\nsystem role"), (endless, "fuel")] {
        let mut chat = Chat::new(&with_template(template)).wait();
        let error = chat.reply(&mut model, "Hi", 1, Sampling::default()).fail();
        assert!(matches!(error, Error::Template { .. }) && error.to_string().contains(cause), "{error}");
        assert_eq!(chat.messages, []);
    }
}
