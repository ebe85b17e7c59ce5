//! What the composer reads in a WGSL file. All of it is plain WGSL, whose comments say the rest:
//!
//! ```wgsl
//! // import common/weights: CHUNKS, load_row
//! // slot table (common/table or common/no_table): load_table, store_table
//! const SPLIT_K = 8u; // param: the threads that share a row
//! ```
//!
//! An import names a file, and a slot stands for one that the host chooses. Each lists the names that are taken from
//! it. The slot `kernel` is always filled by the kernel's own file. Declarations start at the left margin.

/// A line that says where some names come from.
#[derive(Debug, PartialEq)]
pub struct Use<'a> {
    pub origin: Origin<'a>,
    /// What stands in parentheses after a slot.
    pub remark: &'a str,
    pub names: Vec<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin<'a> {
    Import(&'a str),
    Slot(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binding {
    Uniform,
    Read,
    ReadWrite,
}

pub fn use_in(line: &str) -> Option<Use<'_>> {
    let (head, names) = line.strip_prefix("// ")?.split_once(": ")?;
    let (head, remark) = head.split_once(" (").map_or((head, ""), |(head, rest)| (head, rest.trim_end_matches(')')));
    let origin = match head.split_once(' ')? {
        ("import", file) => Origin::Import(file),
        ("slot", slot) => Origin::Slot(slot),
        _ => return None,
    };
    Some(Use { origin, remark, names: names.split(',').map(str::trim).collect() })
}

/// The name that a line declares for the whole shader.
pub fn name_declared_in(line: &str) -> Option<&str> {
    let rest = match line.split_once(' ')? {
        ("fn" | "const" | "alias" | "struct", rest) => rest,
        (first, _) if first.starts_with("var<") || first.starts_with("@group") => line.split_once("> ")?.1,
        _ => return None,
    };
    rest.split(|character| !is_in_word(character)).next()
}

/// For `const NAME = VALUE;` or `alias NAME = VALUE;`: all before the value, and the value.
pub fn definition_in(line: &str) -> Option<(&str, &str)> {
    let (head, rest) = line.split_once(" = ").filter(|_| line.starts_with("const ") || line.starts_with("alias "))?;
    Some((head, rest.split_once(';')?.0))
}

pub fn is_param(line: &str) -> bool {
    definition_in(line).is_some() && line.contains("; // param")
}

/// WGSL wants these before all else.
pub fn is_directive(line: &str) -> bool {
    ["enable ", "requires ", "diagnostic("].iter().any(|start| line.starts_with(start))
}

pub fn binding_in(line: &str) -> Option<Binding> {
    match line.strip_prefix("@group(0) ")?.split_once(" var<")?.1.split_once('>')?.0 {
        "uniform" => Some(Binding::Uniform),
        "storage, read" => Some(Binding::Read),
        "storage, read_write" => Some(Binding::ReadWrite),
        _ => None,
    }
}

/// The words, numbers and operators of some code, up to a comment.
pub fn tokens(code: &str) -> impl Iterator<Item = &str> {
    let mut rest = code.split("//").next().unwrap_or_default();
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let first = rest.chars().next()?;
        let length = if is_in_word(first) {
            rest.find(|character| !is_in_word(character)).unwrap_or(rest.len())
        } else if ["<<", ">>", "<=", ">=", "==", "!=", "&&", "||"].iter().any(|pair| rest.starts_with(pair)) {
            2
        } else {
            first.len_utf8()
        };
        let token;
        (token, rest) = rest.split_at(length);
        Some(token)
    })
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}
