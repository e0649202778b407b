//! pytest.

use crate::arguments::{get_program_name, has_option};
use crate::definition::Definition;
use crate::line::{Line, parse_count_list, parse_status, parse_test};
use crate::reporter::PYTHON_REPORTER;
use crate::results::TestCounts;

pub(super) const DEFINITION: Definition = Definition {
    name: "pytest",
    is_invocation: |words| matches!(get_program_name(words), "pytest" | "py.test"),
    may_run_nothing: |words| has_option(words, OPTIONS_WITHOUT_TESTS),
    always_prints_summary: |words| !words.iter().any(|word| word.ends_with("no:terminal")),
    parse_line,
    // `-qq` ends with the progress line.
    may_omit_summary: true,
    reporter: Some(&PYTHON_REPORTER),
    results_prefix: "pytest",
    ..Definition::DEFAULT
};

const OPTIONS_WITHOUT_TESTS: &[&str] = &[
    "--collect-only",
    "--collectonly",
    "--co",
    "--fixtures",
    "--markers",
    "--setup-only",
    "--setup-plan",
    "--cache-show",
];

fn parse_line(line: &str) -> Option<Line> {
    // pytest-xdist: `[gw0] [ 50%] PASSED test_a.py::test_one`
    if let Some(rest) = line.strip_prefix("[gw") {
        let (word, name) = rest.split_once("%] ")?.1.split_once(' ')?;
        return parse_test(word, name);
    }
    if let Some(rest) = line.strip_suffix("%]") {
        let (results, percent) = rest.rsplit_once('[')?;
        return parse_pytest_progress(
            results.trim_end(),
            percent.trim_start().parse::<u8>().ok()? == 100,
        );
    }
    let line = line.trim_matches('=').trim_matches(' ');
    if line == "test session starts" {
        return Some(Line::Start(0));
    }
    if line.starts_with('!') && line.contains("! _pytest.outcomes.Exit") {
        return Some(Line::Aborted);
    }
    if !line.ends_with(['s', ')']) {
        return None;
    }
    let (list, time) = line.rsplit_once(" in ")?;
    time.split_once('s')?.0.split_once('.').filter(|(_, hundredths)| hundredths.len() == 2)?;
    if list == "no tests ran" || list.contains("tests collected") || list.contains("test collected")
    {
        return Some(Line::Summary(TestCounts::default()));
    }
    // Other tools end with `3 files checked in 0.12s`.
    let is_outcome = |item: &str| {
        item.split_once(' ')
            .is_some_and(|(_, word)| parse_status(word).is_some() || word == "deselected")
    };
    parse_count_list(list, ",").filter(|_| list.split(", ").any(is_outcome)).map(Line::Summary)
}

fn parse_pytest_progress(results: &str, finished: bool) -> Option<Line> {
    if results.contains("::") {
        let results = results
            .strip_suffix(')')
            .and_then(|rest| rest.rsplit_once(" ("))
            .map_or(results, |(before, _)| before);
        let (name, word) = results.rsplit_once(' ')?;
        return parse_test(word, name);
    }
    let marks = results.rsplit_once(".py ").map_or(results, |(_, marks)| marks);
    let mut counts = TestCounts::default();
    for mark in marks.chars() {
        match mark {
            '.' => counts.passed += 1,
            'F' | 'E' => counts.failed += 1,
            's' | 'x' | 'X' => counts.skipped += 1,
            'R' => {}
            _ => return None,
        }
    }
    (!marks.is_empty()).then_some(if finished {
        Line::FinalCounts(counts)
    } else {
        Line::PartialCounts(counts)
    })
}
