//! Joins a kernel to the files that it imports and to those that fill its slots, and sets its parameters.

use std::borrow::Cow;
use std::fmt;

use crate::evaluate::Constants;
use crate::syntax::{Binding, Origin, binding_in, definition_in, is_directive, is_param, name_declared_in, use_in};
use crate::unroll::unroll;
use crate::{FILES, Shader, Wgsl};

const ENABLE_SUBGROUPS: &str = "enable subgroups;";

/// Browsers demand `enable subgroups;`, and naga rejects it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    Naga,
    Browser,
}

/// A whole shader, whose entry point is `main`.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub text: String,
    /// Those of the kernel's file, in order.
    pub bindings: Vec<Binding>,
    /// One for each line of `text`.
    locations: Vec<Location>,
}

/// A line of one of our files. It prints as `matmul/gemv.wgsl:12`.
#[derive(Clone, Copy, Debug)]
pub struct Location {
    file: &'static str,
    line: usize,
}

pub struct Line<'a> {
    pub at: Location,
    pub text: Cow<'a, str>,
}

impl Source {
    /// A compiler's message about a line of the text, counted from 1, as one line that starts with our file and line.
    pub fn explain(&self, message: &str, line: Option<u32>) -> String {
        let location = line.and_then(|line| self.locations.get((line as usize).checked_sub(1)?));
        // naga goes on to quote the composed text, whose line numbers would mislead.
        let words = message.lines().filter(|line| !line.contains(['┌', '│', '·'])).flat_map(str::split_whitespace);
        location.map(|location| format!("{location}: ")).unwrap_or_default() + &words.collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn push(&mut self, at: Location, line: &str) {
        self.text.extend([line, "\n"]);
        self.locations.push(at);
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.wgsl:{}", self.file, self.line)
    }
}

impl Shader {
    /// An error is a fault in our own files or in the code that set the shader up, and says where.
    pub fn compose(&self, compiler: Compiler) -> Result<Source, String> {
        let mut lines: Vec<Line<'_>> = self.resolve()?.into_iter().flat_map(lines_of).collect();
        for (name, value) in &self.params {
            let mut declaring = lines.iter_mut().filter(|line| name_declared_in(&line.text) == Some(name));
            let line = declaring.find(|line| is_param(&line.text));
            let line = line.ok_or_else(|| format!("{}.wgsl has no parameter {name}", self.kernel))?;
            line.text = format!("{} = {value};", definition_in(&line.text).unwrap_or_default().0).into();
        }
        let has_subgroups = lines.iter().any(|line| line.text == ENABLE_SUBGROUPS);
        let holds = |condition: &str| match condition {
            "subgroups" => has_subgroups,
            _ => self.params.iter().any(|(name, value)| *name == condition && value == "true"),
        };
        lines.retain(|line| line.text.split_once(" // if ").is_none_or(|(_, condition)| holds(condition)));
        lines.retain(|line| compiler == Compiler::Browser || line.text != ENABLE_SUBGROUPS);
        lines.sort_by_key(|line| !is_directive(&line.text));

        let definitions = lines.iter().map(|line| name_declared_in(&line.text).zip(definition_in(&line.text)));
        let constants: Constants<'_> = definitions.flatten().map(|(name, (_, value))| (name, value)).collect();
        let bindings = lines.iter().filter_map(|line| binding_in(&line.text)).collect();
        let mut source = Source { bindings, ..Source::default() };
        unroll(&lines, &constants, &mut source)?;
        Ok(source)
    }

    /// The kernel's file and all that it leads to, each once.
    fn resolve(&self) -> Result<Vec<Wgsl>, String> {
        let (mut files, mut slots) = (vec![self.file(self.kernel)?], Vec::new());
        let mut next = 0;
        while let Some(&file) = files.get(next) {
            for line in lines_of(file) {
                let Some(used) = use_in(&line.text) else { continue };
                let sources = self.files_of(used.origin).map_err(|fault| format!("{}: {fault}", line.at))?;
                if let Some(name) = used.names.iter().find(|name| !sources.iter().any(|file| offers(file, name))) {
                    return Err(format!("{}: {name} is not in {}.wgsl", line.at, sources[0].name));
                }
                slots.extend(self.slots.iter().filter(|(slot, _)| used.origin == Origin::Slot(slot)));
                for source in sources {
                    if files.iter().all(|known| known.name != source.name) {
                        files.push(source);
                    }
                }
            }
            next += 1;
        }
        match self.slots.iter().find(|filled| !slots.contains(filled)) {
            Some((slot, _)) => Err(format!("{}.wgsl has no slot {slot}", self.kernel)),
            None => Ok(files),
        }
    }

    /// At least one.
    fn files_of(&self, origin: Origin<'_>) -> Result<Vec<Wgsl>, String> {
        let names: Vec<&str> = match origin {
            Origin::Import(name) => vec![name],
            Origin::Slot("kernel") => vec![self.kernel],
            Origin::Slot(slot) if self.slots.iter().all(|filled| filled.0 != slot) => {
                return Err(format!("nothing fills the slot {slot}"));
            }
            Origin::Slot(slot) => self.slots.iter().filter(|filled| filled.0 == slot).map(|filled| filled.1).collect(),
        };
        names.into_iter().map(|name| self.file(name)).collect()
    }

    fn file(&self, name: &str) -> Result<Wgsl, String> {
        let mut known = self.files.iter().chain(FILES).chain(lutquant_block::decoder::FILES);
        known.find(|file| file.name == name).copied().ok_or_else(|| format!("there is no {name}.wgsl"))
    }
}

fn lines_of(file: Wgsl) -> impl Iterator<Item = Line<'static>> {
    (1..)
        .zip(file.text.lines())
        .map(move |(line, text)| Line { at: Location { file: file.name, line }, text: text.into() })
}

fn offers(file: &Wgsl, name: &str) -> bool {
    file.text.lines().any(|line| name_declared_in(line) == Some(name))
}
