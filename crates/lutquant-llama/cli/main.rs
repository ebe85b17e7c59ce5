//! The `lutquant-llama` command.

mod arguments;
mod download;
mod terminal;

use std::io::{self, BufRead, IsTerminal, Write};
use std::ops::ControlFlow;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use lutquant::files::Escaped;
use lutquant::{DeviceRequest, wgpu};
use lutquant_llama::{Chat, Ending, Error, Message, Model, ModelFile, Piece, Role};

use crate::arguments::Arguments;
use crate::terminal::{Speed, note, print, print_reasoning, progress_bar};

/// The most tokens in a pass, and those in a chunk of `llama-perplexity`.
const BATCH: usize = 512;
const PROMPT_TOKENS: usize = 64;
const CHAT_CONTEXT: usize = 8192;

fn main() -> ExitCode {
    match pollster::block_on(run(&Arguments::parse())) {
        Err(error)
            if error.downcast_ref().is_none_or(|error: &io::Error| error.kind() != io::ErrorKind::BrokenPipe) =>
        {
            _ = writeln!(io::stderr(), "error: {}", Escaped(format!("{error:#}")));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

async fn run(arguments: &Arguments) -> Result<()> {
    arguments.sampling().check()?;
    let file = match arguments.model.to_str().filter(|model| download::is_url(model)) {
        Some(url) => ModelFile::open(download::fetch(url)?).await?,
        None => ModelFile::open(&arguments.model).await?,
    };
    match arguments {
        Arguments { prompt: Some(prompt), .. } => generate(arguments, &file, prompt).await,
        Arguments { perplexity: Some(path), .. } => score(arguments, &file, path).await,
        Arguments { tokenize: Some(path), .. } => {
            print(&format!("{:?}\n", file.tokenizer().await?.tokenize(&read(path)?)?))
        }
        _ => chat(arguments, &file).await,
    }
}

async fn generate(arguments: &Arguments, file: &ModelFile, prompt: &str) -> Result<()> {
    let tokenizer = file.tokenizer().await?;
    let (prompt, limit) = (tokenizer.encode(prompt)?, arguments.tokens.unwrap_or(PROMPT_TOKENS));
    let (length, most) = (prompt.len(), file.config().context);
    ensure!(length > 0, Error::EmptyPrompt);
    ensure!(length <= most, "the prompt has {length} tokens, beyond the model's context of {most}");
    let context = arguments.context.unwrap_or(length.saturating_add(limit.saturating_sub(1)).min(most));
    ensure!(length <= context, "the prompt has {length} tokens, beyond the context of {context}");
    let mut model = load(arguments, file, context, length.min(BATCH), 1).await?;

    let mut generation = model.generate(&prompt, limit, arguments.sampling())?;
    let (mut speed, mut decoder, mut count) = (Speed::start(generation.fresh_tokens()), tokenizer.decode(), 0);
    let is_full = loop {
        let Some(token) = generation.next().await? else { break count < limit };
        count += 1;
        speed.reach(count);
        if tokenizer.ends.contains(&token) {
            break false;
        }
        print(&decoder.push(token))?;
    };
    print(&(decoder.finish() + "\n"))?;
    if is_full {
        note(format_args!("The context of {context} tokens is full."));
    }
    note(speed);
    Ok(())
}

async fn chat(arguments: &Arguments, file: &ModelFile) -> Result<()> {
    let mut chat = Chat::new(file).await?;
    chat.messages.extend(arguments.system.as_ref().map(|text| Message::new(Role::System, text)));
    let context = arguments.context.unwrap_or(CHAT_CONTEXT.min(file.config().context));
    let mut model = load(arguments, file, context, BATCH, 1).await?;
    let is_typed = io::stdin().is_terminal();
    if is_typed {
        note("Type a message and press Enter. Ctrl-C ends the chat.");
    }
    let mut lines = io::stdin().lock().lines();
    loop {
        if is_typed {
            _ = write!(io::stderr(), "\n> ");
        }
        let Some(line) = lines.next().transpose().context("cannot read standard input")? else { return Ok(()) };
        // A file that is piped in may start with a byte order mark.
        let line = line.trim_start_matches('\u{feff}');
        if !line.trim().is_empty() {
            answer(arguments, &mut chat, &mut model, line).await?;
        }
    }
}

async fn answer(arguments: &Arguments, chat: &mut Chat, model: &mut Model, text: &str) -> Result<()> {
    let (context, limit) = (model.context(), arguments.tokens.unwrap_or(usize::MAX));
    let mut reply = match chat.reply(model, text, limit, arguments.sampling()).await {
        Err(Error::ContextFull { tokens, .. }) => {
            bail!("the context of {context} tokens is full, since this turn brings the chat to {tokens}; see --context")
        }
        other => other?,
    };
    let (mut speed, mut is_reasoning) = (Speed::start(reply.fresh_tokens()), false);
    while let Some(piece) = reply.next().await? {
        speed.reach(reply.tokens());
        if std::mem::replace(&mut is_reasoning, matches!(piece, Piece::Reasoning(_))) && !is_reasoning {
            print_reasoning("\n");
        }
        match piece {
            Piece::Reasoning(text) => print_reasoning(&text),
            Piece::Answer(text) => print(&text)?,
            _ => {}
        }
    }
    speed.reach(reply.tokens());
    print("\n")?;
    if reply.ending() == Some(Ending::ContextFull) {
        note(format_args!("The context of {context} tokens is full, so the answer ends here. See --context."));
    }
    note(speed);
    Ok(())
}

async fn score(arguments: &Arguments, file: &ModelFile, path: &Path) -> Result<()> {
    let (tokenizer, context) = (file.tokenizer().await?, arguments.context.unwrap_or(BATCH.min(file.config().context)));
    let mut tokens: Vec<u32> = tokenizer.start.into_iter().chain(tokenizer.tokenize_plain(&read(path)?)?).collect();
    tokens.truncate(arguments.chunks.map_or(usize::MAX, |chunks| usize::from(chunks).saturating_mul(context)));
    ensure!(tokens.len() >= context, "the text has {} tokens, fewer than one chunk of {context}", tokens.len());
    let batch = context.div_ceil(2).min(BATCH);
    let mut llama = load(arguments, file, context, batch, batch).await?.into();
    let perplexity = lutquant_llama::perplexity(&mut llama, &tokens, tokenizer.start)?;
    print(&format!("perplexity {perplexity:.4}, chunks {} x {context} tokens\n", tokens.len() / context))
}

async fn load(arguments: &Arguments, file: &ModelFile, context: usize, batch: usize, outputs: usize) -> Result<Model> {
    // SAFETY: the token admits cooperative matrices, and lutquant uses only the shapes that the adapter lists.
    let experimental = unsafe { wgpu::ExperimentalFeatures::enabled() };
    let request = DeviceRequest::new().webgpu_limits(arguments.limits == "webgpu").experimental_features(experimental);
    let (gpu, bar) = (request.open().await?, progress_bar("Loading"));
    let builder =
        Model::builder(&gpu, file).context(context).batch(batch).outputs(outputs).precision(arguments.precision());
    let builder = builder.on_progress(|progress| {
        bar.set_length(progress.total);
        bar.set_position(progress.done);
        if progress.done == progress.total {
            bar.set_message("Compiling");
        }
        ControlFlow::Continue(())
    });
    Ok(builder.load().await?)
}

/// UTF-8, or UTF-16 with a byte order mark.
fn read(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (text, encoding, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_damaged, "cannot read {}: it is not {} text", path.display(), encoding.name());
    Ok(text.into_owned())
}
