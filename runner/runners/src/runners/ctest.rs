//! CTest. It prints each test.

use crate::arguments::{get_program_name, has_option};
use crate::definition::{Definition, Progress};
use crate::line::Line;
use crate::results::{Status, TestCounts};

pub(super) const DEFINITION: Definition = Definition {
    name: "ctest",
    is_invocation: |words| get_program_name(words) == "ctest",
    may_run_nothing: |words| {
        let options = ["-N", "--show-only", "--print-labels", "--list-presets"];
        get_program_name(words) == "ctest"
            && (has_option(words, &options) || words.iter().any(|word| word == "--no-tests=ignore"))
    },
    parse_line,
    compute_total,
    ..Definition::DEFAULT
};

/// The summary counts a skipped test as passed, and omits a disabled one. A test that `--repeat`
/// retried is named with its first result.
fn compute_total(Progress { named, .. }: Progress, summary: TestCounts) -> Option<TestCounts> {
    if named == TestCounts::default() {
        return Some(summary);
    }
    let passed = (named.passed + named.failed).saturating_sub(summary.failed).min(summary.passed);
    Some(TestCounts { passed, failed: summary.failed, skipped: named.skipped })
}

fn parse_line(line: &str) -> Option<Line> {
    if matches!(line, "No tests were found!!!" | "No test configuration file found!") {
        return Some(Line::Summary(TestCounts::default()));
    }
    match line.strip_suffix(" sec") {
        Some(line) => parse_result(line),
        None => parse_summary(line).map(Line::Summary),
    }
}

/// Parses `1/6 Test #1: NAME ......   Passed    0.01`.
fn parse_result(line: &str) -> Option<Line> {
    let (index, rest) = line.trim_start().split_once(" Test ")?;
    index.split_once('/')?.1.parse::<u32>().ok()?;
    let (_number, rest) = rest.trim_start().strip_prefix('#')?.split_once(": ")?;
    let (name, result) = rest.rsplit_once(" ...")?;
    let status = match result.trim_start_matches(['.', ' ', '*']) {
        result if result.starts_with("Passed") => Status::Passed,
        result if result.starts_with("Skipped") || result.contains("(Disabled)") => Status::Skipped,
        _ => Status::Failed,
    };
    Some(Line::Test(status, name.into()))
}

/// Parses `60% tests passed, 2 tests failed out of 5`. Recent versions omit `, 0 tests failed`.
fn parse_summary(line: &str) -> Option<TestCounts> {
    let (percent, rest) = line.split_once('%')?;
    percent.parse::<u8>().ok()?;
    let (failures, total) = rest.strip_prefix(" tests passed")?.split_once(" out of ")?;
    let failed = match failures {
        "" => 0,
        _ => failures.strip_prefix(", ")?.split_once(' ')?.0.parse::<u32>().ok()?,
    };
    let passed = total.parse::<u32>().ok()?.checked_sub(failed)?;
    Some(TestCounts { passed: passed.into(), failed: failed.into(), skipped: 0 })
}
