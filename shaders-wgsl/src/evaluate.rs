//! Evaluates constant WGSL expressions of unsigned integers and booleans, which bound unrolled loops.

use std::collections::HashMap;
use std::iter::Peekable;

use crate::syntax::tokens;

/// The expression that defines each constant.
pub type Constants<'a> = HashMap<&'a str, &'a str>;

/// Binary operators, from the loosest to the tightest.
const PRECEDENCE: [&[&str]; 6] =
    [&["||"], &["&&"], &["==", "!=", "<", "<=", ">", ">="], &["<<", ">>"], &["+", "-"], &["*", "/", "%"]];
/// Constants that are defined in a circle end here.
const MAX_DEPTH: usize = 64;

/// A boolean comes out as 0 or 1. There is no value for anything else that WGSL has, nor after an overflow.
pub fn evaluate(expression: &str, constants: &Constants<'_>) -> Option<u32> {
    evaluate_at(0, expression, constants)
}

fn evaluate_at(depth: usize, expression: &str, constants: &Constants<'_>) -> Option<u32> {
    let mut parser = Parser { tokens: tokens(expression).peekable(), constants, depth };
    parser.binary(0).filter(|_| parser.tokens.next().is_none())
}

struct Parser<'a, Tokens: Iterator> {
    tokens: Peekable<Tokens>,
    constants: &'a Constants<'a>,
    depth: usize,
}

impl<'t, Tokens: Iterator<Item = &'t str>> Parser<'_, Tokens> {
    fn binary(&mut self, level: usize) -> Option<u32> {
        let Some(operators) = PRECEDENCE.get(level) else { return self.operand() };
        let mut value = self.binary(level + 1)?;
        while let Some(operator) = self.tokens.next_if(|token| operators.contains(token)) {
            value = apply(operator, value, self.binary(level + 1)?)?;
        }
        Some(value)
    }

    fn operand(&mut self) -> Option<u32> {
        match self.tokens.next()? {
            "!" => Some((self.operand()? == 0).into()),
            "(" => self.binary(0).filter(|_| self.tokens.next() == Some(")")),
            "true" => Some(1),
            "false" => Some(0),
            function if self.tokens.next_if_eq(&"(").is_some() => self.call(function),
            word => match self.constants.get(word) {
                Some(definition) if self.depth < MAX_DEPTH => evaluate_at(self.depth + 1, definition, self.constants),
                _ => word.trim_end_matches('u').parse().ok(),
            },
        }
    }

    fn call(&mut self, function: &str) -> Option<u32> {
        let mut arguments = vec![self.binary(0)?];
        while self.tokens.next_if_eq(&",").is_some() {
            arguments.push(self.binary(0)?);
        }
        self.tokens.next_if_eq(&")")?;
        match (function, &arguments[..]) {
            ("min", &[a, b]) => Some(a.min(b)),
            ("max", &[a, b]) => Some(a.max(b)),
            ("select", &[if_false, if_true, condition]) => Some(if condition == 0 { if_false } else { if_true }),
            ("countTrailingZeros", &[value]) => Some(value.trailing_zeros()),
            _ => None,
        }
    }
}

fn apply(operator: &str, a: u32, b: u32) -> Option<u32> {
    match operator {
        "+" => a.checked_add(b),
        "-" => a.checked_sub(b),
        "*" => a.checked_mul(b),
        "/" => a.checked_div(b),
        "%" => a.checked_rem(b),
        "<<" => a.checked_mul(1u32.checked_shl(b)?),
        ">>" => a.checked_shr(b),
        "&&" => Some(a & b),
        "||" => Some(a | b),
        "==" => Some((a == b).into()),
        "!=" => Some((a != b).into()),
        "<" => Some((a < b).into()),
        "<=" => Some((a <= b).into()),
        ">" => Some((a > b).into()),
        ">=" => Some((a >= b).into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expressions_have_the_value_that_wgsl_gives_them() {
        let constants = Constants::from([("N", "7u"), ("TWICE", "2u * N"), ("ON", "true"), ("CIRCLE", "CIRCLE + 1u")]);
        for (expression, value) in [
            ("(TWICE + 4u - 1u) / 4u * 4u", Some(16)),
            ("20u - N - 2u * 3u % 4u", Some(11)),
            ("select(1u, N, ON && !(N < 7u) && (N != 7u || N >= 7u))", Some(7)),
            ("select(1u, N, N == 8u || N > 7u || N <= 6u)", Some(1)),
            ("max(min(N, 3u), 2u) << countTrailingZeros(32u >> 3u)", Some(12)),
            ("N / 0u", None),
            ("N - 8u", None),
            ("N << 30u", None),
            ("N N", None),
            ("(N", None),
            ("1.5", None),
            ("UNKNOWN", None),
            ("CIRCLE", None),
        ] {
            assert_eq!(evaluate(expression, &constants), value, "{expression}");
        }
    }
}
