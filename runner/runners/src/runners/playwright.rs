//! Playwright Test.

use crate::arguments::{get_program_name, has_option, list_operands};
use crate::definition::Definition;
use crate::line::{Line, parse_count};
use crate::reporter::Reporter;

pub(super) const DEFINITION: Definition = Definition {
    name: "playwright",
    is_invocation: |words| {
        get_program_name(words) == "playwright" && list_operands(words).next() == Some("test")
    },
    may_run_nothing: |words| has_option(words, &["--list", "--pass-with-no-tests"]),
    parse_line,
    compute_total: |progress, mut summary| {
        summary += progress.counts;
        Some(summary)
    },
    // The line of passed tests is last, and absent if there is none.
    may_omit_summary: true,
    reporter: Some(&Reporter {
        files: &[("playwright.cjs", include_str!("../../reporters/playwright.cjs"))],
        // It names one reporter, which is added to the configured ones.
        variable: "PW_TEST_REPORTER",
        extend_value: |directory, value| {
            value.is_empty().then(|| format!("{directory}/playwright.cjs"))
        },
    }),
    results_prefix: "playwright",
    ..Definition::DEFAULT
};

fn parse_line(line: &str) -> Option<Line> {
    let (number, word) = line.strip_prefix("  ")?.split_once(' ')?;
    match word {
        "failed" | "interrupted" => parse_count("failed", number).map(Line::FinalCounts),
        "skipped" | "did not run" => parse_count("skipped", number).map(Line::FinalCounts),
        "flaky" => parse_count("passed", number).map(Line::FinalCounts),
        _ if word.starts_with("passed (") && word.ends_with(')') => {
            parse_count("passed", number).map(Line::Summary)
        }
        _ => None,
    }
}
