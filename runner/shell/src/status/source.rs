//! Locates commands and substitutions in a script's text.

use std::cell::OnceCell;
use std::ops::Range;

use brush_parser::ast::{self, SourceLocation};
use brush_parser::{SourceSpan, Token, TokenizerOptions};

use crate::compile;

pub fn get_byte_range(span: &SourceSpan) -> Range<usize> {
    span.start.byte_offset..span.end.byte_offset
}

pub struct Source<'a> {
    pub text: &'a str,
    /// With the index of the token that starts at each byte offset.
    tokens: OnceCell<(Vec<Token>, std::collections::HashMap<usize, usize>)>,
}

fn is_redirection(token: &Token) -> bool {
    matches!(token, Token::Operator(text, _) if text.contains(['<', '>']))
}

impl<'a> Source<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, tokens: OnceCell::new() }
    }

    /// The bytes of `command` with its redirections, for which the parser records no location.
    pub fn find_command_range(&self, command: &ast::Command) -> Option<Range<usize>> {
        let (tokens, indices) = self.tokens.get_or_init(|| {
            let options = TokenizerOptions {
                enable_extended_globbing: self.text.contains("extglob"),
                ..Default::default()
            };
            let tokens =
                brush_parser::uncached_tokenize_str(self.text, &options).unwrap_or_default();
            let starts = tokens.iter().map(|token| token.location().start.byte_offset);
            let indices = starts.zip(0..).collect();
            (tokens, indices)
        });
        let (start, last) = match command {
            ast::Command::Simple(simple) => {
                let name =
                    *indices.get(&simple.word_or_name.as_ref()?.loc.as_ref()?.start.byte_offset)?;
                (tokens[find_first_token(tokens, name)].location().start.byte_offset, name)
            }
            ast::Command::Compound(compound, _) => {
                let range = get_byte_range(&compound.location()?);
                let ends_compound = |token: &Token| token.location().end.byte_offset == range.end;
                (range.start, tokens.iter().position(ends_compound)?)
            }
            ast::Command::Function(_) => return None,
        };
        let is_simple = matches!(command, ast::Command::Simple(_));
        Some(
            start..tokens.get(find_last_token(tokens, last, is_simple))?.location().end.byte_offset,
        )
    }
}

/// Steps back from a command's name over its assignments and redirections.
fn find_first_token(tokens: &[Token], name: usize) -> usize {
    let mut first = name;
    while let Some(before) = first.checked_sub(1) {
        let token = &tokens[before];
        let is_target =
            matches!(token, Token::Word(..)) && before > 0 && is_redirection(&tokens[before - 1]);
        let is_descriptor = is_redirection(&tokens[first]) && token.to_str().parse::<u8>().is_ok();
        if !(is_target || is_descriptor || is_redirection(token) || token.to_str().contains('=')) {
            break;
        }
        first = before;
    }
    first
}

/// Steps forward from token `last` over redirections and, if `is_simple`, arguments.
fn find_last_token(tokens: &[Token], mut last: usize, is_simple: bool) -> usize {
    let mut next = last + 1;
    let mut depth = 0_usize;
    while let Some(token) = tokens.get(next) {
        match token {
            // A here-document's tag is followed by its body and closing tag, on later lines.
            Token::Operator(text, _) if text == "<<" || text == "<<-" => {
                last = next + 1;
                next += 4;
                continue;
            }
            Token::Operator(text, _) if text == "(" => depth += 1,
            Token::Operator(text, _) if text == ")" && depth > 0 => depth -= 1,
            Token::Operator(..) if depth == 0 && !is_redirection(token) => break,
            // A reserved word can follow a compound command directly, as in `{ (a) }`.
            Token::Word(text, _)
                if depth == 0
                    && !is_simple
                    && !is_redirection(&tokens[next - 1])
                    && text.parse::<u8>().is_err() =>
            {
                break;
            }
            _ => {}
        }
        last = next;
        next += 1;
    }
    last
}

/// The byte range in `word` of each outermost command substitution's body. The last element is
/// `None` if the end of one cannot be found.
pub fn list_substitution_ranges(word: &str) -> Vec<Option<Range<usize>>> {
    let mut ranges = Vec::new();
    let mut quote = None;
    let mut offset = 0;
    while let Some(rest) = word.as_bytes().get(offset..).filter(|rest| !rest.is_empty()) {
        offset += 1;
        let body = match (rest, quote) {
            _ if Some(rest[0]) == quote => {
                quote = None;
                continue;
            }
            (_, Some(b'\'')) => continue,
            ([b'$', b'(', b'(', ..], _) if is_arithmetic(&word[offset + 2..]) => continue,
            ([b'\\', ..], _) => {
                offset += 1;
                continue;
            }
            ([byte @ (b'\'' | b'"'), ..], None) => {
                quote = Some(*byte);
                continue;
            }
            // A backslash in backquotes changes how the body is parsed.
            ([b'`', ..], _) => word[offset..]
                .split_once('`')
                .map(|(body, _)| body)
                .filter(|body| !body.contains('\\')),
            ([b'$', b'(', ..], _) => {
                offset += 1;
                find_body(&word[offset..])
            }
            _ => continue,
        };
        ranges.push(body.map(|body| offset..offset + body.len()));
        let Some(body) = body else { break };
        offset += body.len() + 1;
    }
    ranges
}

/// The body of the substitution whose `$(` comes just before `text`.
fn find_body(text: &str) -> Option<&str> {
    const MAX_CANDIDATES: usize = 16;
    compile::find_substitution_body(text).or_else(|| {
        let mut candidates =
            text.match_indices(')').map(|(end, _)| &text[..end]).take(MAX_CANDIDATES);
        candidates.find(|body| compile::parse(body).is_ok_and(|script| script.program().is_some()))
    })
}

/// Whether the `$((` just before `text` is arithmetic, and not a subshell in a substitution.
fn is_arithmetic(text: &str) -> bool {
    compile::find_substitution_body(text).is_none_or(|inner| text[inner.len()..].starts_with("))"))
}
