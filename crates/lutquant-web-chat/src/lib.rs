//! The wasm half of the chat page. `page/chat-worker.js` calls it.
#![cfg(target_family = "wasm")]

mod failure;
mod request;
mod source;

use std::ops::ControlFlow;
use std::pin::pin;

use futures_util::future::{Either, select};
use js_sys::{Function, Promise};
use lutquant_llama::lutquant::Context;
use lutquant_llama::{Chat, Ending, Error, Model, ModelFile, Piece};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use crate::failure::Failure;
use crate::request::Request;
use crate::source::File;

#[wasm_bindgen]
extern "C" {
    /// Raises the worker's `error` event, as an uncaught exception does.
    #[wasm_bindgen(js_name = reportError)]
    fn report_error(message: &str);

    /// Takes the news of an answer.
    pub type Listener;
    #[wasm_bindgen(method)]
    fn started(this: &Listener, fresh_tokens: usize);
    #[wasm_bindgen(method)]
    fn wrote(this: &Listener, section: &str, text: &str, tokens: usize);
}

#[wasm_bindgen(start)]
fn start() {
    // A panic leaves its promise pending for ever, so the page has to hear of it in another way.
    std::panic::set_hook(Box::new(|panic| report_error(&panic.to_string())));
}

/// A model whose header has been read, and that can chat.
#[wasm_bindgen]
pub struct Opened {
    file: ModelFile,
    chat: Chat,
}

/// A model on the GPU.
#[wasm_bindgen]
pub struct Loaded {
    model: Model,
    chat: Chat,
}

#[wasm_bindgen]
impl Opened {
    /// Takes one file, or all shards of a model.
    pub async fn open(files: Vec<File>) -> Result<Opened, Failure> {
        let file = ModelFile::from_sources(files).await?;
        Ok(Self { chat: Chat::new(&file).await?, file })
    }

    /// Loads it with `context`, or with all that it was trained for if that is less. `on_progress` takes the bytes that
    /// are done, and their total.
    pub async fn load(self, context: usize, on_progress: Function) -> Result<Loaded, Failure> {
        let gpu = Context::request().await.map_err(Error::from)?;
        let builder = Model::builder(&gpu, &self.file).context(context.min(self.file.config().context));
        let builder = builder.on_progress(|progress| {
            _ = on_progress.call2(&JsValue::NULL, &(progress.done as f64).into(), &(progress.total as f64).into());
            ControlFlow::Continue(())
        });
        Ok(Loaded { model: builder.load().await?, chat: self.chat })
    }
}

#[wasm_bindgen]
impl Loaded {
    /// The most tokens that it can look back on.
    pub fn context(&self) -> usize {
        self.model.context()
    }

    /// The logits after `tokens`, by which the benchmark checks what it times.
    pub async fn logits(&mut self, tokens: Vec<u32>) -> Result<Vec<f32>, Failure> {
        Ok(self.model.logits(&tokens, 1).await?)
    }

    /// Answers until the model ends or `stop` settles, and returns why it ended.
    pub async fn answer(&mut self, request: Request, listener: Listener, stop: Promise) -> Result<String, Failure> {
        match select(JsFuture::from(stop), pin!(self.reply(&request, &listener))).await {
            Either::Left(_) => Ok("stopped".into()),
            Either::Right((ending, _)) => {
                Ok(if ending? == Some(Ending::ContextFull) { "full" } else { "finished" }.into())
            }
        }
    }
}

impl Loaded {
    async fn reply(&mut self, request: &Request, listener: &Listener) -> Result<Option<Ending>, Error> {
        // The page owns the conversation, so that it outlives a model. The cache finds what is new in it.
        self.chat.messages = request.messages();
        let limit = request.limit().unwrap_or(usize::MAX);
        let mut reply = self.chat.reply(&mut self.model, &request.question(), limit, request.sampling()).await?;
        listener.started(reply.fresh_tokens());
        while let Some(piece) = reply.next().await? {
            match piece {
                Piece::Answer(text) => listener.wrote("answer", &text, reply.tokens()),
                Piece::Reasoning(text) => listener.wrote("reasoning", &text, reply.tokens()),
                _ => {}
            }
        }
        Ok(reply.ending())
    }
}
