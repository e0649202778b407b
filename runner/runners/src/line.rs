//! The meaning of one line of a runner's output, and the parsers that runners share.

use crate::results::{Status, TestCounts};

pub enum Line {
    /// The start of a run, with its test count, or 0 if that is not printed.
    Start(u64),
    /// The file or package of a later run, for `Definition::qualify_names`.
    Scope(String),
    /// The file of the tests that follow, which becomes part of their names.
    File(String),
    /// Tests are running, so a summary must follow. Unlike `Start`, it can repeat in one run.
    Running,
    /// The code under test has ended the run.
    Aborted,
    /// The last results of a run, which its summary may not follow.
    FinalCounts(TestCounts),
    /// One line of a summary that takes several.
    PartialCounts(TestCounts),
    Test(Status, String),
    Summary(TestCounts),
}

pub(crate) fn parse_status(word: &str) -> Option<Status> {
    match word {
        "passed" | "pass" | "ok" | "PASS" | "PASSED" | "LEAK" => Some(Status::Passed),
        "failed"
        | "fail"
        | "error"
        | "errors"
        | "failures"
        | "cancelled"
        | "timed out"
        | "unexpected successes"
        | "FAIL"
        | "FAILED"
        | "ERROR" => Some(Status::Failed),
        "skipped" | "ignored" | "todo" | "xfailed" | "xpassed" | "expected fail"
        | "expected failures" | "SKIP" | "SKIPPED" | "XFAIL" | "XPASS" => Some(Status::Skipped),
        _ => None,
    }
}

pub(crate) fn parse_count(word: &str, number: &str) -> Option<TestCounts> {
    let mut counts = TestCounts::default();
    let number = number.trim().parse::<u32>().ok()?;
    if let Some(status) = parse_status(word) {
        counts.add(status, number.into());
    }
    Some(counts)
}

/// Reads a list such as `3 passed, 1 skipped`, in which every item begins with a number.
pub(crate) fn parse_count_list(list: &str, separator: &str) -> Option<TestCounts> {
    let mut counts = TestCounts::default();
    for item in list.split(separator) {
        let (number, word) = item.trim().split_once(' ')?;
        counts += parse_count(word.split(" (").next()?, number)?;
    }
    Some(counts)
}

/// Reads the number after `label` in a list such as `Failed: 0, Passed: 3`.
pub(crate) fn parse_labeled_count(list: &str, label: &str) -> Option<u64> {
    let number = list.split(", ").find_map(|item| item.strip_prefix(label)?.strip_prefix(':'))?;
    number.trim().parse::<u32>().ok().map(u64::from)
}

pub(crate) fn parse_test(word: &str, name: &str) -> Option<Line> {
    Some(Line::Test(parse_status(word)?, name.into()))
}
