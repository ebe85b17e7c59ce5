//! Turns a conversation into a prompt, with the Jinja template that the file holds.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, ErrorKind, Value, context};

use super::{Message, Role, Tokenizer};
use crate::error::{Error, Result};
use crate::file::Header;

const NAME: &str = "chat_template";
/// Instructions. A conversation of thousands of turns takes far fewer, and a template that never ends is stopped.
const FUEL: u64 = 50_000_000;

pub struct Template {
    environment: Environment<'static>,
    source: String,
}

/// The tokens up to where the model's answer starts.
pub struct Prompt {
    pub tokens: Vec<u32>,
    /// How many are those of the conversation itself. The rest lead into the answer, and later prompts may lack them.
    pub stable: usize,
}

impl Template {
    /// Sets Jinja up as Hugging Face's `transformers` does, which is what templates are written for.
    pub fn read(header: Header<'_>, tokenizer: &Tokenizer) -> Result<Self> {
        let (source, mut environment) = (header.text("tokenizer.chat_template")?.to_owned(), Environment::new());
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().map_err(failure)?);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.set_fuel(Some(FUEL));
        environment.add_function("raise_exception", |message: String| Err::<(), _>(refusal(message)));
        environment.add_function("strftime_now", |format: &str| {
            let mut date = String::new();
            let written = write!(date, "{}", chrono::Local::now().format(format));
            written.map(|()| date).map_err(|_| refusal(format!("'{format}' is not a format for a date")))
        });
        for name in ["bos", "eos"] {
            let vocabulary = &tokenizer.vocabulary;
            let spelling = vocabulary.named(header, name).map_or("", |token| &vocabulary.spellings[token as usize]);
            environment.add_global(format!("{name}_token"), spelling.to_owned());
        }
        environment.add_template_owned(NAME, source.clone()).map_err(failure)?;
        Ok(Self { environment, source })
    }

    pub fn prompt(&self, tokenizer: &Tokenizer, messages: &[Message]) -> Result<Prompt> {
        let (messages, typed) = self.hide_controls(tokenizer, messages)?;
        let restore = |text: &str| {
            let spelling = |character: char| {
                typed.get(&character).map_or_else(|| character.to_string(), |typed| typed.to_string())
            };
            text.chars().map(spelling).collect()
        };
        let template = self.environment.get_template(NAME).map_err(failure)?;
        let render = |add_generation_prompt: bool| {
            let text =
                template.render(context! { messages => messages.clone(), add_generation_prompt }).map_err(failure)?;
            let mut tokens = tokenizer.tokenize_with(&text, restore)?;
            // Most templates write BOS themselves.
            tokens.splice(..0, tokenizer.start.filter(|start| tokens.first() != Some(start)));
            Ok::<_, Error>(tokens)
        };
        let tokens = render(true)?;
        let stable = render(false)?.iter().zip(&tokens).take_while(|(bare, token)| bare == token).count();
        Ok(Prompt { tokens, stable })
    }

    /// Replaces each control token that a message spells with a character that occurs nowhere else, so that only the
    /// template's own are matched. Also gives the spelling that each such character stands for.
    fn hide_controls<'a>(
        &self,
        tokenizer: &'a Tokenizer,
        messages: &[Message],
    ) -> Result<(Value, BTreeMap<char, &'a str>)> {
        let texts = messages.iter().map(|message| &message.text).chain([&self.source]);
        let private_use = '\u{F0000}'..='\u{10FFFF}';
        let taken: HashSet<char> =
            texts.flat_map(|text| text.chars()).filter(|character| private_use.contains(character)).collect();
        let mut free = private_use.filter(|character| !taken.contains(character));
        let (mut stand_ins, mut hidden) = (BTreeMap::new(), Vec::new());
        for Message { role, text } in messages {
            let mut content = String::new();
            for (plain, token) in tokenizer.controls.split(text) {
                content += plain;
                if let Some(token) = token {
                    let stand_in = *stand_ins.entry(token).or_insert_with(|| free.next());
                    content.push(stand_in.ok_or_else(|| failure("the messages use every private character"))?);
                }
            }
            let role = match role {
                Role::System => "system",
                Role::User => "user",
                Role::Assistant => "assistant",
            };
            hidden.push(context! { role, content });
        }
        let spelt = |(token, stand_in): (u32, Option<char>)| {
            Some((stand_in?, tokenizer.vocabulary.spellings[token as usize].as_str()))
        };
        Ok((hidden.into(), stand_ins.into_iter().filter_map(spelt).collect()))
    }
}

fn refusal(message: String) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, message)
}

fn failure(cause: impl ToString) -> Error {
    Error::Template { message: cause.to_string() }
}
