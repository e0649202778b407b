//! Glob patterns with bash and `fnmatch` semantics. The caller handles `/` and a leading `.`.

use crate::locale::Locale;
use crate::stop::{ShellResult, Unsupported, unsupported};

pub struct Glob(Vec<Token>);

#[derive(PartialEq)]
enum Token {
    Literal(char),
    AnyChar,
    Star,
    Class { negated: bool, ranges: Vec<(char, char)> },
}

impl Glob {
    pub fn parse(pattern: &str) -> Result<Self, Unsupported> {
        let unsupported =
            || Unsupported::new(pattern, "is a wildcard pattern of a kind that is not compiled");
        let characters: Vec<char> = pattern.chars().collect();
        let mut rest = &characters[..];
        let mut tokens = Vec::new();
        while let [first, tail @ ..] = rest {
            let (token, remaining) = match (first, tail) {
                ('\\', []) => return Err(unsupported()),
                ('\\', [escaped, tail @ ..]) => (Token::Literal(*escaped), tail),
                ('*', _) => (Token::Star, tail),
                ('?', _) => (Token::AnyChar, tail),
                ('[', _) if tail.contains(&']') => parse_class(tail).ok_or_else(unsupported)?,
                // An unclosed `[` is a literal, unless it could be parsed as the start of a range.
                ('[', _) if tail.contains(&'-') || tail.contains(&'[') => return Err(unsupported()),
                _ => (Token::Literal(*first), tail),
            };
            tokens.push(token);
            rest = remaining;
        }
        Ok(Self(tokens))
    }

    /// Returns the pattern's text if it contains no wildcard.
    pub fn to_literal(&self) -> Option<String> {
        let literal = |token: &Token| match token {
            Token::Literal(character) => Some(*character),
            _ => None,
        };
        self.0.iter().map(literal).collect()
    }

    pub fn matches(&self, name: &str, locale: Locale) -> ShellResult<bool> {
        let (mut token_index, mut rest) = (0, name);
        // The token index and input at which to resume if the last `*` must consume more.
        let mut backtrack = None;
        loop {
            let mut characters = rest.chars();
            let is_match = match (self.0.get(token_index), characters.next()) {
                (None, None) => return Ok(true),
                (Some(Token::Star), _) => {
                    token_index += 1;
                    backtrack = Some((token_index, rest));
                    continue;
                }
                (Some(token), Some(character)) => {
                    token.accepts(character, locale).ok_or_else(|| {
                        unsupported(name, "may match a wildcard differently in this locale")
                    })?
                }
                _ => false,
            };
            if is_match {
                token_index += 1;
                rest = characters.as_str();
                continue;
            }
            let Some((after_star, input)) = backtrack.filter(|(_, input)| !input.is_empty()) else {
                return Ok(false);
            };
            token_index = after_star;
            rest = &input[input.ceil_char_boundary(1)..];
            backtrack = Some((token_index, rest));
        }
    }
}

impl Token {
    fn accepts(&self, character: char, locale: Locale) -> Option<bool> {
        let is_one_character = character.is_ascii() || locale == Locale::Utf8;
        match self {
            Self::Literal(literal) => Some(*literal == character),
            Self::AnyChar | Self::Star => is_one_character.then_some(true),
            Self::Class { negated, ranges } => {
                let has_range = ranges.iter().any(|(low, high)| low != high);
                let is_exact = if has_range {
                    character.is_ascii() && locale != Locale::Other
                } else {
                    is_one_character || !negated
                };
                let is_member = ranges.iter().any(|(low, high)| (low..=high).contains(&&character));
                is_exact.then_some(is_member != *negated)
            }
        }
    }
}

/// Whether a range means the same ASCII characters in every Latin locale.
pub fn is_portable_range(low: char, high: char) -> bool {
    let contains_both =
        |range: &std::ops::RangeInclusive<char>| range.contains(&low) && range.contains(&high);
    low <= high && ['a'..='z', 'A'..='Z', '0'..='9'].iter().any(contains_both)
}

/// Parses the character class after `[`, and returns it with the remaining input.
fn parse_class(text: &[char]) -> Option<(Token, &[char])> {
    let negated = matches!(text.first(), Some('!' | '^'));
    let mut rest = &text[usize::from(negated)..];
    let mut ranges = Vec::new();
    loop {
        let (range, remaining) = match rest {
            [']', tail @ ..] if !ranges.is_empty() => {
                return Some((Token::Class { negated, ranges }, tail));
            }
            [] | ['\\', ..] | ['[', ':' | '.' | '=', ..] => return None,
            [low, '-', high, tail @ ..] if is_portable_range(*low, *high) => ((*low, *high), tail),
            [_, '-', high, ..] if *high != ']' => return None,
            [single, tail @ ..] if single.is_ascii() => ((*single, *single), tail),
            _ => return None,
        };
        ranges.push(range);
        rest = remaining;
    }
}
