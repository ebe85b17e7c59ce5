//! A byte-level vocabulary that shows where a pre-tokenizer splits: every two bytes of a text merge if they may.

use lutquant_files::Text;

use crate::Recipe;

pub const PRE_TOKENIZERS: [&str; 8] = ["gpt-2", "smollm", "llama-bpe", "dbrx", "qwen2", "qwen35", "tekken", "gpt-4o"];

const NORMAL: i32 = 1;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;
const UNUSED: i32 = 5;

const MERGES: [(&str, &str); 8] =
    [(" ", "t"), ("h", "e"), (" t", "he"), ("i", "n"), ("e", "r"), (" ", "a"), ("o", "n"), (" ", " ")];
/// No merge leads to it, so only a tokenizer that prefers whole words finds it.
const WHOLE_WORD: &str = " of";
const CONTROLS: [&str; 4] = ["<|startoftext|>", "<|im_end|>", "<|im_start|>", "<|endoftext|>"];

/// What tells the pre-tokenizers apart.
pub fn tricky_text(pre_tokenizer: &str) -> String {
    let text = "It's the END'S theCamelCase of 1234567 or 12.5%...\n/a.\n/  b\t\tc \r\n\r\n  \n\
                don't  x\u{a0}y 中文 🙂!<|im_start|>a<think>b <|nothing|> (we'LL) $12 ";
    // llama.cpp departs from the makers of these two at combining marks, and at cased letters beyond ASCII.
    let marks = if ["tekken", "gpt-4o"].contains(&pre_tokenizer) { "" } else { "q\u{301}z नमस्ते Éa " };
    [text, marks].concat()
}

impl Recipe {
    /// A few merges, the control tokens of ChatML, and unused tokens up to the vocabulary's size.
    pub fn with_vocabulary(self, pre_tokenizer: &str) -> Self {
        let merges = MERGES.map(|(left, right)| [left.as_bytes().to_vec(), right.as_bytes().to_vec()]);
        self.with_merges(pre_tokenizer, merges.into())
    }

    /// A vocabulary with a merge for every two neighbouring bytes of [`tricky_text`].
    pub fn with_tricky_vocabulary(self, pre_tokenizer: &str) -> Self {
        let mut merges = Vec::new();
        // From the end, so that a merge across a word's start comes before those within the word before it.
        for pair in tricky_text(pre_tokenizer).as_bytes().windows(2).rev().map(|pair| [vec![pair[0]], vec![pair[1]]]) {
            if !merges.contains(&pair) {
                merges.push(pair);
            }
        }
        self.set("vocab_size", 512u32).with_merges(pre_tokenizer, merges)
    }

    /// Puts `words` in the place of unused tokens, unless they are tokens already. Also gives their ids.
    pub(crate) fn with_words(self, words: &[&[u8]]) -> (Self, Vec<usize>) {
        let mut tokens: Vec<Text> =
            self.keys["tokenizer.ggml.tokens"].as_strings().expect("it has a vocabulary").into();
        let kinds = self.keys["tokenizer.ggml.token_type"].as_array().expect("it has a vocabulary");
        let mut kinds: Vec<i32> = kinds.iter().filter_map(|kind| Some(kind.as_i64()? as i32)).collect();
        let id_of = |word: &&[u8]| {
            let known = tokens.iter().position(|token| token.to_str() == spelt(word));
            known.unwrap_or_else(|| {
                let id = kinds.iter().position(|&kind| kind == UNUSED).expect("there are enough unused tokens");
                (tokens[id], kinds[id]) = (spelt(word).as_str().into(), NORMAL);
                id
            })
        };
        let ids = words.iter().map(id_of).collect();
        (self.set("tokenizer.ggml.tokens", tokens).set("tokenizer.ggml.token_type", kinds), ids)
    }

    fn with_merges(self, pre_tokenizer: &str, merges: Vec<[Vec<u8>; 2]>) -> Self {
        let bytes = (0..=u8::MAX).map(|byte| vec![byte]);
        let words: Vec<Vec<u8>> =
            bytes.chain(merges.iter().map(|pair| pair.concat())).chain([WHOLE_WORD.into()]).collect();
        let mut tokens: Vec<(String, i32)> = words.iter().map(|word| (spelt(word), NORMAL)).collect();
        tokens.extend(CONTROLS.map(|control| (control.into(), CONTROL)));
        tokens.extend(["<think>", "</think>"].map(|mark| (mark.into(), USER_DEFINED)));
        tokens.extend((tokens.len()..self.vocabulary_size()).map(|token| (format!("[PAD{token}]"), UNUSED)));

        let printable = words.iter().map(|word| word.iter().all(|byte| (b' '..=b'~').contains(byte))).collect();
        let merges =
            merges.iter().map(|[left, right]| Text::from(format!("{} {}", spelt(left), spelt(right)).as_str()));
        Self { printable, ..self }
            .set("tokenizer.ggml.model", "gpt2")
            .set("tokenizer.ggml.pre", pre_tokenizer)
            .set(
                "tokenizer.ggml.tokens",
                tokens.iter().map(|(spelling, _)| spelling.as_str().into()).collect::<Vec<Text>>(),
            )
            .set("tokenizer.ggml.token_type", tokens.iter().map(|&(_, kind)| kind).collect::<Vec<i32>>())
            .set("tokenizer.ggml.merges", merges.collect::<Vec<Text>>())
            .set("tokenizer.ggml.bos_token_id", words.len() as u32)
            .set("tokenizer.ggml.eos_token_id", words.len() as u32 + 1)
    }
}

/// As GPT-2 spells bytes: those that Latin-1 does not print move up to U+0100, in order.
fn spelt(bytes: &[u8]) -> String {
    let moved = |byte: u8| match byte {
        0..=0x20 => 0x100 + u32::from(byte),
        0x7F..=0xA0 => 0x121 + u32::from(byte - 0x7F),
        0xAD => 0x143,
        _ => byte.into(),
    };
    bytes.iter().filter_map(|&byte| char::from_u32(moved(byte))).collect()
}
