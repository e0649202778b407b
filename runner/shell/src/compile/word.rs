//! Reads the quoting and the expansions of a word.

use brush_parser::ast;
use donegate_interpreter::is_special;
use donegate_plan::{Part, Piece, Word};

use super::context::{Lowered, Lowering};
use super::parse::parse;
use super::quoting::find_substitution_body;
use super::{FallbackReason, braces};

/// The most text that the brace expansions of one command may make.
const MAX_EXPANDED_BYTES: usize = 64 << 10;

const EXPANSION: &str = "has an expansion that is not compiled";

pub fn is_name(text: &str) -> bool {
    !text.is_empty() && name_length(text) == text.len()
}

fn name_length(text: &str) -> usize {
    let length =
        text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count();
    if text.starts_with(|c: char| c.is_ascii_digit()) { 0 } else { length }
}

/// The text of a word that has no expansion.
pub fn get_literal_text(word: &Word) -> Option<String> {
    word.iter()
        .map(|part| if let Piece::Text(text) = &part.piece { Some(text.as_str()) } else { None })
        .collect()
}

/// Cuts a word into bare characters and whole quotations, escapes and bracketed expansions.
fn atoms(mut text: &str, is_quoted: bool) -> Option<Vec<&str>> {
    let mut atoms = Vec::new();
    while !(text.is_empty() || is_quoted && text.starts_with('"')) {
        let length = match text.as_bytes() {
            [b'`', ..] | [b'$', b'[' | b'$', ..] | [b'$', b'(', b'(', ..] => return None,
            [b'\\', _, ..] => text.ceil_char_boundary(2),
            [b'$', b'(', ..] => find_substitution_body(&text[2..])?.len() + 3,
            [b'$', b'{', ..] => text.find('}').filter(|end| is_name(&text[2..*end]))? + 1,
            _ if is_quoted => text.ceil_char_boundary(1),
            [b'\'', ..] => text[1..].find('\'')? + 2,
            [b'"', ..] => self::atoms(&text[1..], true)?.concat().len() + 2,
            [b'$', b'\'' | b'"', ..] => return None,
            [b' ' | b'\t' | b'\n' | b'(' | b')' | b'<' | b'>' | b'|' | b'&' | b';' | b'\\', ..] => {
                return None;
            }
            _ => text.ceil_char_boundary(1),
        };
        let atom;
        (atom, text) = text.split_at_checked(length)?;
        atoms.push(atom);
    }
    Some(atoms)
}

impl Lowering<'_> {
    /// Arguments, with their braces expanded.
    pub fn words<'a>(
        &mut self,
        words: impl IntoIterator<Item = &'a ast::Word>,
    ) -> Lowered<Vec<Word>> {
        let mut lowered = Vec::new();
        for ast::Word { value: text, .. } in words {
            if !text.contains('{') {
                lowered.push(self.word(text)?);
                continue;
            }
            let atoms = atoms(text, false).ok_or_else(|| FallbackReason::new(text, EXPANSION))?;
            let texts =
                braces::expand(&atoms, MAX_EXPANDED_BYTES.saturating_sub(self.expanded_bytes));
            let texts = texts.ok_or_else(|| {
                FallbackReason::new(
                    text,
                    "has braces that are nested, unusual or make too many words",
                )
            })?;
            if texts.len() > 1 {
                self.expanded_bytes += texts.iter().map(String::len).sum::<usize>();
            }
            for text in texts {
                lowered.push(self.word(&text)?);
            }
        }
        Ok(lowered)
    }

    pub fn word(&mut self, text: &str) -> Lowered<Word> {
        let mut word = Vec::new();
        self.parts(text, false, &mut word)?;
        Ok(word)
    }

    fn parts(&mut self, text: &str, quoted: bool, word: &mut Word) -> Lowered<()> {
        let unsupported = || FallbackReason::new(text, EXPANSION);
        let atoms = atoms(text, quoted).ok_or_else(unsupported)?;
        let mut at = 0;
        let mut end = 0;
        for atom in atoms {
            let start = end;
            end += atom.len();
            // A variable's name takes the atoms that follow its `$`.
            if start < at {
                continue;
            }
            at = end;
            let mut variable = |name: &str| {
                if is_special(name) && !matches!(name, "HOME" | "PWD") {
                    return Err(FallbackReason::new(
                        format!("${name}"),
                        "is a variable that bash sets",
                    ));
                }
                word.push(Part { piece: Piece::Variable(name.to_owned()), quoted });
                Ok(())
            };
            let after = &text[at..];
            match atom.as_bytes() {
                [b'$', b'{', ..] => variable(&atom[2..atom.len() - 1])?,
                [b'$'] if name_length(after) > 0 => {
                    variable(&after[..name_length(after)])?;
                    at += name_length(after);
                }
                [b'$'] if after.starts_with('?') => {
                    word.push(Part { piece: Piece::Status, quoted });
                    at += 1;
                }
                [b'$']
                    if after.starts_with(|c: char| {
                        c.is_ascii_digit() || "@*#!-".contains(c) || !c.is_ascii()
                    }) =>
                {
                    return Err(unsupported());
                }
                // After a bare `$`, bash no longer splits what came before it in the word.
                [b'$'] if !quoted && get_literal_text(word).is_none() => return Err(unsupported()),
                [b'$', b'(', ..] => {
                    let body = &atom[2..atom.len() - 1];
                    // The tokenizer does not know a comment within a substitution.
                    let script =
                        parse(body).ok().filter(|_| !has_comment(body)).ok_or_else(unsupported)?;
                    word.push(Part {
                        piece: Piece::Output(self.lower_nested(|this| this.script(&script))?),
                        quoted,
                    });
                }
                [b'\\', escaped, ..] if !quoted || b"$`\"\\".contains(escaped) => {
                    push_text(word, &atom[1..], true)
                }
                _ if quoted => push_text(word, atom, true),
                [b'\'', ..] => push_text(word, &atom[1..atom.len() - 1], true),
                [b'"', b'"'] => push_text(word, "", true),
                [b'"', ..] => self.parts(&atom[1..atom.len() - 1], true, word)?,
                [b'~'] if start == 0 || text[..start].ends_with(['=', ':']) => {
                    return Err(unsupported());
                }
                _ => push_text(word, atom, false),
            }
        }
        Ok(())
    }
}

fn has_comment(body: &str) -> bool {
    let tokens = brush_parser::uncached_tokenize_str(body, &Default::default()).unwrap_or_default();
    let in_words: usize = tokens.iter().map(|token| token.to_str().matches('#').count()).sum();
    in_words != body.matches('#').count()
}

fn push_text(word: &mut Word, text: &str, quoted: bool) {
    match word.last_mut() {
        Some(Part { piece: Piece::Text(last), quoted: was_quoted }) if *was_quoted == quoted => {
            last.push_str(text)
        }
        _ => word.push(Part { piece: Piece::Text(text.to_owned()), quoted }),
    }
}
