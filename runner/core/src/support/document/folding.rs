//! Rejects a multi-line YAML `run` whose lines are separate commands.
//!
//! Every scalar style but `|` replaces a line break with a space, which would turn the second
//! command into arguments of the first.

use donegate_shell::lint::find_joined_commands;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use super::Position;
use super::syntax::Failure;

pub(super) fn reject_joined_commands(text: &str) -> Result<(), Failure> {
    let mut follows_run_key = false;
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let Event::Scalar { value, style, .. } = event else {
            follows_run_key &= !event.is_node();
            continue;
        };
        if follows_run_key && let Some(source) = span.slice(text) {
            let source = match style {
                ScalarStyle::SingleQuoted { .. } | ScalarStyle::DoubleQuoted { .. } => {
                    source.get(1..source.len().saturating_sub(1)).unwrap_or_default()
                }
                _ => source,
            };
            let (line_indexes, offsets): (Vec<_>, Vec<_>) =
                list_folds(source, &value).into_iter().unzip();
            if !offsets.is_empty()
                && let Some(index) = find_joined_commands(&value, &offsets)
            {
                let line = span.start.line() + line_indexes[index];
                let line_text = text.lines().nth(line - 1).unwrap_or_default();
                let column = line_text.len() - line_text.trim_start().len() + 1;
                return Err(Failure {
                    message: "YAML joins this line to the previous one with a space, so it would not run as written; write `run: |` to keep the line breaks, or put one command on one line".to_owned(),
                    position: Some(Position { line, column }),
                });
            }
        }
        follows_run_key = value == "run";
    }
    Ok(())
}

/// For each line of `source` that was appended to the previous one in `value`: its index, and the
/// byte offset in `value` of the space before it. Lines are matched by counting words.
fn list_folds(source: &str, value: &str) -> Vec<(usize, usize)> {
    let mut word_offsets =
        value.split_ascii_whitespace().map(|word| word.as_ptr().addr() - value.as_ptr().addr());
    let mut folds = Vec::new();
    for (line_index, line) in source.lines().enumerate() {
        let offsets: Vec<_> =
            word_offsets.by_ref().take(line.split_ascii_whitespace().count()).collect();
        if let Some(&offset) = offsets.first()
            && let Some(before) = value[..offset].strip_suffix(' ')
            && !before.trim_end_matches([' ', '\t']).ends_with('\n')
            && line_index > 0
        {
            folds.push((line_index, before.len()));
        }
    }
    folds
}
