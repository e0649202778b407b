//! Bounds the text that messages quote.

const MAX_QUOTED_CHARS: usize = 200;

/// Truncates `text` to `MAX_QUOTED_CHARS` characters.
pub fn truncate_text(text: impl ToString) -> String {
    let text = text.to_string();
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}
