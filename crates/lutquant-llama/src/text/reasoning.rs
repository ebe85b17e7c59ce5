//! Tells a model's reasoning from its answer, by the tokens that mark them.
//!
//! Qwen writes `<think>` and `</think>`. gpt-oss writes messages on channels, of which `final` is the answer:
//! `<|channel|>analysis<|message|>…<|end|><|start|>assistant<|channel|>final<|message|>…`.

use super::vocabulary::Vocabulary;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    Think,
    EndThink,
    Start,
    Channel,
    Message,
}

/// What the text that a model writes next belongs to.
#[derive(Clone, Debug, PartialEq)]
pub enum Section {
    Answer,
    Reasoning,
    /// A message's role or channel, as far as it has been written.
    Header(String),
}

/// The tokens that a vocabulary has for the marks.
pub struct Marks(Vec<(u32, Mark)>);

impl Marks {
    pub fn of(vocabulary: &Vocabulary) -> Self {
        let mut spellings = vec![("<think>", Mark::Think), ("</think>", Mark::EndThink)];
        if vocabulary.find("<|channel|>").is_some() {
            spellings.extend([
                ("<|start|>", Mark::Start),
                ("<|channel|>", Mark::Channel),
                ("<|message|>", Mark::Message),
            ]);
        }
        Self(spellings.into_iter().filter_map(|(spelling, mark)| Some((vocabulary.find(spelling)?, mark))).collect())
    }

    pub fn find(&self, token: u32) -> Option<Mark> {
        self.0.iter().find(|&&(known, _)| known == token).map(|&(_, mark)| mark)
    }

    /// The section that a template's lead into the answer leaves open.
    pub fn section_after(&self, lead: &[u32]) -> Section {
        match lead.iter().rev().find_map(|&token| self.find(token)) {
            Some(Mark::Think) => Section::Reasoning,
            _ => Section::Answer,
        }
    }
}

impl Section {
    pub fn after(&self, mark: Mark) -> Self {
        match (mark, self) {
            (Mark::Think, _) => Self::Reasoning,
            (Mark::Start | Mark::Channel, _) => Self::Header(String::new()),
            (Mark::Message, Self::Header(channel)) if channel.trim() == "analysis" => Self::Reasoning,
            (Mark::EndThink | Mark::Message, _) => Self::Answer,
        }
    }
}
