use std::fmt;

use super::Decoder;
use super::reasoning::{Marks, Section};
use crate::Generation;
use crate::error::Result;

/// A model's answer, as it comes. Drop it to stop: the conversation keeps what has come so far.
#[must_use = "nothing is generated until `next` is awaited"]
pub struct Reply<'a> {
    pub(super) generation: Generation<'a>,
    pub(super) writer: Writer<'a>,
    pub(super) ends: &'a [u32],
    /// What it means if the tokens run out.
    pub(super) when_spent: Ending,
    pub(super) ending: Option<Ending>,
    pub(super) tokens: usize,
}

/// Some text of a [`Reply`]. It is never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Piece {
    /// Of the answer, which the conversation keeps.
    Answer(String),
    /// Of what a model such as Qwen3 or gpt-oss thinks before it answers. The conversation does not keep it.
    Reasoning(String),
}

/// Why a [`Reply`] is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The model ended its turn.
    Finished,
    /// It reached the number of tokens that it was allowed.
    Limit,
    /// It filled the context. To go on, remove messages, or load the model with a longer one.
    ContextFull,
}

/// Sorts the text of tokens into pieces, and adds those of the answer to its message.
pub(super) struct Writer<'a> {
    marks: &'a Marks,
    decoder: Decoder,
    section: Section,
    /// Whether a mark came last. The blank lines that follow one are no part of the text.
    is_after_mark: bool,
    answer: &'a mut String,
}

impl Reply<'_> {
    /// The next piece, or `None` once the reply is over. Dropping this future loses no text, so a frame loop may poll a
    /// new one each frame.
    pub async fn next(&mut self) -> Result<Option<Piece>> {
        while self.ending.is_none() {
            let token = self.generation.next().await?;
            self.tokens += usize::from(token.is_some());
            let piece = match token.filter(|token| !self.ends.contains(token)) {
                Some(token) => self.writer.push(token),
                None => {
                    self.ending = Some(if token.is_some() { Ending::Finished } else { self.when_spent });
                    self.writer.finish()
                }
            };
            if piece.is_some() {
                return Ok(piece);
            }
        }
        Ok(None)
    }

    /// Why it is over, once it is.
    pub fn ending(&self) -> Option<Ending> {
        self.ending
    }

    /// How many tokens have been generated so far.
    pub fn tokens(&self) -> usize {
        self.tokens
    }

    /// How many of the conversation's tokens were not in the model's cache.
    pub fn fresh_tokens(&self) -> usize {
        self.generation.fresh_tokens()
    }
}

impl fmt::Debug for Reply<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Reply")
            .field("tokens", &self.tokens)
            .field("ending", &self.ending)
            .finish_non_exhaustive()
    }
}

impl<'a> Writer<'a> {
    pub fn new(marks: &'a Marks, decoder: Decoder, section: Section, answer: &'a mut String) -> Self {
        Self { marks, decoder, section, is_after_mark: false, answer }
    }

    fn push(&mut self, token: u32) -> Option<Piece> {
        let Some(mark) = self.marks.find(token) else {
            let text = self.decoder.push(token);
            return self.write(&text);
        };
        let rest = self.finish();
        (self.section, self.is_after_mark) = (self.section.after(mark), true);
        rest
    }

    fn finish(&mut self) -> Option<Piece> {
        let rest = self.decoder.finish();
        self.write(&rest)
    }

    fn write(&mut self, text: &str) -> Option<Piece> {
        let text = if self.is_after_mark { text.trim_start_matches('\n') } else { text };
        if text.is_empty() {
            return None;
        }
        self.is_after_mark = false;
        match &mut self.section {
            Section::Header(header) => {
                header.push_str(text);
                None
            }
            Section::Reasoning => Some(Piece::Reasoning(text.into())),
            Section::Answer => {
                self.answer.push_str(text);
                Some(Piece::Answer(text.into()))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::vocabulary::{Kind, Vocabulary};

    #[test]
    fn gpt_oss_answers_on_its_final_channel() {
        let written =
            "<|channel|> analysis <|message|> Hm <|end|> <|start|> assistant <|channel|> final <|message|> Yes";
        let spellings: Vec<String> = written.split(' ').map(String::from).collect();
        let kinds =
            spellings.iter().map(|token| if token.starts_with('<') { Kind::Control } else { Kind::Normal }).collect();
        let vocabulary = std::sync::Arc::new(Vocabulary { spellings, kinds });
        let (marks, mut answer) = (Marks::of(&vocabulary), String::new());
        let section = marks.section_after(&["<|start|>", "assistant"].map(|token| vocabulary.find(token).unwrap()));
        let mut writer = Writer::new(&marks, Decoder::new(vocabulary.clone()), section, &mut answer);
        let pieces: Vec<Piece> =
            written.split(' ').filter_map(|token| writer.push(vocabulary.find(token).unwrap())).collect();
        assert_eq!(pieces, [Piece::Reasoning("Hm".into()), Piece::Answer("Yes".into())]);
        assert_eq!(answer, "Yes");
    }
}
