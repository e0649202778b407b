//! Vitest.

use crate::arguments::{get_program_name, has_option, list_operands};
use crate::definition::Definition;
use crate::line::{Line, parse_count_list};
use crate::reporter::NODE_REPORTER;
use crate::results::TestCounts;

pub(super) const DEFINITION: Definition = Definition {
    name: "vitest",
    is_invocation: |words| {
        get_program_name(words) == "vitest"
            && !matches!(list_operands(words).next(), Some("list" | "bench" | "init"))
    },
    may_run_nothing: |words| has_option(words, &["--clearCache", "--passWithNoTests"]),
    parse_line,
    // A file that cannot be loaded fails with no failed test.
    compute_total: |progress, summary| {
        Some(TestCounts { failed: summary.failed.max(progress.counts.failed), ..summary })
    },
    reporter: Some(&NODE_REPORTER),
    results_prefix: "vitest",
    ..Definition::DEFAULT
};

fn parse_line(line: &str) -> Option<Line> {
    if line == "No test files found, exiting with code 0" || line == "      Tests  no tests" {
        return Some(Line::Summary(TestCounts::default()));
    }
    match line.strip_prefix("      Tests  ") {
        Some(list) => parse_count_list(list, "|").map(Line::Summary),
        None => parse_count_list(line.strip_prefix(" Test Files  ")?, "|").map(Line::PartialCounts),
    }
}
