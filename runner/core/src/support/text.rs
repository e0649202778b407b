//! Sanitizes and formats untrusted text for display.

use std::borrow::Cow;

/// Returns `text` without terminal controls. Newlines and tabs are preserved, color codes and the
/// CR of a CRLF are removed, and other control characters are escaped.
pub fn sanitize_text(text: &str) -> Cow<'_, str> {
    if !text.contains(is_terminal_control) {
        return Cow::Borrowed(text);
    }
    let mut sanitized = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((index, character)) = rest.char_indices().find(|&(_, c)| is_terminal_control(c))
    {
        sanitized.push_str(&rest[..index]);
        rest = &rest[index + character.len_utf8()..];
        match (character, strip_color_code(rest)) {
            ('\x1b', Some(after)) => rest = after,
            ('\r', _) if rest.starts_with('\n') => {}
            _ => sanitized.extend(character.escape_default()),
        }
    }
    sanitized.push_str(rest);
    Cow::Owned(sanitized)
}

/// Returns `text` as one printable line, truncated to `width` characters.
pub fn format_one_line(text: &str, width: usize) -> String {
    let sanitized = sanitize_text(text.trim());
    let mut characters = sanitized.chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut line: String = characters.by_ref().take(width).collect();
    if characters.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// Formats `count` with `noun`, as in `3 checks` or `1 check`.
pub fn pluralize(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Joins the first ten `items`, and appends the number of omitted ones.
pub fn format_list(items: &[impl std::fmt::Display]) -> String {
    const MAX_ITEMS: usize = 10;
    let mut names: Vec<_> = items.iter().take(MAX_ITEMS).map(ToString::to_string).collect();
    names
        .extend((items.len() > MAX_ITEMS).then(|| format!("and {} more", items.len() - MAX_ITEMS)));
    names.join(", ")
}

/// Escapes `##[`, which a CI runner interprets as a command anywhere in a log line.
pub fn escape_ci_commands(line: &str) -> String {
    line.replace("##[", "## [")
}

/// Returns the name in `known` that is most similar to `typed`, if any is similar.
pub fn find_similar_name<'a>(
    typed: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let typed = format_one_line(typed, 64).to_lowercase();
    known
        .into_iter()
        .filter_map(|name| Some((score_similarity(&typed, &name.to_lowercase())?, name)))
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// Returns `None` unless `typed` is a plausible misspelling or abbreviation of `name`.
fn score_similarity(typed: &str, name: &str) -> Option<f64> {
    let edit_score = strsim::normalized_damerau_levenshtein(typed, name);
    let prefix_score = strsim::jaro_winkler(typed, name);
    let is_transposition =
        strsim::osa_distance(typed, name) == 1 && strsim::levenshtein(typed, name) == 2;
    let is_affix = typed.len().min(name.len()) >= 3
        && (name.starts_with(typed)
            || typed.starts_with(name)
            || name.ends_with(&format!("_{typed}")));
    (edit_score >= 0.75 || prefix_score >= 0.9 || is_transposition || is_affix)
        .then_some(edit_score + prefix_score)
}

fn is_terminal_control(c: char) -> bool {
    let is_bidi_control = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    is_bidi_control || (c.is_control() && c != '\n' && c != '\t')
}

fn strip_color_code(after_escape: &str) -> Option<&str> {
    let parameters = after_escape.strip_prefix('[')?;
    parameters.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').strip_prefix('m')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn printable_removes_colors_and_escapes_other_controls() {
        assert_eq!(sanitize_text("\x1b[1;31mred\x1b[0m\r\n\tok"), "red\n\tok");
        assert_eq!(sanitize_text("\x1b[2J\rA\u{9b}\u{202e}"), r"\u{1b}[2J\rA\u{9b}\u{202e}");
    }

    #[test]
    fn nearest_returns_intended_name_for_misspelling() {
        let known = [
            "run",
            "required",
            "description",
            "env",
            "expect_exit",
            "expect_line",
            "expect_stdout",
        ];
        for (typed, expected) in [
            ("rnu", "run"),
            ("desc", "description"),
            ("expectExit", "expect_exit"),
            ("expected_output", "expect_stdout"),
        ] {
            assert_eq!(find_similar_name(typed, known), Some(expected));
        }
    }

    #[test]
    fn nearest_returns_none_for_dissimilar_name() {
        for typed in ["", "x", "cmd", "command", "name", "allow_gpu"] {
            assert_eq!(
                find_similar_name(typed, ["id", "cwd", "needs", "allow_env"]),
                None,
                "{typed}"
            );
        }
    }

    #[test]
    fn one_line_replaces_newlines_and_truncates() {
        assert_eq!(format_one_line(" a\nb ", 3), "a b");
        assert_eq!(format_one_line("héllo", 4), "hél…");
    }
}
