//! Python's `unittest`, which Django's runner also uses.

use crate::arguments::get_program_name;
use crate::definition::{Definition, Progress};
use crate::line::{Line, parse_count, parse_test};
use crate::reporter::PYTHON_REPORTER;
use crate::results::TestCounts;

pub(super) const DEFINITION: Definition = Definition {
    name: "unittest",
    is_invocation: |words| get_program_name(words) == "unittest",
    always_prints_summary: |_| true,
    parse_line,
    compute_total,
    reporter: Some(&PYTHON_REPORTER),
    results_prefix: "unittest",
    ..Definition::DEFAULT
};

/// `Ran 5 tests` gives the total, and the summary gives the tests that did not pass.
fn compute_total(progress: Progress, summary: TestCounts) -> Option<TestCounts> {
    let passed = progress.counts.passed.saturating_sub(summary.failed + summary.skipped);
    progress.is_final.then_some(TestCounts { passed, ..summary })
}

fn parse_line(line: &str) -> Option<Line> {
    if let Some(rest) = line.strip_prefix("Ran ") {
        let (number, rest) = rest.split_once(" test")?;
        let counts = parse_count("passed", number)
            .filter(|_| rest.contains(" in ") && rest.ends_with('s'))?;
        return Some(Line::FinalCounts(counts));
    }
    if line.starts_with("test") {
        let (head, result) = line.split_once(") ... ")?;
        let (method, scope) = head.split_once(" (")?;
        let name =
            format!("{}.{method}", scope.strip_suffix(&format!(".{method}")).unwrap_or(scope));
        return parse_test(
            if result == "expected failure" { "skipped" } else { result.split(' ').next()? },
            &name,
        );
    }
    let details =
        ["OK", "FAILED", "NO TESTS RAN"].iter().find_map(|word| line.strip_prefix(word))?;
    let mut counts = TestCounts::default();
    if !details.is_empty() {
        for item in details.strip_prefix(" (")?.strip_suffix(')')?.split(", ") {
            let (word, number) = item.split_once('=')?;
            counts += parse_count(word, number)?;
        }
    }
    Some(Line::Summary(counts))
}
