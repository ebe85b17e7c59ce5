//! Standard output and standard error. Text from files stays text, and a closed pipe is no failure.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};
use lutquant::files::Escaped;

pub fn line(text: impl Display) -> Result<()> {
    to_stdout(Escaped(text))
}

/// serde_json leaves C1 controls and direction marks as they are, so all that is not ASCII is escaped here.
pub fn json(value: &impl serde::Serialize) -> Result<()> {
    let mut text = String::new();
    for unit in serde_json::to_string_pretty(value)?.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => text.push(byte.into()),
            _ => text += &format!("\\u{unit:04x}"),
        }
    }
    to_stdout(text)
}

pub fn to_stderr(text: impl Display) {
    // There is nowhere left to report a failure of this.
    _ = writeln!(io::stderr(), "{}", Escaped(text));
}

fn to_stdout(text: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// The width of a column with `heading` above `cells`. One very long name does not push all other lines apart.
pub fn width(heading: &str, cells: impl IntoIterator<Item = impl Display>) -> usize {
    let widths = cells.into_iter().map(|cell| Escaped(cell).to_string().chars().count());
    widths.fold(heading.len(), usize::max).min(72)
}

/// Such as `32 x 2880 x 2880`.
pub fn shape(shape: &[impl ToString]) -> String {
    if shape.is_empty() {
        "scalar".into()
    } else {
        shape.iter().map(ToString::to_string).collect::<Vec<_>>().join(" x ")
    }
}

/// Such as `1 tensor` or `2 tensors`.
pub fn tensors(count: usize) -> String {
    format!("{count} tensor{}", if count == 1 { "" } else { "s" })
}
