//! Minitest and test-unit, which `rake test` and `rails test` start. Only their summaries are read.

use crate::definition::Definition;
use crate::line::Line;
use crate::results::TestCounts;

pub(super) const DEFINITION: Definition = Definition {
    name: "minitest or test-unit",
    parse_line,
    prints_summary_when_imported: true,
    ..Definition::DEFAULT
};

/// Parses `3 runs, 2 assertions, 0 failures, 0 errors, 1 skips`. test-unit starts with `3 tests`,
/// and ends with `0 pendings, 1 omissions, 0 notifications`.
fn parse_line(line: &str) -> Option<Line> {
    if !line.ends_with(" skips") && !line.ends_with(" notifications") {
        return None;
    }
    let mut total = None;
    let mut counts = TestCounts::default();
    for item in line.split(", ") {
        let (number, noun) = item.split_once(' ')?;
        let number = u64::from(number.parse::<u32>().ok()?);
        match noun {
            "runs" | "tests" => total = Some(number),
            "failures" | "errors" => counts.failed += number,
            "skips" | "pendings" | "omissions" => counts.skipped += number,
            "assertions" | "notifications" => {}
            _ => return None,
        }
    }
    counts.passed = total?.saturating_sub(counts.failed + counts.skipped);
    Some(Line::Summary(counts))
}
