//! Combines what one runner printed with what its reporter recorded.

use std::collections::HashSet;

use donegate_runners::{RecordedRun, Runner, Status, TestCase, TestCounts};
use donegate_shell::test_command::TestCommand;

use super::output_parser::RunnerOutput;

/// The tests that one runner ran in one check.
pub(super) struct RunnerResults {
    pub counts: TestCounts,
    /// The counts from the output alone.
    pub printed_counts: TestCounts,
    pub tests: Vec<TestCase>,
    /// The names exactly as they were printed, which have no file in most runners.
    pub printed_tests: Vec<TestCase>,
    /// Whether `counts` and `tests` come from the reporter, which output filters do not affect.
    pub is_recorded: bool,
    /// The failures that no later run retried successfully.
    pub final_failure_count: u64,
    pub has_summary: bool,
    pub has_unfinished_record: bool,
    pub has_unfinished_output: bool,
    pub focused_files: Vec<String>,
}

impl RunnerResults {
    pub fn new(
        runner: Runner,
        mut printed: RunnerOutput,
        mut runs: Vec<RecordedRun>,
        command: &TestCommand,
    ) -> Self {
        let has_unfinished_record = runs.iter().any(|run| !run.is_finished);
        let focused_files = runs.iter().flat_map(|run| run.focused_files.clone()).collect();
        // Some reporters record nothing but a focus.
        runs.retain(|run| !run.tests.is_empty() || run.is_finished && run.focused_files.is_empty());
        let is_recorded = runs.len() >= count_expected_runs(runner, &printed, command).max(1);
        let printed_counts = compute_printed_total(runner, &printed, command);
        let printed_tests = printed.tests.concat();
        let mut counts = printed_counts;
        let mut final_failure_count = printed.summaries.last().map_or(0, |last| last.failed);
        let mut tests: Vec<_>;
        if is_recorded {
            final_failure_count = if runner.has_partial_summaries {
                count_tests(runs.iter().flat_map(|run| &run.tests)).failed
            } else {
                count_final_failures(&runs)
            };
            tests = runs.into_iter().flat_map(|run| run.tests).collect();
            tests.sort_by(|left, right| left.name.cmp(&right.name));
            counts = count_tests(&tests);
            // A package that does not build has no run.
            if runner.has_partial_summaries {
                counts.failed = counts.failed.max(printed_counts.failed);
            }
        } else {
            (runner.qualify_names)(&printed.scopes, &mut printed.tests);
            tests = printed.tests.concat();
        }
        Self {
            counts,
            printed_counts,
            tests,
            printed_tests,
            is_recorded,
            final_failure_count,
            has_summary: is_recorded || !printed.summaries.is_empty(),
            has_unfinished_record,
            has_unfinished_output: !is_recorded && printed.is_unfinished() && !command.is_filtered,
            focused_files,
        }
    }
}

/// The number of failed tests in `runs` that did not pass in a later run.
fn count_final_failures(runs: &[RecordedRun]) -> u64 {
    let mut failed_names = HashSet::new();
    for run in runs {
        let list_names = |status| {
            run.tests.iter().filter(move |test| test.status == status).map(|test| &*test.name)
        };
        for name in list_names(Status::Passed) {
            failed_names.remove(name);
            // A file that did not load failed under its own name.
            failed_names.remove(name.split_once("::").map_or(name, |(file, _)| file));
        }
        failed_names.extend(list_names(Status::Failed));
    }
    failed_names.len() as u64
}

fn count_tests<'a>(tests: impl IntoIterator<Item = &'a TestCase>) -> TestCounts {
    let mut counts = TestCounts::default();
    tests.into_iter().for_each(|test| counts.add(test.status, 1));
    counts
}

pub(super) fn sum_counts(parts: impl IntoIterator<Item = TestCounts>) -> TestCounts {
    let mut total = TestCounts::default();
    parts.into_iter().for_each(|part| total += part);
    total
}

/// The number of times that `command` certainly starts `runner`, if it names it.
fn count_invocations(runner: Runner, command: &TestCommand) -> Option<usize> {
    let count = command.runners.iter().filter(|named| **named == runner).count();
    (count > 0 && command.is_unconditional && !runner.has_partial_summaries).then_some(count)
}

/// A reporter misses a run if a script replaces its variable, or if a task cache replays the output.
fn count_expected_runs(runner: Runner, printed: &RunnerOutput, command: &TestCommand) -> usize {
    count_invocations(runner, command).unwrap_or_else(|| {
        let is_run = |summary: &&TestCounts| !runner.has_partial_summaries || summary.passed > 0;
        printed.summaries.iter().filter(is_run).count() + printed.open.len()
    })
}

/// If there are more summaries than runner invocations, a test printed the others. Only the
/// smallest count, so that a forged summary cannot raise the total.
fn compute_printed_total(
    runner: Runner,
    printed: &RunnerOutput,
    command: &TestCommand,
) -> TestCounts {
    let mut summaries = printed.summaries.clone();
    summaries.sort();
    let has_empty_run =
        summaries.first().is_some_and(|minimum| minimum.passed + minimum.failed == 0);
    match count_invocations(runner, command) {
        Some(count) => summaries.truncate(count),
        None if runner == Runner::Pytest && has_empty_run => summaries.truncate(1),
        None => {}
    }
    sum_counts(summaries)
}
