//! Expands the loops that are marked `// unroll`.
//!
//! Browsers, and wgpu by default, guard every loop with a counter that stops drivers from unrolling it, and an array
//! that a rolled loop indexes cannot live in registers. A marked loop has exactly this form, with a constant
//! expression as its bound, and its closing brace indented as the `for` is. In its body the counter is a constant.
//!
//! ```wgsl
//! for (var i = 0u; i < BOUND; i++) { // unroll
//! }
//! ```

use crate::compose::{Line, Source};
use crate::evaluate::{Constants, evaluate};

const MARK: &str = "// unroll";

/// Appends `lines` to `source`.
pub fn unroll(mut lines: &[Line<'_>], constants: &Constants<'_>, source: &mut Source) -> Result<(), String> {
    while let Some((line, rest)) = lines.split_first() {
        lines = rest;
        if !line.text.ends_with(MARK) {
            source.push(line.at, &line.text);
            continue;
        }
        let fault = |what: &str| format!("{}: cannot unroll a loop {what}", line.at);
        let (indent, counter, bound) = parse_loop(&line.text).ok_or_else(|| fault("of this form"))?;
        let bound = evaluate(bound, constants).ok_or_else(|| fault("whose bound is not a constant"))?;
        let end = rest.iter().position(|line| line.text.strip_prefix(indent) == Some("}"));
        let (body, after) = rest.split_at(end.ok_or_else(|| fault("that does not end"))? + 1);
        for value in 0..bound {
            source.push(line.at, &format!("{indent}{{ const {counter} = {value}u;"));
            unroll(body, constants, source)?;
        }
        lines = after;
    }
    Ok(())
}

/// The indent, the counter and the bound.
fn parse_loop(line: &str) -> Option<(&str, &str, &str)> {
    let (indent, rest) = line.split_once("for (var ")?;
    let (counter, rest) = rest.split_once(" = 0u; ")?;
    let bound = rest.strip_prefix(&format!("{counter} < "))?.strip_suffix(&format!("; {counter}++) {{ {MARK}"))?;
    Some((indent, counter, bound))
}
