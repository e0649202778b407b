//! Jest.

use crate::arguments::{get_program_name, has_option};
use crate::definition::Definition;
use crate::line::{Line, parse_count_list};
use crate::reporter::NODE_REPORTER;
use crate::results::TestCounts;

pub(super) const DEFINITION: Definition = Definition {
    name: "jest",
    is_invocation: |words| get_program_name(words) == "jest",
    may_run_nothing: |words| {
        has_option(words, &["--listTests", "--showConfig", "--clearCache", "--passWithNoTests"])
    },
    parse_line,
    // A file that cannot be loaded fails with no failed test.
    compute_total: |progress, summary| {
        Some(TestCounts { failed: summary.failed.max(progress.counts.failed), ..summary })
    },
    reporter: Some(&NODE_REPORTER),
    results_prefix: "jest",
    ..Definition::DEFAULT
};

fn parse_line(line: &str) -> Option<Line> {
    if let Some(list) = line.strip_prefix("Tests: ").filter(|list| list.ends_with(" total")) {
        return parse_count_list(list, ",").map(Line::Summary);
    }
    if let Some(list) = line.strip_prefix("Test Suites: ") {
        return parse_count_list(list, ",").map(Line::PartialCounts);
    }
    match line.trim_start() {
        "No tests found, exiting with code 0" => Some(Line::Summary(TestCounts::default())),
        "●  process.exit called with \"0\"" => Some(Line::Aborted),
        _ => None,
    }
}
