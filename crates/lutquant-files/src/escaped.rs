use std::fmt::{self, Display, Write};

/// Prints text from a file so that it stays text: on one line, and unable to steer a terminal.
///
/// Control characters, line separators, and invisible or direction-changing characters are written as Rust escapes.
/// Width and alignment apply to the escaped text.
///
/// ```
/// use lutquant_files::Escaped;
/// assert_eq!(Escaped("blk.0\n\x1b[2J").to_string(), r"blk.0\n\u{1b}[2J");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Escaped<T>(pub T);

impl<T: Display> Display for Escaped<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut escaped = String::new();
        for character in self.0.to_string().chars() {
            if needs_escape(character) {
                write!(escaped, "{}", character.escape_default())?;
            } else {
                escaped.push(character);
            }
        }
        f.pad(&escaped)
    }
}

fn needs_escape(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}'
        )
}
