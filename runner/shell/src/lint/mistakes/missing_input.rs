//! Finds a search that reads the check's empty standard input.

use super::word_summary::summarize_word;
use crate::lint::arguments::{get_program_name, has_option};
use crate::lint::command_tree::Call;

/// grep's long options whose value can be the next word, except `--regexp` and `--file`.
const GREP_VALUE_OPTIONS: &[&str] = &[
    "--after-context",
    "--before-context",
    "--binary-files",
    "--context",
    "--exclude",
    "--exclude-dir",
    "--exclude-from",
    "--include",
    "--label",
    "--max-count",
];

/// The reason and the remedy, if `call` is a grep with no file, pipe or redirection.
pub fn find_missing_input(call: &Call) -> Option<String> {
    // A glob such as `--include=*.py` expands only to options.
    let adds_no_operand = |word: &String| {
        summarize_word(word).is_some_and(|summary| {
            !summary.has_unquoted_expansion
                && (word.starts_with("--") && word.contains('=')
                    || !summary.unquoted_text.contains(['*', '?', '{']))
        })
    };
    let has_no_input = matches!(get_program_name(&call.words), "grep" | "egrep" | "fgrep")
        && !call.has_input
        && !names_input(&call.words)
        && call.get_quoted_words().iter().all(adds_no_operand);
    has_no_input.then(|| {
        format!(
            "`{}` has no file and no pipe, so it searches empty input; name a file, or add `-r` and a directory",
            call.text
        )
    })
}

/// Whether grep's `words` name a file, or select a mode that does not read standard input.
fn names_input(words: &[String]) -> bool {
    const MODES: &[&str] =
        &["--recursive", "--dereference-recursive", "--directories", "--version", "--help"];
    let mut has_pattern = has_option(words, &["--regexp", "--file"]);
    let mut operands = Vec::new();
    let mut rest = words[1..].iter().map(String::as_str);
    while let Some(word) = rest.next() {
        if word == "--" {
            operands.extend(&mut rest);
        } else if GREP_VALUE_OPTIONS.contains(&word) || matches!(word, "--regexp" | "--file") {
            rest.next();
        } else if let Some(letters) = word.strip_prefix('-') {
            if letters.starts_with('-') {
                continue;
            }
            let value_index = letters.find(['e', 'f', 'm', 'A', 'B', 'C', 'D', 'd']);
            let (flags, value_option) = letters.split_at(value_index.unwrap_or(letters.len()));
            if flags.contains(['r', 'R', 'V']) || value_option.starts_with('d') {
                return true;
            }
            has_pattern |= value_option.starts_with(['e', 'f']);
            if value_option.len() == 1 {
                rest.next();
            }
        } else {
            operands.push(word);
        }
    }
    has_option(words, MODES) || operands.len() > usize::from(!has_pattern)
}
