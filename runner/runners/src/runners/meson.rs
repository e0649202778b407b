//! `meson test`. It prints a failed test twice, so only its summary is read.

use crate::arguments::{get_program_name, has_option, list_operands};
use crate::definition::Definition;
use crate::line::{Line, parse_count};
use crate::results::TestCounts;

pub(super) const DEFINITION: Definition = Definition {
    name: "meson test",
    is_invocation,
    may_run_nothing: |words| is_invocation(words) && has_option(words, &["--list"]),
    parse_line,
    compute_total: |progress, _| Some(progress.counts),
    ..Definition::DEFAULT
};

fn is_invocation(words: &[String]) -> bool {
    get_program_name(words) == "meson" && list_operands(words).next() == Some("test")
}

fn parse_line(line: &str) -> Option<Line> {
    let is_empty_run = matches!(line, "No tests defined." | "No suitable tests defined.");
    if is_empty_run || line.starts_with("Full log written to ") && line.contains("/meson-logs/") {
        return Some(Line::Summary(TestCounts::default()));
    }
    // Each count is a line, whose label is padded to 19 columns or more.
    let (label, number) = line.split_at_checked(19)?;
    let status = match label.trim_end() {
        "Ok:" => "passed",
        "Fail:" | "Unexpected Pass:" | "Timeout:" => "failed",
        "Skipped:" | "Ignored:" | "Expected Fail:" => "skipped",
        _ => return None,
    };
    parse_count(status, number).map(Line::PartialCounts)
}
