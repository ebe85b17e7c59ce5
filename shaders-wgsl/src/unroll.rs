//! Expands the loops that are marked `// unroll`.
//!
//! Browsers, and wgpu by default, guard every loop with a counter that stops drivers from unrolling it, and an array
//! that a rolled loop indexes cannot live in registers. A marked loop is valid WGSL of exactly this form, where the
//! bound is a literal or a count from the header, and the closing brace is indented as the `for` is:
//!
//! ```wgsl
//! for (var i = 0u; i < BOUND; i++) { // unroll
//! }
//! ```

use std::collections::BTreeMap;

const MARK: &str = "// unroll";

/// Appends `lines` to `text`. Panics on a malformed marked loop, which is a fault in our own files.
pub fn unroll(mut lines: &[&str], counts: &BTreeMap<&str, u32>, text: &mut String) {
    while let Some((line, rest)) = lines.split_first() {
        lines = rest;
        if !line.ends_with(MARK) {
            *text += line;
            text.push('\n');
            continue;
        }
        let (indent, counter, bound) = parse_loop(line, counts).unwrap_or_else(|| panic!("cannot unroll `{line}`"));
        let end = rest.iter().position(|line| line.strip_prefix(indent) == Some("}"));
        let end = end.unwrap_or_else(|| panic!("`{line}` does not end"));
        for value in 0..bound {
            *text += &format!("{indent}{{\n{indent}    const {counter} = {value}u;\n");
            unroll(&rest[..=end], counts, text);
        }
        lines = &rest[end + 1..];
    }
}

fn parse_loop<'a>(line: &'a str, counts: &BTreeMap<&str, u32>) -> Option<(&'a str, &'a str, u32)> {
    let (indent, rest) = line.split_once("for (var ")?;
    let (counter, rest) = rest.split_once(" = 0u; ")?;
    let bound = rest.strip_prefix(&format!("{counter} < "))?.strip_suffix(&format!("; {counter}++) {{ {MARK}"))?;
    let bound = counts.get(bound).copied().or_else(|| bound.strip_suffix('u')?.parse().ok())?;
    Some((indent, counter, bound))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(source: &str) -> String {
        let mut text = String::new();
        unroll(&source.lines().collect::<Vec<_>>(), &BTreeMap::from([("TWO", 2), ("NONE", 0)]), &mut text);
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn nested_loops_become_blocks_with_constant_counters() {
        let source = "for (var i = 0u; i < TWO; i++) { // unroll\n  for (var j = 0u; j < 1u; j++) { // unroll\n    f(i, j);\n  }\n}\ng();";
        let expected = "{ const i = 0u; { const j = 0u; f(i, j); } } { const i = 1u; { const j = 0u; f(i, j); } } g();";
        assert_eq!(expand(source), expected);
    }

    #[test]
    fn an_empty_loop_vanishes_and_an_unmarked_one_stays() {
        assert_eq!(expand("for (var i = 0u; i < NONE; i++) { // unroll\n  f();\n}"), "");
        assert_eq!(expand("for (var i = 0u; i < TWO; i++) {\n}"), "for (var i = 0u; i < TWO; i++) { }");
    }

    #[test]
    #[should_panic(expected = "cannot unroll")]
    fn a_loop_of_another_form_is_refused() {
        expand("for (var i = 0u; i < TWO; i += 2u) { // unroll\n}");
    }
}
