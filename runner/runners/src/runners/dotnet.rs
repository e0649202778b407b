//! `dotnet test`, with VSTest or Microsoft.Testing.Platform. Only English output is read.

use crate::arguments::{get_program_name, has_option, list_operands};
use crate::definition::Definition;
use crate::line::{Line, parse_count, parse_labeled_count};
use crate::results::TestCounts;

pub(super) const DEFINITION: Definition = Definition {
    name: "dotnet test",
    is_invocation,
    may_run_nothing: |words| is_invocation(words) && has_option(words, &["-t", "--list-tests"]),
    parse_line,
    // Each assembly has its own counts, and no line ends the run.
    may_omit_summary: true,
    ..Definition::DEFAULT
};

fn is_invocation(words: &[String]) -> bool {
    get_program_name(words) == "dotnet"
        && matches!(list_operands(words).next(), Some("test" | "vstest"))
}

fn parse_line(line: &str) -> Option<Line> {
    // These precede a count on each line, or stand for an assembly without counts.
    const HEADINGS: [&str; 5] = [
        "Test Run Successful.",
        "Test Run Failed.",
        "Test run summary: ",
        "No test is available in ",
        "No test matches the given testcase filter ",
    ];
    if HEADINGS.iter().any(|heading| line.starts_with(heading)) {
        return Some(Line::FinalCounts(TestCounts::default()));
    }
    if let Some(list) = line.strip_prefix("Test summary: ") {
        return parse_counts(list, ["succeeded", "failed", "skipped"]);
    }
    for outcome in ["Passed!  - ", "Failed!  - ", "Skipped! - "] {
        if let Some(list) = line.strip_prefix(outcome) {
            return parse_counts(list, ["Passed", "Failed", "Skipped"]);
        }
    }
    let (label, number) = line.strip_prefix("  ")?.split_once(": ")?;
    let word = match label {
        "   Passed" | "succeeded" => "passed",
        "   Failed" | "failed" => "failed",
        "  Skipped" | "skipped" => "skipped",
        _ => return None,
    };
    parse_count(word, number).map(Line::PartialCounts)
}

fn parse_counts(list: &str, labels: [&str; 3]) -> Option<Line> {
    let [passed, failed, skipped] = labels.map(|label| parse_labeled_count(list, label));
    Some(Line::FinalCounts(TestCounts { passed: passed?, failed: failed?, skipped: skipped? }))
}
