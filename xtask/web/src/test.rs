//! `cargo xtask web --test`. Browsers take the tests in turn, and run each by a call to the page's run.js.

use std::cell::RefCell;
use std::path::Path;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use lutquant::files::Escaped;
use serde::Deserialize;

use crate::browser::{Browser, Launch};
use crate::server::{self, Files, Policy, files_in};
use crate::{chat_fixtures, fixtures, site};

/// A browser compiles one pipeline at a time, so several share the tests.
const MOST_BROWSERS: usize = 4;
/// Tests with one of these in their name compile the shaders of a whole model, or of every format or op, or read a large
/// file.
pub const SLOW: [&str; 8] = [
    "on a phone an answer stays in view",
    "streams past wasm memory",
    "beyond 4 GiB",
    "continues a prompt as llama.cpp does",
    "the model loads again",
    "a model is read from its server",
    "the sample passes in every format",
    "the self-test passes",
];

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Passed(String),
    Failed(String),
}

/// Returns whether every test passed.
pub async fn run(launch: &Launch, mut files: Files, filter: &str, left_out: &[&str], dir: &Path) -> Result<bool> {
    let scratch = tempfile::tempdir_in(dir)?;
    fixtures::write(scratch.path())?;
    chat_fixtures::write(scratch.path()).await?;
    let open = server::start(0, files_in(scratch.path())?, Policy::AnyOrigin).await?;
    let closed = server::start(0, files_in(scratch.path())?, Policy::OwnOrigin).await?;
    files.extend(files_in(scratch.path())?);
    files.extend(files_in(&site::crates_dir().join("lutquant-web/tests"))?);
    let page = format!("{}run.html?open={open}&closed={closed}", server::start(0, files, Policy::OwnOrigin).await?);

    let browser = Browser::open(launch, &page).await?;
    let names = browser.call("testNames()").await;
    browser.close().await;
    let names: Vec<String> = names.context("cannot load the tests")?;
    let matching = names.iter().map(String::as_str).enumerate().filter(|(_, name)| name.contains(filter));
    let (slow, tests): (Vec<_>, Vec<_>) =
        matching.partition(|(_, name)| left_out.iter().any(|part| name.contains(part)));
    slow.iter().for_each(|(_, name)| println!("left out         {name}"));
    ensure!(!tests.is_empty(), "no test has {filter:?} in its name");

    let queue = RefCell::new(tests.iter().copied());
    let take = || queue.borrow_mut().next();
    let browsers = thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_BROWSERS));
    let failures = try_join_all((0..browsers).map(|_| work(launch, &page, take))).await?.concat();
    failures.iter().for_each(|name| println!("FAILED {name}"));
    println!("{} passed, {} failed", tests.len() - failures.len(), failures.len());
    Ok(failures.is_empty())
}

/// Runs tests until there is none left to `take`, and returns the names of those that failed.
async fn work<'a>(launch: &Launch, page: &str, take: impl Fn() -> Option<(usize, &'a str)>) -> Result<Vec<&'a str>> {
    let (mut browser, mut failures) = (Browser::open(launch, page).await?, Vec::new());
    while let Some((index, name)) = take() {
        let start = Instant::now();
        let outcome =
            browser.call(&format!("runTest({index})")).await.unwrap_or_else(|error| Outcome::Failed(error.to_string()));
        let seconds = start.elapsed().as_secs_f32();
        match outcome {
            Outcome::Passed(note) => println!("ok     {seconds:5.1} s  {name} ({})", Escaped(note)),
            Outcome::Failed(reason) => {
                println!("FAILED {seconds:5.1} s  {name}: {}", Escaped(reason));
                failures.push(name);
                // A panic spoils the wasm module, and a hang or a crash the whole browser.
                browser.close().await;
                browser = Browser::open(launch, page).await?;
            }
        }
    }
    browser.close().await;
    Ok(failures)
}
