//! `cargo xtask web --test`. The page runs the tests, and posts each outcome to the server.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use lutquant::files::Escaped;
use serde::Deserialize;

use crate::chromium::{self, Browser};
use crate::server::{Files, Post, Server, files_in};
use crate::{fixtures, site};

/// A browser compiles one pipeline at a time, so several share the tests.
const MOST_BROWSERS: usize = 4;
/// For one test. It is there to end a hang, and is far beyond what a test takes on a busy machine.
const TIME_LIMIT: Duration = Duration::from_secs(600);

#[derive(Deserialize)]
struct Message {
    part: usize,
    #[serde(flatten)]
    event: Event,
}

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
enum Event {
    /// Asks for the number of a test that no browser has taken.
    Idle,
    Started {
        name: String,
    },
    Passed {
        note: String,
    },
    Failed {
        reason: String,
    },
    Finished,
}

/// A browser, and the test that it is at.
struct Part {
    browser: Browser,
    test: String,
    since: Instant,
}

#[derive(Default)]
struct Tally {
    passed: usize,
    failures: Vec<String>,
}

pub fn run(mut files: Files, filter: &str, dir: &Path) -> Result<()> {
    let program = chromium::provide()?;
    let scratch = tempfile::tempdir_in(dir)?;
    fixtures::write(scratch.path())?;
    fs::write(scratch.path().join("filter.txt"), filter)?;
    files.extend(files_in(scratch.path())?);
    files.extend(files_in(&site::crates_dir().join("lutquant-web/tests"))?);
    let server = Server::start(0, files)?;

    let count = thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_BROWSERS));
    let open = |part| {
        let url = format!("{}run.html?part={part}", server.url);
        let browser = Browser::open(&program, &url, &scratch.path().join(format!("profile-{part}")))?;
        Ok(Some(Part { browser, test: "loading the tests".into(), since: Instant::now() }))
    };
    let Tally { passed, failures } = follow(&server, (0..count).map(open).collect::<Result<_>>()?)?;
    drop(scratch);

    ensure!(passed + failures.len() > 0, "no test has {filter:?} in its name");
    failures.iter().for_each(|failure| println!("FAILED {failure}"));
    println!("{passed} passed, {} failed", failures.len());
    if !failures.is_empty() {
        // An error message would take the last line from the count.
        std::process::exit(1);
    }
    Ok(())
}

/// Prints the outcomes until every part has finished, ended or hung.
fn follow(server: &Server, mut parts: Vec<Option<Part>>) -> Result<Tally> {
    let (mut tally, mut taken) = (Tally::default(), 0);
    while parts.iter().any(Option::is_some) {
        if let Ok(Post { body, reply }) = server.posts.recv_timeout(Duration::from_millis(200)) {
            let post: Message = serde_json::from_slice(&body).context("the page posted something unexpected")?;
            let Some(Some(part)) = parts.get_mut(post.part) else { continue };
            match post.event {
                Event::Idle => {
                    reply.send(taken.to_string())?;
                    taken += 1;
                }
                Event::Started { name } => (part.test, part.since) = (name, Instant::now()),
                Event::Passed { note } => tally.pass(part, &note),
                Event::Failed { reason } => tally.fail(part, &reason),
                Event::Finished => parts[post.part] = None,
            }
        }
        for slot in &mut parts {
            let Some(part) = slot else { continue };
            if let Err(error) = part.ensure_alive() {
                tally.fail(part, &format!("{error:#}"));
                *slot = None;
            }
        }
    }
    Ok(tally)
}

impl Part {
    fn ensure_alive(&mut self) -> Result<()> {
        ensure!(self.since.elapsed() < TIME_LIMIT, "no outcome after {} s", TIME_LIMIT.as_secs());
        self.browser.ensure_running()
    }
}

impl Tally {
    fn pass(&mut self, part: &Part, note: &str) {
        println!("ok     {:5.1} s  {} ({})", part.since.elapsed().as_secs_f32(), part.test, Escaped(note));
        self.passed += 1;
    }

    fn fail(&mut self, part: &Part, reason: &str) {
        println!("FAILED {:5.1} s  {}: {}", part.since.elapsed().as_secs_f32(), part.test, Escaped(reason));
        self.failures.push(part.test.clone());
    }
}
