//! Node.js's built-in runner.

use crate::arguments::{get_program_name, has_option};
use crate::definition::Definition;
use crate::line::{Line, parse_count, parse_test};
use crate::reporter::NODE_REPORTER;

pub(super) const DEFINITION: Definition = Definition {
    name: "node --test",
    is_invocation: |words| {
        matches!(get_program_name(words), "node" | "tsx") && has_option(words, &["--test"])
    },
    parse_line,
    compute_total: |progress, mut summary| {
        summary += progress.counts;
        Some(summary)
    },
    prints_summary_when_imported: true,
    reporter: Some(&NODE_REPORTER),
    results_prefix: "node",
    ..Definition::DEFAULT
};

fn parse_line(line: &str) -> Option<Line> {
    if let Some(rest) = line.strip_prefix("# ").or_else(|| line.strip_prefix("ℹ ")) {
        let (word, number) = rest.split_once(' ')?;
        // The counts are a line each, and `todo` comes last.
        return parse_count(word, number).map(if word == "todo" {
            Line::Summary
        } else {
            Line::PartialCounts
        });
    }
    let line = line.trim_start();
    let (name, note) = line.rsplit_once(" # ").unwrap_or((line, ""));
    let word = if note.is_empty() { "ok" } else { "skipped" };
    match name.strip_prefix("✔ ") {
        Some(name) => parse_test(word, name.strip_suffix("ms)")?.rsplit_once(" (")?.0),
        None => parse_test(word, name.strip_prefix("ok ")?.split_once(" - ")?.1),
    }
}
