//! Finds characters that a file format's escape or a word processor put in a command or pattern.

use brush_parser::ast::{ExtendedTestExpr, IoFileRedirectTarget, IoRedirect};

use super::word_summary::summarize_word;
use crate::lint::command_tree::Call;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TextKind {
    Command,
    /// A regular expression, or a module's argument.
    Value,
}

/// The reason and the remedy, if `text` has a control character that a short escape such as `\b`
/// produces. A tab, a line feed, and an escape sequence for a terminal are presumed intended.
pub fn find_control_character(text: &str, kind: TextKind) -> Option<String> {
    text.char_indices().find_map(|(offset, character)| {
        let rest = &text[offset + character.len_utf8()..];
        let continues_word = rest.starts_with(char::is_alphabetic);
        // As in `tr -d '\r\n'` and `grep '\r$'`.
        let ends_quotation = || rest.trim_start_matches('\n').starts_with(['\'', '"', '$', ']']);
        let (name, escape) = match character {
            '\x08' => ("a backspace", 'b'),
            '\x0b' => ("a vertical tab", 'v'),
            '\x0c' => ("a form feed", 'f'),
            '\x07' if continues_word && !text.contains('\x1b') => ("a bell", 'a'),
            '\x1b' if continues_word => ("an escape character", 'e'),
            '\r' if continues_word || kind == TextKind::Command && !ends_quotation() => {
                ("a carriage return", 'r')
            }
            _ => return None,
        };
        let code_point = u32::from(character);
        Some(format!(
            "it contains {name} (U+{code_point:04X}), which is what `\\{escape}` means in a double-quoted TOML, JSON or YAML string; remove it, or write `\\\\{escape}` to pass the backslash on"
        ))
    })
}

/// The reason and the remedy, if `call` has a typographic quote, dash or space in place of syntax.
pub fn find_typographic_character(call: &Call) -> Option<String> {
    let operands = call.predicates.iter().flat_map(|predicate| match predicate {
        ExtendedTestExpr::UnaryTest(_, operand) => vec![&operand.value],
        ExtendedTestExpr::BinaryTest(_, left, right) => vec![&left.value, &right.value],
        _ => Vec::new(),
    });
    let targets = call.redirects.iter().filter_map(|redirect| match redirect {
        IoRedirect::File(_, _, IoFileRedirectTarget::Filename(word))
        | IoRedirect::HereString(_, word) => Some(&word.value),
        _ => None,
    });
    let words = call.source_words.iter().chain(operands).chain(targets);
    words.filter(|word| !word.is_ascii()).find_map(|word| {
        let text = summarize_word(word).map_or_else(
            || word.split(['\'', '"', '$', '`', '\\']).next().unwrap_or_default().to_owned(),
            |summary| summary.unquoted_text,
        );
        text.char_indices().find_map(|(offset, character)| {
            let (before, after) = (&text[..offset], &text[offset + character.len_utf8()..]);
            let (name, replacement) = match character {
                '“' | '”' | '„' => ("quote", "`\"`"),
                // After a letter, it is an apostrophe.
                '’' if before.ends_with(char::is_alphanumeric) => return None,
                '‘' | '’' | '‚' => ("quote", "`'`"),
                '–' | '—' | '−'
                    if word.starts_with(character)
                        && after.starts_with(|c: char| c.is_ascii_alphabetic() || c == '-') =>
                {
                    ("dash", "`-` or `--`")
                }
                '\u{a0}' | '\u{202f}' | '\u{200b}' => ("space", "an ASCII space"),
                _ => return None,
            };
            let code_point = u32::from(character);
            Some(format!(
                "`{word}` has a typographic {name} (U+{code_point:04X}), which bash reads as ordinary text; replace it with {replacement}, or put the word in ASCII quotes if the character is intended"
            ))
        })
    })
}
