//! `go test`.

use crate::arguments::{get_program_name, has_option, list_operands, list_option_values};
use crate::definition::{Definition, Progress};
use crate::line::{Line, parse_count, parse_test};
use crate::reporter::GO_REPORTER;
use crate::results::TestCounts;

pub(super) const DEFINITION: Definition = Definition {
    name: "go test",
    is_invocation: |words| {
        get_program_name(words) == "go" && list_operands(words).next() == Some("test")
    },
    may_run_nothing,
    always_prints_summary: |_| true,
    parse_line,
    compute_total,
    has_partial_summaries: true,
    reporter: Some(&GO_REPORTER),
    // A later line overrides an earlier one, so the user's `go env -w GOFLAGS` stays in effect.
    inherited_files: &[
        ("go.env", ".config/go/env"),
        ("go.env", "Library/Application Support/go/env"),
    ],
    results_prefix: "go",
    ..Definition::DEFAULT
};

fn may_run_nothing(words: &[String]) -> bool {
    get_program_name(words) == "go"
        && (has_option(words, &["-c", "-n", "-list", "-bench", "-fuzz"])
            || list_option_values(words, &["-run"]).any(|value| value == "^$"))
}

/// Without `-v`, go reports only that a package passed.
fn compute_total(progress: Progress, summary: TestCounts) -> Option<TestCounts> {
    let mut named = progress.named;
    // In a package that printed `PASS`, a test's child process printed the failures.
    if progress.is_final && summary.failed == 0 {
        named.failed = 0;
    }
    if named == TestCounts::default() {
        return Some(summary);
    }
    Some(TestCounts { failed: named.failed.max(summary.failed), ..named })
}

fn parse_line(line: &str) -> Option<Line> {
    if line.starts_with("{\"Time\":") {
        let event: serde_json::Value = serde_json::from_str(line).ok()?;
        return parse_go_text(event["Output"].as_str()?.trim_end());
    }
    parse_go_text(line)
}

fn parse_go_text(line: &str) -> Option<Line> {
    if line == "PASS" {
        return Some(Line::FinalCounts(TestCounts::default()));
    }
    if let Some(rest) = line.trim_start().strip_prefix("--- ") {
        let (word, rest) = rest.split_once(": ")?;
        return parse_test(word, rest.strip_suffix("s)")?.rsplit_once(" (")?.0);
    }
    // With `-cover`, the line of a package with no statements has no line feed.
    let line =
        line.rsplit_once("\t\t").filter(|_| line.starts_with('\t')).map_or(line, |(_, rest)| rest);
    let (word, number) = match line.split_at_checked(5)? {
        ("ok  \t", rest) => ("passed", if rest.ends_with("[no tests to run]") { "0" } else { "1" }),
        ("?   \t", rest) if rest.ends_with("[no test files]") => ("passed", "0"),
        ("FAIL\t", _) => ("failed", "1"),
        _ => return None,
    };
    parse_count(word, number).map(Line::Summary)
}
