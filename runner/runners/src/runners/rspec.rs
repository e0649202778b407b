//! RSpec.

use crate::arguments::{get_program_name, has_option};
use crate::definition::Definition;
use crate::line::Line;
use crate::reporter::Reporter;
use crate::results::TestCounts;

pub(super) const DEFINITION: Definition = Definition {
    name: "rspec",
    is_invocation: |words| get_program_name(words) == "rspec",
    may_run_nothing: |words| {
        get_program_name(words) == "rspec" && has_option(words, &["--dry-run"])
    },
    parse_line,
    reporter: Some(&Reporter {
        files: &[("rspec.rb", include_str!("../../reporters/rspec.rb"))],
        variable: "SPEC_OPTS",
        extend_value: |directory, value| Some(format!("--require '{directory}/rspec.rb' {value}")),
    }),
    results_prefix: "rspec",
    ..Definition::DEFAULT
};

/// Parses `3 examples, 0 failures, 2 pending`.
fn parse_line(line: &str) -> Option<Line> {
    if line.starts_with("While loading ") && line.ends_with("RSpec will now quit.") {
        return Some(Line::Aborted);
    }
    let mut items = line.split(", ");
    let mut parse_next = |noun: &str| {
        let (number, word) = items.next()?.split_once(' ')?;
        number.parse::<u32>().ok().filter(|_| word.trim_end_matches('s') == noun).map(u64::from)
    };
    let (total, failed) = (parse_next("example")?, parse_next("failure")?);
    let skipped = parse_next("pending").unwrap_or(0);
    Some(Line::Summary(TestCounts {
        passed: total.checked_sub(failed + skipped)?,
        failed,
        skipped,
    }))
}
