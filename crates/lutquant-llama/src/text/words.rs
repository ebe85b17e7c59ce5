//! Pre-tokenizers, which split text into the words that merges stay within. The patterns are the model makers', from the
//! `tokenizer.json` that each publishes.

use tokenizers::SplitDelimiterBehavior;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::digits::Digits;
use tokenizers::pre_tokenizers::sequence::Sequence;
use tokenizers::pre_tokenizers::split::{Split, SplitPattern};

use crate::error::{Result, unsupported};

const CONTRACTION: &str = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
const LEAD: &str = r"[^\r\n\p{L}\p{N}]?";
const SPACES: &str = r"\s*[\r\n]+|\s+(?!\S)|\s+";
const UPPER: &str = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]";
const LOWER: &str = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]";

pub struct Words {
    /// It also spells each byte as a character, as the vocabulary does.
    pub split: Sequence,
    /// Whether a word that is a token skips the merges. Such tokenizers also start a text with BOS, unless told not to.
    pub prefers_whole: bool,
}

impl Words {
    /// `name` is the value of `tokenizer.ggml.pre`.
    pub fn named(name: &str) -> Result<Self> {
        let bytes = |split_words: bool| ByteLevel::new(false, false, split_words).into();
        let by = |pattern: String| {
            let split =
                Split::new(SplitPattern::Regex(format!("{pattern}|{SPACES}")), SplitDelimiterBehavior::Isolated, false);
            vec![split.expect("the pattern is valid").into(), bytes(false)]
        };
        let by_letters = |letter: &str, digits: &str| {
            by(format!(r"{CONTRACTION}|{LEAD}[{letter}]+|\p{{N}}{digits}| ?[^\s{letter}\p{{N}}]+[\r\n]*"))
        };
        let by_case = |ending: &str, digits: &str| {
            let word = format!("{LEAD}{UPPER}*{LOWER}+{ending}|{LEAD}{UPPER}+{LOWER}*{ending}");
            by(format!(r"{word}|\p{{N}}{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*"))
        };
        let (steps, prefers_whole) = match name {
            "gpt-2" => (vec![bytes(true)], false),
            "smollm" => (vec![Digits::new(true).into(), bytes(true)], false),
            "llama-bpe" | "llama3" | "llama-v3" => (by_letters(r"\p{L}", "{1,3}"), true),
            "dbrx" => (by_letters(r"\p{L}", "{1,3}"), false),
            "qwen2" | "deepseek-r1-qwen" => (by_letters(r"\p{L}", ""), false),
            "qwen35" => (by_letters(r"\p{L}\p{M}", ""), false),
            "tekken" => (by_case("", ""), true),
            "gpt-4o" => (by_case(&format!("{CONTRACTION}?"), "{1,3}"), false),
            other => {
                let known = "only gpt-2, smollm, llama-bpe, dbrx, qwen2, qwen35, tekken and gpt-4o are";
                return Err(unsupported(format!("the pre-tokenizer '{other}'"), known));
            }
        };
        Ok(Self { split: Sequence::new(steps), prefers_whole })
    }
}
