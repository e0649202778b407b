//! Parses a jq filter.

use std::cmp::Ordering;

use super::json::{Scanner, Value};

/// Evaluation recurses once for each term, so this bounds its stack.
const MAX_TERMS: usize = 100;

/// The supported functions and their arities.
const FUNCTIONS: [(&str, &[usize]); 18] = [
    ("IN", &[1]),
    ("all", &[0, 1, 2]),
    ("any", &[0, 1, 2]),
    ("contains", &[1]),
    ("empty", &[0]),
    ("endswith", &[1]),
    ("false", &[0]),
    ("has", &[1]),
    ("index", &[1]),
    ("keys", &[0]),
    ("length", &[0]),
    ("map", &[1]),
    ("not", &[0]),
    ("null", &[0]),
    ("select", &[1]),
    ("startswith", &[1]),
    ("true", &[0]),
    ("type", &[0]),
];

/// Each comparison operator and its results for less, equal and greater.
const COMPARISONS: [(&str, [bool; 3]); 6] = [
    ("==", [false, true, false]),
    ("!=", [true, false, true]),
    ("<=", [true, true, false]),
    (">=", [false, true, true]),
    ("<", [true, false, false]),
    (">", [false, false, true]),
];

#[derive(Clone, Copy)]
pub enum Operator {
    Pipe,
    Comma,
    /// `//`
    Alternative,
    Or,
    And,
    Compare([bool; 3]),
    /// `left[right]`
    Index,
}

impl Operator {
    pub fn accepts(results: [bool; 3], order: Ordering) -> bool {
        results[(order as i8 + 1) as usize]
    }
}

pub enum Filter {
    Identity,
    Literal(Value),
    Binary(Box<Filter>, Operator, Box<Filter>),
    /// `inner[]`
    Iterate(Box<Filter>),
    /// `[inner]`
    Collect(Box<Filter>),
    Call(&'static str, Vec<Filter>),
}

impl Filter {
    pub fn parse(text: &str) -> Option<Self> {
        let mut parser = Parser { text: Scanner(text), term_count: 0 };
        // Version 1.6 does not treat a carriage return as whitespace.
        parser.parse_binary(0).filter(|_| parser.text.is_at_end() && !text.contains('\r'))
    }

    fn join(self, operator: Operator, right: Self) -> Self {
        Self::Binary(Box::new(self), operator, Box::new(right))
    }
}

struct Parser<'a> {
    text: Scanner<'a>,
    term_count: usize,
}

impl<'a> Parser<'a> {
    /// The identifier that comes next, without consuming it.
    fn peek_identifier(&self) -> &'a str {
        let rest = self.text.0;
        let length =
            rest.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count();
        if rest.starts_with(|c: char| c.is_ascii_digit()) { "" } else { &rest[..length] }
    }

    fn count_term(&mut self) -> Option<()> {
        self.term_count += 1;
        (self.term_count <= MAX_TERMS).then_some(())
    }

    fn parse_binary(&mut self, level: usize) -> Option<Filter> {
        use Operator::{Alternative, And, Comma, Or, Pipe};
        let levels = [("|", Pipe), (",", Comma), ("//", Alternative), ("or", Or), ("and", And)];
        let Some(&(token, operator)) = levels.get(level) else {
            return self.parse_comparison();
        };
        let left = self.parse_binary(level + 1)?;
        let is_complete_token = !self.text.is_at_end()
            && (self.peek_identifier().is_empty() || self.peek_identifier() == token);
        // Each of these operators is associative.
        Some(if is_complete_token && self.text.consume(token) {
            left.join(operator, self.parse_binary(level)?)
        } else {
            left
        })
    }

    fn parse_comparison(&mut self) -> Option<Filter> {
        let left = self.parse_path()?;
        match COMPARISONS.iter().find(|(token, _)| self.text.consume(token)) {
            Some((_, results)) => Some(left.join(Operator::Compare(*results), self.parse_path()?)),
            None => Some(left),
        }
    }

    fn parse_path(&mut self) -> Option<Filter> {
        self.count_term()?;
        let mut filter = self.parse_term()?;
        loop {
            if self.text.0.starts_with('.') {
                filter = filter.join(Operator::Index, self.parse_field()?);
            } else if !self.text.0.starts_with('[') {
                return Some(filter);
            } else if self.text.consume("[]") {
                filter = Filter::Iterate(Box::new(filter));
            } else {
                filter = filter.join(Operator::Index, self.parse_enclosed("[", "]")?);
            }
            self.count_term()?;
        }
    }

    /// `.name` or `."name"`.
    fn parse_field(&mut self) -> Option<Filter> {
        self.text.expect(".")?;
        let name = self.peek_identifier();
        // Version 1.6 reads `.e1` as a number.
        let is_exponent = name
            .strip_prefix(['e', 'E'])
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        let key = match name {
            "" if self.text.0.starts_with('"') => self.text.parse_string()?,
            _ if name.is_empty() || is_exponent => return None,
            _ if self.text.consume(name) => name.into(),
            _ => return None,
        };
        Some(Filter::Literal(Value::String(key)))
    }

    fn parse_enclosed(&mut self, opener: &str, closer: &str) -> Option<Filter> {
        self.text.expect(opener)?;
        self.parse_binary(0).filter(|_| self.text.consume(closer))
    }

    fn parse_term(&mut self) -> Option<Filter> {
        if self.text.is_at_end() {
            return None;
        }
        Some(match self.text.0.as_bytes() {
            [b'.', b'"' | b'_' | b'a'..=b'z' | b'A'..=b'Z', ..] => Filter::Identity,
            [b'.', b'.' | b'0'..=b'9', ..] => return None,
            _ if self.text.consume(".") => Filter::Identity,
            [b'"', ..] => Filter::Literal(Value::String(self.text.parse_string()?)),
            [b'0'..=b'9', ..] | [b'-', b'1'..=b'9', ..] => {
                Filter::Literal(self.text.parse_number().filter(|_| !self.text.0.starts_with('['))?)
            }
            [b'(', ..] => self.parse_enclosed("(", ")")?,
            _ if self.text.consume("[]") => Filter::Literal(Value::Array([].into())),
            _ if self.text.consume("{}") => Filter::Literal(Value::Object([].into())),
            [b'[', ..] => Filter::Collect(Box::new(self.parse_enclosed("[", "]")?)),
            _ => self.parse_call()?,
        })
    }

    fn parse_call(&mut self) -> Option<Filter> {
        let (name, arities) = FUNCTIONS.iter().find(|(name, _)| *name == self.peek_identifier())?;
        self.text.expect(name)?;
        let mut args = Vec::new();
        while self.text.0.starts_with(if args.is_empty() { '(' } else { ';' }) {
            self.text.0 = &self.text.0[1..];
            args.push(self.parse_binary(0)?);
        }
        let is_valid = arities.contains(&args.len()) && (args.is_empty() || self.text.consume(")"));
        is_valid.then_some(Filter::Call(name, args))
    }
}
