//! Separates a word's literal text from its quotes and expansions.

use crate::compile::list_substitutions;

#[derive(Default)]
pub struct WordSummary {
    /// The literal characters outside quotes.
    pub unquoted_text: String,
    /// Whether the word has literal text, so that it is never empty.
    pub has_literal: bool,
    /// Whether an unquoted expansion can make it any number of words.
    pub has_unquoted_expansion: bool,
}

/// `None` if `word` has an expansion whose end cannot be found without a full parser.
pub fn summarize_word(word: &str) -> Option<WordSummary> {
    let mut summary = WordSummary::default();
    let mut substitutions = list_substitutions(word).into_iter();
    let mut quote = None;
    let mut rest = word;
    while let Some(character) = rest.chars().next() {
        rest = &rest[character.len_utf8()..];
        match (character, quote) {
            _ if Some(character) == quote => quote = None,
            (_, Some('\'')) => summary.has_literal = true,
            ('\'' | '"', None) => quote = Some(character),
            ('`', _) => return None,
            ('\\', _) => {
                summary.has_literal |= !rest.starts_with('\n');
                rest = &rest[rest.ceil_char_boundary(1)..];
            }
            ('$', Some('"')) if rest.starts_with('"') => summary.has_literal = true,
            ('$', _) => {
                let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
                let length = match rest.chars().next() {
                    Some('(') => substitutions.next()?.len() + 2,
                    Some('{') => {
                        rest.find('}').filter(|end| rest[1..*end].chars().all(is_name))? + 1
                    }
                    Some('?' | '#' | '$' | '!') => 1,
                    Some(first) if is_name(first) => {
                        rest.find(|c| !is_name(c)).unwrap_or(rest.len())
                    }
                    _ => return None,
                };
                rest = rest.get(length..)?;
                summary.has_unquoted_expansion |= quote.is_none();
            }
            _ => {
                summary.has_literal = true;
                summary.unquoted_text.extend(quote.is_none().then_some(character));
            }
        }
    }
    Some(summary)
}
