//! Mocha.

use crate::arguments::{get_program_name, has_option, list_operands};
use crate::definition::Definition;
use crate::line::{Line, parse_count};
use crate::reporter::NODE_REPORTER;

pub(super) const DEFINITION: Definition = Definition {
    name: "mocha",
    is_invocation: |words| {
        matches!(get_program_name(words), "mocha" | "_mocha")
            && list_operands(words).next() != Some("init")
    },
    may_run_nothing: |words| has_option(words, &["--list-reporters", "--list-interfaces"]),
    parse_line,
    // `pending` and `failing` follow `passing`, and only if their counts are not 0.
    may_omit_summary: true,
    reporter: Some(&NODE_REPORTER),
    results_prefix: "mocha",
    ..Definition::DEFAULT
};

fn parse_line(line: &str) -> Option<Line> {
    let (number, word) = line.strip_prefix("  ")?.split_once(' ')?;
    match word {
        "pending" => parse_count("skipped", number).map(Line::PartialCounts),
        "failing" => parse_count("failed", number).map(Line::PartialCounts),
        _ if word.starts_with("passing (") && word.ends_with(')') => {
            parse_count("passed", number).map(Line::FinalCounts)
        }
        _ => None,
    }
}
