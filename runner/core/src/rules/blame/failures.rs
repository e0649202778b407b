//! Sorts a check's failures by their result on the base.

use std::collections::HashMap;

use super::diagnostics::{list_diagnostics, list_output_lines};
use super::removals::subtract_names;
use crate::report::{CheckReport, Comparison, Status, TestResults};

/// Sets `regressed`, `preexisting` and `fixed` of `tests`.
pub fn compare_tests(tests: &mut TestResults, base: &TestResults) {
    let regressed = subtract_names(&tests.failing, &base.failing);
    let still_failing = subtract_names(&base.failing, &tests.passing);
    tests.comparison.preexisting = subtract_lines(&tests.failing, &regressed);
    tests.comparison.fixed = subtract_lines(&base.failing, &still_failing);
    tests.comparison.regressed = regressed;
}

/// Sets `diagnostics` and `preexisting` of `check`. Call [`compare_tests`] first.
pub fn compare_failures(check: &mut CheckReport, base: &CheckReport) {
    if check.status != Status::Fail {
        return;
    }
    let fails_alike = base.status == Status::Fail && check.exit_code == base.exit_code;
    if let Some(tests) = check.tests.as_ref().filter(|tests| !tests.failing.is_empty()) {
        // A failure can have no name, such as a package that does not build.
        let count_unnamed =
            |tests: &TestResults| tests.counts.failed.saturating_sub(tests.failing.len() as u64);
        check.preexisting = fails_alike
            && tests.comparison.regressed.is_empty()
            && base.tests.as_ref().is_some_and(|base| count_unnamed(tests) <= count_unnamed(base));
        return;
    }
    if check.truncated || base.truncated {
        return;
    }
    let diagnostics = list_diagnostics(check);
    let has_no_new_output = if diagnostics.is_empty() {
        let [lines, base_lines] = [&*check, base].map(list_output_lines);
        lines.is_empty() == base_lines.is_empty() && subtract_lines(&lines, &base_lines).is_empty()
    } else {
        let base_diagnostics = list_diagnostics(base);
        let regressed = subtract_lines(&diagnostics, &base_diagnostics);
        check.diagnostics = Comparison {
            preexisting: subtract_lines(&diagnostics, &regressed),
            fixed: subtract_lines(&base_diagnostics, &diagnostics),
            regressed,
            removed: Vec::new(),
        };
        check.diagnostics.regressed.is_empty()
    };
    let count_failed = |check: &CheckReport| check.tests.as_ref().map(|tests| tests.counts.failed);
    check.preexisting = fails_alike
        && has_no_new_output
        && check.reason == base.reason
        && count_failed(check) <= count_failed(base);
}

/// The multiset difference `lines - others`, in the order of `lines`.
pub(super) fn subtract_lines<T: AsRef<str>>(lines: &[T], others: &[T]) -> Vec<String> {
    let mut counts = HashMap::<&str, usize>::new();
    others.iter().for_each(|line| *counts.entry(line.as_ref()).or_default() += 1);
    let is_unmatched = |line: &&str| match counts.get_mut(*line) {
        Some(count) if *count > 0 => {
            *count -= 1;
            false
        }
        _ => true,
    };
    lines.iter().map(|line| line.as_ref()).filter(is_unmatched).map(str::to_owned).collect()
}
