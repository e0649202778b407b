//! Strict JSON parsing and jq-compatible printing. Each number records whether its source text is
//! canonical, because jq versions print other forms differently.

use std::cmp::Ordering;
use std::fmt::Write;
use std::rc::Rc;

const MAX_NESTING: usize = 100;
/// An `f64` represents this many decimal digits exactly.
const MAX_DIGITS: usize = 15;

#[derive(Clone)]
pub enum Value {
    Null,
    Bool(bool),
    /// `is_canonical`: the source text is minimal, with no exponent. `value` is NaN if inexact.
    Number {
        value: f64,
        is_canonical: bool,
    },
    String(Rc<str>),
    Array(Rc<[Value]>),
    Object(Rc<[(Rc<str>, Value)]>),
}

impl Value {
    pub fn from_count(count: usize) -> Self {
        Self::Number { value: count as f64, is_canonical: true }
    }

    pub fn is_truthy(&self) -> bool {
        !matches!(self, Self::Null | Self::Bool(false))
    }

    /// Returns the rank of the value's type in jq's sort order, and the type's name.
    pub fn get_type(&self) -> (u8, &'static str) {
        match self {
            Self::Null => (0, "null"),
            Self::Bool(value) => (1 + u8::from(*value), "boolean"),
            Self::Number { .. } => (3, "number"),
            Self::String(_) => (4, "string"),
            Self::Array(_) => (5, "array"),
            Self::Object(_) => (6, "object"),
        }
    }

    /// Returns `None` if the order depends on digits beyond the precision of an `f64`.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Number { value: left, .. }, Self::Number { value: right, .. }) => {
                left.partial_cmp(right)
            }
            (Self::String(left), Self::String(right)) => Some(left.cmp(right)),
            (Self::Array(left), Self::Array(right)) => {
                let mut orders =
                    left.iter().zip(right.iter()).map(|(left, right)| left.compare(right));
                orders
                    .find(|order| *order != Some(Ordering::Equal))
                    .unwrap_or(Some(left.len().cmp(&right.len())))
            }
            (Self::Object(left), Self::Object(right)) => {
                to_sort_key(left).compare(&to_sort_key(right))
            }
            _ => Some(self.get_type().cmp(&other.get_type())),
        }
    }

    /// Appends to `text`, on one line if `indent` is `None`. Returns `None` for a non-canonical
    /// number.
    pub fn print(&self, text: &mut String, indent: Option<usize>) -> Option<()> {
        let (brackets, members): (_, Vec<_>) = match self {
            Self::Null => return write!(text, "null").ok(),
            Self::Bool(value) => return write!(text, "{value}").ok(),
            Self::Number { value, is_canonical } => {
                return write!(text, "{value}").ok().filter(|()| *is_canonical);
            }
            Self::String(string) => return print_string(text, string),
            Self::Array(items) => (['[', ']'], items.iter().map(|value| (None, value)).collect()),
            Self::Object(members) => {
                (['{', '}'], members.iter().map(|(key, value)| (Some(key), value)).collect())
            }
        };
        let format_newline = |indent: Option<usize>| {
            indent.map(|width| format!("\n{:width$}", "")).unwrap_or_default()
        };
        let inner = indent.map(|width| width + 2);
        text.push(brackets[0]);
        for (index, (key, value)) in members.iter().enumerate() {
            if index > 0 {
                text.push(',');
            }
            *text += &format_newline(inner);
            if let Some(key) = key {
                print_string(text, key)?;
                *text += if indent.is_some() { ": " } else { ":" };
            }
            value.print(text, inner)?;
        }
        *text += &format_newline(indent.filter(|_| !members.is_empty()));
        text.push(brackets[1]);
        Some(())
    }
}

/// An object's sorted keys, and its values in that order.
pub fn sort_members(members: &[(Rc<str>, Value)]) -> (Vec<Value>, Vec<Value>) {
    let mut members = members.to_vec();
    members.sort_unstable_by(|left, right| left.0.cmp(&right.0));
    members.into_iter().map(|(key, value)| (Value::String(key), value)).unzip()
}

fn to_sort_key(members: &[(Rc<str>, Value)]) -> Value {
    let (keys, values) = sort_members(members);
    Value::Array([Value::Array(keys.into()), Value::Array(values.into())].into())
}

const ESCAPES: [(char, char); 7] =
    [('"', '"'), ('\\', '\\'), ('b', '\x08'), ('f', '\x0c'), ('n', '\n'), ('r', '\r'), ('t', '\t')];

fn print_string(text: &mut String, string: &str) -> Option<()> {
    text.push('"');
    for character in string.chars() {
        match ESCAPES.iter().find(|(_, escaped)| *escaped == character) {
            Some((letter, _)) => text.extend(['\\', *letter]),
            None if character.is_ascii_control() => {
                write!(text, "\\u{:04x}", u32::from(character)).ok()?
            }
            None => text.push(character),
        }
    }
    text.push('"');
    Some(())
}

/// Parses a whitespace-separated sequence of JSON values.
pub fn parse_all(bytes: &[u8]) -> Option<Vec<Value>> {
    let mut scanner = Scanner(str::from_utf8(bytes).ok()?);
    let mut values = Vec::new();
    while !scanner.is_at_end() {
        values.push(scanner.parse_value(0)?);
        if !scanner.0.is_empty() && !scanner.0.starts_with(WHITESPACE) {
            return None;
        }
    }
    Some(values)
}

const WHITESPACE: [char; 4] = [' ', '\t', '\n', '\r'];

/// The remaining input. The filter parser reuses the string and number rules.
pub struct Scanner<'a>(pub &'a str);

impl Scanner<'_> {
    pub fn is_at_end(&mut self) -> bool {
        self.0 = self.0.trim_start_matches(WHITESPACE);
        self.0.is_empty()
    }

    pub fn consume(&mut self, token: &str) -> bool {
        let is_next = !self.is_at_end() && self.0.starts_with(token);
        if is_next {
            self.0 = &self.0[token.len()..];
        }
        is_next
    }

    pub fn expect(&mut self, token: &str) -> Option<()> {
        self.consume(token).then_some(())
    }

    fn parse_value(&mut self, depth: usize) -> Option<Value> {
        if depth > MAX_NESTING || self.is_at_end() {
            return None;
        }
        Some(match self.0.as_bytes()[0] {
            b'[' => {
                Value::Array(self.parse_list("]", |scanner| scanner.parse_value(depth + 1))?.into())
            }
            b'{' => {
                let members = self.parse_list("}", |scanner| {
                    let key = scanner.parse_string()?;
                    scanner.expect(":")?;
                    Some((key, scanner.parse_value(depth + 1)?))
                })?;
                let mut keys: Vec<&str> = members.iter().map(|(key, _)| &**key).collect();
                keys.sort_unstable();
                if keys.windows(2).any(|pair| pair[0] == pair[1]) {
                    return None;
                }
                Value::Object(members.into())
            }
            b'"' => Value::String(self.parse_string()?),
            _ if self.consume("null") => Value::Null,
            _ if self.consume("true") => Value::Bool(true),
            _ if self.consume("false") => Value::Bool(false),
            _ => self.parse_number()?,
        })
    }

    fn parse_list<T>(
        &mut self,
        closer: &str,
        parse_item: impl Fn(&mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        self.0 = &self.0[1..];
        let mut items = Vec::new();
        while !self.consume(closer) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(parse_item(self)?);
        }
        Some(items)
    }

    pub fn parse_number(&mut self) -> Option<Value> {
        let is_number_byte = |byte: &u8| byte.is_ascii_digit() || b"+-.eE".contains(byte);
        let (text, rest) = self.0.split_at(self.0.bytes().take_while(is_number_byte).count());
        self.0 = rest;
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let value: f64 =
            text.parse().ok().filter(|_| unsigned.starts_with(|c: char| c.is_ascii_digit()))?;
        let is_exact = text.bytes().filter(u8::is_ascii_digit).count() <= MAX_DIGITS
            && !text.contains(['e', 'E']);
        let is_padded =
            unsigned.len() > 1 && unsigned.starts_with('0') && !unsigned.starts_with("0.");
        let has_trailing_zeros = text.contains('.') && text.ends_with(['0', '.']);
        let is_canonical =
            is_exact && !is_padded && !has_trailing_zeros && (text == "0" || value.abs() >= 1e-4);
        Some(Value::Number { value: if is_exact { value } else { f64::NAN }, is_canonical })
    }

    pub fn parse_string(&mut self) -> Option<Rc<str>> {
        self.expect("\"")?;
        let mut string = String::new();
        loop {
            let end = self.0.bytes().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
            let (unescaped, rest) = self.0.split_at(end);
            let mut characters = rest.chars();
            let delimiter = characters.next()?;
            if delimiter == '"' {
                self.0 = characters.as_str();
                return Some(if string.is_empty() {
                    unescaped.into()
                } else {
                    (string + unescaped).into()
                });
            }
            let letter = characters.next().filter(|_| delimiter == '\\')?;
            self.0 = characters.as_str();
            string += unescaped;
            string.push(match letter {
                '/' => '/',
                'u' => self.parse_code_point()?,
                _ => ESCAPES.iter().find(|(escape, _)| *escape == letter)?.1,
            });
        }
    }

    fn parse_code_point(&mut self) -> Option<char> {
        let mut units = vec![self.parse_code_unit()?];
        if (0xd800..0xdc00).contains(&units[0]) {
            self.0 = self.0.strip_prefix("\\u")?;
            units.push(self.parse_code_unit()?);
        }
        char::decode_utf16(units).next()?.ok()
    }

    fn parse_code_unit(&mut self) -> Option<u16> {
        let (digits, rest) = self.0.split_at_checked(4)?;
        self.0 = rest;
        u16::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
    }
}
