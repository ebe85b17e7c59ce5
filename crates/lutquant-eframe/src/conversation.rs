//! All that touches the model. It hears from the window, and tells it what to show.

use std::hash::{BuildHasher, RandomState};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::mpsc::Sender;
use std::time::Instant;

use futures_channel::mpsc::UnboundedReceiver;
use futures_util::StreamExt;
use futures_util::future::{Either, select};
use lutquant_llama::lutquant::Context;
use lutquant_llama::{Chat, Ending, Error, Model, ModelFile, Piece, Progress, Sampling};

pub enum Request {
    Ask(String),
    Stop,
    NewChat,
}

pub enum Event {
    Loading(Progress),
    Wrote {
        piece: Piece,
        tokens_per_second: Option<f32>,
    },
    /// The conversation did not take this question.
    Refused(String),
    /// It waits for a request, and has this to say.
    Ready(String),
    Failed(Error),
}

pub async fn run(gpu: Context, path: PathBuf, requests: UnboundedReceiver<Request>, events: Sender<Event>) {
    let tell = move |event: Event| _ = events.send(event);
    if let Err(error) = converse(&gpu, path, requests, &tell).await {
        tell(Event::Failed(error));
    }
}

async fn converse(
    gpu: &Context,
    path: PathBuf,
    mut requests: UnboundedReceiver<Request>,
    tell: &(impl Fn(Event) + Sync),
) -> Result<(), Error> {
    let file = ModelFile::open(path).await?;
    let mut chat = Chat::new(&file).await?;
    // A frame waits behind whatever the GPU is doing, and a smaller batch holds it for less time.
    let builder = Model::builder(gpu, &file).batch(128).on_progress(|progress| {
        tell(Event::Loading(progress));
        ControlFlow::Continue(())
    });
    let mut model = builder.load().await?;
    tell(Event::Ready(String::new()));

    while let Some(request) = requests.next().await {
        match request {
            Request::Ask(question) => {
                let before = chat.messages.len();
                // Dropping a reply stops it.
                let note = match select(requests.next(), pin!(answer(&mut chat, &mut model, &question, tell))).await {
                    Either::Left(_) => "Stopped.".into(),
                    Either::Right((Ok(Some(Ending::ContextFull)) | Err(Error::ContextFull { .. }), _)) => {
                        "The context is full. Start a new chat.".into()
                    }
                    Either::Right((outcome, _)) => outcome.err().map(|error| error.to_string()).unwrap_or_default(),
                };
                if chat.messages.len() == before {
                    tell(Event::Refused(question));
                }
                tell(Event::Ready(note));
            }
            Request::NewChat => chat.messages.clear(),
            Request::Stop => {}
        }
    }
    Ok(())
}

async fn answer(
    chat: &mut Chat,
    model: &mut Model,
    question: &str,
    tell: &impl Fn(Event),
) -> Result<Option<Ending>, Error> {
    let sampling = Sampling::default().temperature(0.7).top_k(40).top_p(0.95).seed(RandomState::new().hash_one(()));
    let mut reply = chat.reply(model, question, usize::MAX, sampling).await?;
    let mut first: Option<(usize, Instant)> = None;
    while let Some(piece) = reply.next().await? {
        let tokens_per_second =
            first.map(|(tokens, time)| (reply.tokens() - tokens) as f32 / time.elapsed().as_secs_f32());
        first.get_or_insert((reply.tokens(), Instant::now()));
        tell(Event::Wrote { piece, tokens_per_second });
    }
    Ok(reply.ending())
}
