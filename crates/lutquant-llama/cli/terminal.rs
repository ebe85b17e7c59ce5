//! A model's text goes to standard output, and all else to standard error.

use std::fmt::{self, Display};
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use lutquant::files::Escaped;

/// The time to a reply's first token, and the rate of those after it.
pub struct Speed {
    prompt_tokens: usize,
    start: Instant,
    /// How many tokens had come at the first look and at the last, and when.
    looks: Option<[(usize, Instant); 2]>,
}

pub fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(harmless(text).as_bytes())?;
    Ok(stdout.flush()?)
}

pub fn print_reasoning(text: &str) {
    dimmed(&harmless(text));
}

pub fn note(text: impl Display) {
    dimmed(&format!("{text}\n"));
}

/// Of bytes. It shows only on a terminal, and goes away when it is dropped.
pub fn progress_bar(label: &'static str) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {bytes} of {total_bytes}, {elapsed}").expect("it is valid");
    let bar = ProgressBar::no_length().with_style(style).with_message(label).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}

fn dimmed(text: &str) {
    let is_styled = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    _ = if is_styled { write!(io::stderr(), "\x1b[2m{text}\x1b[0m") } else { write!(io::stderr(), "{text}") };
}

/// The text comes from a file's vocabulary, so it may break lines but not steer the terminal.
fn harmless(text: &str) -> String {
    let shown = |character: char| match character.is_control() && !matches!(character, '\n' | '\t') {
        true => Escaped(character).to_string(),
        false => character.into(),
    };
    text.chars().map(shown).collect()
}

impl Speed {
    pub fn start(prompt_tokens: usize) -> Self {
        Self { prompt_tokens, start: Instant::now(), looks: None }
    }

    /// Notes that `tokens` have come by now.
    pub fn reach(&mut self, tokens: usize) {
        let now = (tokens, Instant::now());
        let [_, last] = self.looks.get_or_insert([now; 2]);
        if tokens > last.0 {
            *last = now;
        }
    }
}

impl Display for Speed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some([(first_count, first), (count @ 1.., last)]) = self.looks else {
            return write!(formatter, "generated: 0 tokens");
        };
        let rate = |tokens: usize, time: Duration| format!("{:.1} tokens/s", tokens as f64 / time.as_secs_f64());
        write!(formatter, "prompt: {} tokens, {}; ", self.prompt_tokens, rate(self.prompt_tokens, first - self.start))?;
        write!(formatter, "generated: {count} tokens")?;
        if count > first_count { write!(formatter, ", {}", rate(count - first_count, last - first)) } else { Ok(()) }
    }
}
