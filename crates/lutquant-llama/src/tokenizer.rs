//! The file's byte-level BPE vocabulary, in Hugging Face's `tokenizers`.

use anyhow::{Context, Error, Result, bail, ensure};
use lutquant::files::{Model, Text, Value};
use tokenizers::models::bpe::{BPE, Vocab};
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::digits::Digits;
use tokenizers::pre_tokenizers::sequence::Sequence;
use tokenizers::pre_tokenizers::split::{Split, SplitPattern};
use tokenizers::{AddedToken, SplitDelimiterBehavior};

use crate::config::text;

/// How Llama 3 splits text into words, from the `tokenizer.json` that Meta publishes with it.
const LLAMA_3_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
/// GGUF's token types that are matched whole, before any merging.
const CONTROL: u64 = 3;
const USER_DEFINED: u64 = 4;

/// Turns text into a model's tokens, and back.
pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    /// The token that starts every text, if the model wants one.
    pub start: Option<u32>,
    /// The tokens that end one.
    pub ends: Vec<u32>,
}

impl Tokenizer {
    /// Refuses any other kind of tokenizer by name.
    pub fn of(file: &Model) -> Result<Self> {
        let kind = text(file, "tokenizer.ggml.model")?;
        ensure!(kind == "gpt2", "the tokenizer '{kind}' is not supported, only byte-level BPE ('gpt2')");
        let bytes = |split_words| ByteLevel::new(false, false, split_words).into();
        let (steps, is_llama_3) = match text(file, "tokenizer.ggml.pre")? {
            "gpt-2" => (vec![bytes(true)], false),
            "smollm" => (vec![Digits::new(true).into(), bytes(true)], false),
            "llama3" | "llama-v3" | "llama-bpe" => {
                let words =
                    Split::new(SplitPattern::Regex(LLAMA_3_WORDS.into()), SplitDelimiterBehavior::Isolated, false);
                (vec![words.map_err(Error::from_boxed)?.into(), bytes(false)], true)
            }
            other => bail!("the pre-tokenizer '{other}' is not supported, only 'llama-bpe', 'smollm' and 'gpt-2'"),
        };

        let strings =
            |key| file.metadata(key).and_then(Value::as_strings).with_context(|| format!("the file lacks {key}"));
        let tokens = strings("tokenizer.ggml.tokens")?;
        let vocabulary: Vocab = tokens.iter().map(|token| token.to_str().into_owned()).zip(0..).collect();
        let merges = strings("tokenizer.ggml.merges")?.iter().map(pair).collect::<Result<_>>()?;
        let bpe = BPE::builder().vocab_and_merges(vocabulary, merges).ignore_merges(is_llama_3).build();
        let mut inner = tokenizers::Tokenizer::new(bpe.map_err(Error::from_boxed)?);
        inner.with_pre_tokenizer(Some(Sequence::new(steps))).with_decoder(Some(ByteLevel::default()));

        let types = file.metadata("tokenizer.ggml.token_type").and_then(Value::as_array);
        let whole = types.iter().flat_map(|types| types.iter()).zip(tokens).filter_map(|(kind, token)| {
            let kind = kind.as_u64().filter(|kind| [CONTROL, USER_DEFINED].contains(kind))?;
            Some(AddedToken::from(token.to_str(), kind == CONTROL))
        });
        inner.add_tokens(&whole.collect::<Vec<_>>());

        let id = |name| file.metadata(&format!("tokenizer.ggml.{name}_token_id"))?.as_u64()?.try_into().ok();
        let wants_start = file.metadata("tokenizer.ggml.add_bos_token").and_then(Value::as_bool).unwrap_or(is_llama_3);
        Ok(Self {
            inner,
            start: id("bos").filter(|_| wants_start),
            ends: ["eos", "eot"].into_iter().filter_map(id).collect(),
        })
    }

    /// The tokens of `text`, led by [`Self::start`].
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let encoding = self.inner.encode_fast(text, false).map_err(Error::from_boxed)?;
        Ok(self.start.iter().chain(encoding.get_ids()).copied().collect())
    }

    /// Takes tokens one by one, and gives the text of each. A character's bytes are held back until it is whole.
    pub fn decoder(&self) -> impl FnMut(u32) -> Result<String> {
        let mut stream = self.inner.decode_stream(true);
        move |token| Ok(stream.step(token).map_err(Error::from_boxed)?.unwrap_or_default())
    }
}

fn pair(merge: &Text) -> Result<(String, String)> {
    let merge = merge.to_str();
    let (left, right) = merge.split_once(' ').with_context(|| format!("the merge '{merge}' is not a pair"))?;
    Ok((left.into(), right.into()))
}
