//! A file's tokens: how each is spelt, what kind it is, and which of them end a text.

use lutquant::files::{Text, Value};

use crate::error::{Result, malformed};
use crate::file::Header;

/// These end a text whatever the file's keys say, as they do in llama.cpp.
const END_SPELLINGS: &[&str] = &[
    "</s>",
    "<|endoftext|>",
    "<|im_end|>",
    "<|end_of_text|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|fim_pad|>",
    "<|repo_name|>",
    "<|file_sep|>",
    "<|return|>",
    "<|call|>",
    "<|end|>",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Merged from bytes, and spelt with a character for each.
    Normal,
    /// Matched whole, and part of a text's structure rather than of its words.
    Control,
    /// Matched whole, and spelt as it reads.
    UserDefined,
    Unused,
}

pub struct Vocabulary {
    pub spellings: Vec<String>,
    pub kinds: Vec<Kind>,
}

impl Vocabulary {
    pub fn read(header: Header<'_>) -> Result<Self> {
        let spellings: Vec<String> =
            strings(header, "tokens")?.iter().map(|token| token.to_str().into_owned()).collect();
        let kind = |code: Value| match code.as_u64() {
            Some(3) => Kind::Control,
            Some(4) => Kind::UserDefined,
            Some(5) => Kind::Unused,
            _ => Kind::Normal,
        };
        let codes = header.get("tokenizer.ggml.token_type", "an array", Value::as_array)?;
        let mut kinds: Vec<Kind> =
            codes.map_or_else(|| vec![Kind::Normal; spellings.len()], |codes| codes.iter().map(kind).collect());
        if kinds.len() != spellings.len() {
            let (kinds, tokens) = (kinds.len(), spellings.len());
            return Err(malformed(format!(
                "tokenizer.ggml.token_type has {kinds} entries, but there are {tokens} tokens"
            )));
        }
        // Some converters miss them, and a user could then end a turn by typing one.
        for (kind, _) in
            kinds.iter_mut().zip(&spellings).filter(|(_, spelling)| END_SPELLINGS.contains(&spelling.as_str()))
        {
            *kind = Kind::Control;
        }
        Ok(Self { spellings, kinds })
    }

    pub fn find(&self, spelling: &str) -> Option<u32> {
        self.spellings.iter().position(|known| known == spelling).map(|token| token as u32)
    }

    /// The token of a key such as `bos`.
    pub fn named(&self, header: Header<'_>, name: &str) -> Option<u32> {
        let token = header.metadata(&format!("tokenizer.ggml.{name}_token_id"))?.as_u64()?;
        (token < self.spellings.len() as u64).then_some(token as u32)
    }

    pub fn ends(&self, header: Header<'_>) -> Vec<u32> {
        let by_key = ["eos", "eot", "eom"].into_iter().filter_map(|name| self.named(header, name));
        // In gpt-oss it only ends a message, such as the reasoning before an answer.
        let goes_on = self.find("<|return|>").and(self.find("<|call|>")).and(self.find("<|end|>"));
        let mut ends = Vec::new();
        for token in by_key.chain(END_SPELLINGS.iter().filter_map(|spelling| self.find(spelling))) {
            if Some(token) != goes_on && !ends.contains(&token) {
                ends.push(token);
            }
        }
        ends
    }

    /// What a token adds to a text.
    pub fn bytes(&self, token: u32) -> Vec<u8> {
        let Some((spelling, kind)) = self.spellings.get(token as usize).zip(self.kinds.get(token as usize)) else {
            return Vec::new();
        };
        match kind {
            Kind::Control | Kind::Unused => Vec::new(),
            Kind::UserDefined => spelling.as_bytes().into(),
            Kind::Normal => {
                spelling.chars().map(byte_of).collect::<Option<_>>().unwrap_or_else(|| spelling.as_bytes().into())
            }
        }
    }
}

pub fn strings<'a>(header: Header<'a>, name: &str) -> Result<&'a [Text]> {
    let key = format!("tokenizer.ggml.{name}");
    header.get(&key, "an array of text", Value::as_strings)?.ok_or_else(|| Header::lacks(&key))
}

/// GPT-2 spells the bytes that Latin-1 prints as themselves, and the others in order from U+0100 on.
fn byte_of(character: char) -> Option<u8> {
    let is_printed = |byte: &u8| matches!(byte, b'!'..=b'~' | 0xA1..=0xAC | 0xAE..);
    match u8::try_from(character) {
        Ok(byte) => Some(byte).filter(is_printed),
        Err(_) => (0..=u8::MAX).filter(|byte| !is_printed(byte)).nth(character as usize - 0x100),
    }
}
