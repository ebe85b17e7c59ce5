use std::fmt;
use std::sync::Arc;

use super::reasoning::Marks;
use super::reply::Writer;
use super::template::{Prompt, Template};
use super::{Ending, Reply, Tokenizer};
use crate::error::{Error, Result};
use crate::tasks::in_background;
use crate::{Model, ModelFile, Sampling};

/// A conversation, in the words of a model's own chat template. A clone goes on by itself, and shares the tokenizer.
#[derive(Clone)]
pub struct Chat {
    /// All that has been said. Add a system message here, and remove or edit any: the next reply computes what changed.
    pub messages: Vec<Message>,
    language: Arc<Language>,
}

/// One turn of a [`Chat`]. Its text stays text, even where it spells a control token.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// Who says it.
    pub role: Role,
    /// What is said.
    pub text: String,
}

/// Who a [`Message`] is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// The app, with instructions for the model. Most templates want this first, if at all.
    System,
    /// The person who chats.
    User,
    /// The model.
    Assistant,
}

struct Language {
    tokenizer: Tokenizer,
    template: Template,
    marks: Marks,
}

impl Message {
    /// A message from `role`.
    pub fn new(role: Role, text: impl Into<String>) -> Self {
        Self { role, text: text.into() }
    }
}

impl Chat {
    /// An empty conversation. Make it before loading the model, since it refuses a file whose tokenizer cannot run, or
    /// that has no chat template.
    pub async fn new(file: &ModelFile) -> Result<Self> {
        let store = file.store.clone();
        let read = move || {
            let tokenizer = Tokenizer::read(store.header())?;
            let (template, marks) = (Template::read(store.header(), &tokenizer)?, Marks::of(&tokenizer.vocabulary));
            Ok::<_, Error>(Language { tokenizer, template, marks })
        };
        Ok(Self { messages: Vec::new(), language: in_background(read).await?.into() })
    }

    /// Adds `text` as the user's message, and then the model's answer of at most `limit` tokens, as it comes.
    ///
    /// If this fails, as with [`Error::ContextFull`], the conversation is as it was.
    pub async fn reply<'a>(
        &'a mut self,
        model: &'a mut Model,
        text: &str,
        limit: usize,
        sampling: Sampling,
    ) -> Result<Reply<'a>> {
        let question = Message::new(Role::User, text);
        let (language, messages) =
            (self.language.clone(), [&self.messages[..], std::slice::from_ref(&question)].concat());
        let Prompt { tokens, stable } =
            in_background(move || language.template.prompt(&language.tokenizer, &messages)).await?;
        model.check(&tokens)?;
        let when_spent = if limit <= model.room_after(tokens.len()) { Ending::Limit } else { Ending::ContextFull };
        let generation = model.generate_after(&tokens, stable, limit, sampling)?;

        self.messages.extend([question, Message::new(Role::Assistant, "")]);
        let Language { tokenizer, marks, .. } = &*self.language;
        let answer = &mut self.messages.last_mut().expect("it has just been added").text;
        let writer = Writer::new(marks, tokenizer.decode(), marks.section_after(&tokens[stable..]), answer);
        Ok(Reply { generation, writer, ends: &tokenizer.ends, when_spent, ending: None, tokens: 0 })
    }
}

impl fmt::Debug for Chat {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Chat").field("messages", &self.messages).finish_non_exhaustive()
    }
}
