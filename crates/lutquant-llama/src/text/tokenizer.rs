//! The file's byte-level BPE, on the pre-tokenizers and the merging of Hugging Face's `tokenizers`.

use std::fmt;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind};
use lutquant::files::{self, Value};
use tokenizers::models::bpe::{BPE, Vocab};
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::{Model as _, OffsetReferential, OffsetType, PreTokenizedString, PreTokenizer};

use super::Decoder;
use super::vocabulary::{Kind, Vocabulary, strings};
use super::words::Words;
use crate::ModelFile;
use crate::error::{Error, Result, malformed, unsupported};
use crate::file::Header;
use crate::tasks::in_background;

/// Turns text into a model's tokens, and back.
pub struct Tokenizer {
    /// The token that starts every text, if the model wants one.
    pub start: Option<u32>,
    /// The tokens that end one.
    pub ends: Vec<u32>,
    pub(super) vocabulary: Arc<Vocabulary>,
    pub(super) controls: Matcher,
    user_defined: Matcher,
    special: Matcher,
    words: Words,
    /// Its ids beyond the vocabulary's are for bytes and merges that the file has no token for.
    bpe: BPE,
}

/// Finds the spellings of some tokens in a text.
pub(super) struct Matcher {
    spellings: AhoCorasick,
    tokens: Vec<u32>,
}

impl ModelFile {
    /// The model's tokenizer. Any but byte-level BPE with a known pre-tokenizer is refused by name.
    pub async fn tokenizer(&self) -> Result<Tokenizer> {
        let store = self.store.clone();
        in_background(move || Tokenizer::read(store.header())).await
    }
}

impl Tokenizer {
    /// As [`ModelFile::tokenizer`], but it blocks.
    pub fn of(file: &files::Model) -> anyhow::Result<Self> {
        Ok(Self::read(Header::Mapped(file))?)
    }

    /// The tokens of `text`, led by [`Self::start`]. The spelling of a control token gives that token.
    pub fn encode(&self, text: &str) -> anyhow::Result<Vec<u32>> {
        Ok(self.start.into_iter().chain(self.tokenize(text)?).collect())
    }

    /// As [`Self::encode`], without [`Self::start`].
    pub fn tokenize(&self, text: &str) -> Result<Vec<u32>> {
        self.tokenize_with(text, str::to_owned)
    }

    /// As [`Self::tokenize`], but the spelling of a control token stays text.
    pub fn tokenize_plain(&self, text: &str) -> Result<Vec<u32>> {
        self.split(&self.user_defined, text, str::to_owned)
    }

    /// A decoder for one text.
    pub fn decode(&self) -> Decoder {
        Decoder::new(self.vocabulary.clone())
    }

    /// [`Decoder::push`] as a closure.
    pub fn decoder(&self) -> impl FnMut(u32) -> anyhow::Result<String> {
        let mut decoder = self.decode();
        move |token| Ok(decoder.push(token))
    }

    pub(super) fn read(header: Header<'_>) -> Result<Self> {
        let kind = header.text("tokenizer.ggml.model")?;
        if kind != "gpt2" {
            return Err(unsupported(format!("the tokenizer '{kind}'"), "only byte-level BPE ('gpt2') is"));
        }
        let words = Words::named(header.text("tokenizer.ggml.pre")?)?;
        let wants = |key: &str| header.get(&format!("tokenizer.ggml.{key}"), "true or false", Value::as_bool);
        if wants("add_eos_token")? == Some(true) {
            return Err(unsupported(
                "tokenizer.ggml.add_eos_token = true",
                "it would end a prompt before its continuation",
            ));
        }
        let vocabulary = Vocabulary::read(header)?;
        let wants_start = wants("add_bos_token")?.unwrap_or(words.prefers_whole);
        Ok(Self {
            start: vocabulary.named(header, "bos").filter(|_| wants_start),
            ends: vocabulary.ends(header),
            controls: Matcher::new(&vocabulary, &[Kind::Control])?,
            user_defined: Matcher::new(&vocabulary, &[Kind::UserDefined])?,
            special: Matcher::new(&vocabulary, &[Kind::Control, Kind::UserDefined])?,
            words,
            bpe: merges(header, &vocabulary)?,
            vocabulary: vocabulary.into(),
        })
    }

    /// The text between special tokens goes through `restore` before it is merged.
    pub(super) fn tokenize_with(&self, text: &str, restore: impl Fn(&str) -> String) -> Result<Vec<u32>> {
        self.split(&self.special, text, restore)
    }

    fn split(&self, matcher: &Matcher, text: &str, restore: impl Fn(&str) -> String) -> Result<Vec<u32>> {
        let mut tokens = Vec::new();
        for (plain, token) in matcher.split(text) {
            self.merge(restore(plain), &mut tokens).map_err(failure)?;
            tokens.extend(token);
        }
        Ok(tokens)
    }

    fn merge(&self, text: String, tokens: &mut Vec<u32>) -> tokenizers::Result<()> {
        let is_token = |&id: &u32| (id as usize) < self.vocabulary.spellings.len();
        let token_of = |spelling: &str| self.bpe.token_to_id(spelling).filter(is_token);
        let mut words = PreTokenizedString::from(text);
        self.words.split.pre_tokenize(&mut words)?;
        for (word, ..) in words.get_splits(OffsetReferential::Normalized, OffsetType::None) {
            let is_normal = |&token: &u32| self.vocabulary.kinds[token as usize] == Kind::Normal;
            if let Some(token) = token_of(word).filter(|token| self.words.prefers_whole && is_normal(token)) {
                tokens.push(token);
                continue;
            }
            for merged in self.bpe.tokenize(word)? {
                // As in llama.cpp, what is no token falls back to its bytes. So does a control token that text merged into.
                match Some(merged.id).filter(|id| is_token(id) && self.vocabulary.kinds[*id as usize] != Kind::Control)
                {
                    Some(token) => tokens.push(token),
                    None => {
                        tokens.extend(merged.value.chars().filter_map(|byte| token_of(byte.encode_utf8(&mut [0; 4]))))
                    }
                }
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Tokenizer")
            .field("start", &self.start)
            .field("ends", &self.ends)
            .finish_non_exhaustive()
    }
}

impl Matcher {
    fn new(vocabulary: &Vocabulary, kinds: &[Kind]) -> Result<Self> {
        let all = (0..).zip(&vocabulary.spellings).zip(&vocabulary.kinds);
        let chosen = all.filter(|((_, spelling), kind)| kinds.contains(kind) && !spelling.is_empty());
        let (tokens, spellings): (Vec<u32>, Vec<&String>) = chosen.map(|(token, _)| token).unzip();
        let spellings =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(spellings).map_err(failure)?;
        Ok(Self { spellings, tokens })
    }

    /// Each run of plain text, with the token after it. The last has none.
    pub fn split<'a>(&'a self, text: &'a str) -> impl Iterator<Item = (&'a str, Option<u32>)> {
        let mut start = 0;
        self.spellings.find_iter(text).map(Some).chain([None]).map(move |found| {
            let (end, next) = found.map_or((text.len(), text.len()), |found| (found.start(), found.end()));
            (&text[std::mem::replace(&mut start, next)..end], found.map(|found| self.tokens[found.pattern()]))
        })
    }
}

fn merges(header: Header<'_>, vocabulary: &Vocabulary) -> Result<BPE> {
    let mut ids: Vocab = vocabulary.spellings.iter().cloned().zip(0..).collect();
    let mut spare_ids = vocabulary.spellings.len() as u32..;
    let mut ensure_id = |spelling: &str| {
        if !ids.contains_key(spelling) {
            ids.extend(spare_ids.next().map(|id| (spelling.to_owned(), id)));
        }
    };
    ByteLevel::alphabet().into_iter().for_each(|byte| ensure_id(byte.encode_utf8(&mut [0; 4])));
    let mut pairs = Vec::new();
    for merge in strings(header, "merges")? {
        let merge = merge.to_str();
        let (left, right) =
            merge.split_once(' ').ok_or_else(|| malformed(format!("the merge '{merge}' is not a pair")))?;
        [left, right, &[left, right].concat()].into_iter().for_each(&mut ensure_id);
        pairs.push((left.into(), right.into()));
    }
    BPE::builder().vocab_and_merges(ids, pairs).build().map_err(failure)
}

fn failure(cause: impl fmt::Display) -> Error {
    malformed(format!("the tokenizer failed: {cause}"))
}
