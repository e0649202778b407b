//! Compares the tests that ran with the check's `tests` rules.

use std::collections::BTreeMap;
use std::path::PathBuf;

use donegate_host::Sandbox;
use donegate_runners::{Runner, Status};
use donegate_shell::test_command::TestCommand;

use super::files::ReportFiles;
use super::names::TestNamePatterns;
use super::output_parser::{RunnerOutput, TestOutputParser};
use super::reporters::RecordedRuns;
use super::results::{RunnerResults, sum_counts};
use crate::criteria::TestRules;
use crate::report::{Comparison, TestCounts, TestResults};
use crate::support::error::Error;
use crate::support::text::{format_list, pluralize};

/// The exit codes of pytest, jest, vitest, go, Maven, nextest and cargo for failed tests.
const TEST_FAILURE_EXIT_CODES: [u8; 3] = [1, 100, 101];

/// The results of the tests that one check ran.
pub struct TestRunSummary<'a> {
    rules: Option<&'a TestRules>,
    command: &'a TestCommand,
    runners: BTreeMap<Runner, RunnerResults>,
    /// Whether vitest ran tests that are expected to fail, which its report writes as passes.
    has_expected_failures: bool,
    /// `None` where there was neither a report nor a summary.
    counts: Option<TestCounts>,
    tests: Vec<(Status, String)>,
    from_report: bool,
}

impl<'a> TestRunSummary<'a> {
    pub fn from_output(
        rules: Option<&'a TestRules>,
        command: &'a TestCommand,
        mut printed: TestOutputParser,
        mut recorded: RecordedRuns,
    ) -> Self {
        printed.finish();
        printed
            .runs
            .retain(|runner, output| !is_only_imported(*runner, output, &recorded, command));
        for runner in recorded.keys() {
            printed.runs.entry(*runner).or_default();
        }
        let mut runners = BTreeMap::new();
        let mut tests = Vec::new();
        for (runner, output) in printed.runs {
            let runs = recorded.remove(&runner).unwrap_or_default();
            let results = RunnerResults::new(runner, output, runs, command);
            tests.extend(results.tests.iter().map(|test| (test.status, test.name.clone())));
            runners.insert(runner, results);
        }
        let counts = (!runners.is_empty())
            .then(|| sum_counts(runners.values().map(|results| results.counts)));
        // Where output was interleaved or quiet, a missing name would mean nothing.
        let named = tests.iter().filter(|(status, _)| *status == Status::Passed).count();
        if counts.is_none_or(|counts| (named as u64) < counts.passed) {
            tests.retain(|(status, _)| *status != Status::Passed);
        }
        let has_expected_failures = printed.expected_failures;
        Self { rules, command, runners, has_expected_failures, counts, tests, from_report: false }
    }

    pub(super) fn get_counts(&self) -> Option<TestCounts> {
        self.counts
    }

    pub(super) fn list_skipped_names(&self) -> impl Iterator<Item = &str> {
        let tests = self.runners.values().flat_map(|results| &results.tests);
        tests.filter(|test| test.status == Status::Skipped).map(|test| test.name.as_str())
    }

    /// Why the tests that the command runs were not counted, if they were not.
    pub(super) fn find_uncounted_reason(&self) -> Option<&'static str> {
        let command = self.command;
        let is_counted = self.from_report || self.counts.is_some_and(|counts| counts.passed > 0);
        let allows_none = self.rules.is_some_and(|rules| rules.min_passed == Some(0));
        (command.runs_tests && !is_counted && !allows_none && !command.may_run_nothing).then_some(
            if command.is_filtered {
                "its filtered output has no test count"
            } else {
                "it printed no test count of a known runner"
            },
        )
    }

    /// Replaces the printed results with those in `reports`.
    pub fn read_reports(
        &mut self,
        files: &ReportFiles,
        reports: &[PathBuf],
        sandbox: &mut Sandbox,
    ) -> Result<(), Error> {
        self.tests = files.read(reports, sandbox)?;
        let printed_skips = |runner| {
            self.runners.get(&runner).map_or(0, |results: &RunnerResults| results.counts.skipped)
        };
        let mut counts = TestCounts::default();
        for (status, _) in &mut self.tests {
            if *status == Status::Passed && self.has_expected_failures {
                *status = Status::AmbiguousPass;
            }
            counts.add(*status, 1);
        }
        // jest and vitest print as not passed some tests that their reports write as passes, and
        // nextest leaves skipped tests out of its report.
        let misreported_count = (printed_skips(Runner::Jest) + printed_skips(Runner::Vitest))
            .saturating_sub(counts.skipped);
        counts.passed = counts.passed.saturating_sub(misreported_count);
        counts.skipped = (counts.skipped + misreported_count).max(printed_skips(Runner::Nextest));
        self.counts = Some(counts);
        self.from_report = true;
        Ok(())
    }

    /// Whether the report attributes `exit_code` only to `known_failures`.
    pub fn has_only_known_failures(&self, exit_code: u8) -> bool {
        let failed = self.counts.map_or(0, |counts| counts.failed);
        self.from_report
            && TEST_FAILURE_EXIT_CODES.contains(&exit_code)
            && failed > 0
            && self.list_unknown_failures().is_empty()
            && sum_counts(self.runners.values().map(|results| results.printed_counts)).failed
                <= failed
    }

    /// The first unmet requirement. `expects_success` is false if the check's expected exit status
    /// is nonzero.
    pub fn find_violation(&self, expects_success: bool) -> Option<String> {
        let min_passed = self.rules.and_then(|rules| rules.min_passed);
        let requires_full_run = expects_success && min_passed != Some(0);
        let requires_passed_test = requires_full_run && !self.command.may_run_nothing;
        (expects_success.then(|| self.find_failure_violation()).flatten())
            .or_else(|| expects_success.then(|| self.find_focus_violation()).flatten())
            .or_else(|| requires_full_run.then(|| self.find_early_exit_violation()).flatten())
            .or_else(|| requires_passed_test.then(|| self.find_empty_run_violation()).flatten())
            .or_else(|| self.find_rule_violation(self.rules?))
    }

    pub fn to_results(&self) -> Option<TestResults> {
        let names = |statuses: &[Status]| {
            self.tests
                .iter()
                .filter(|(status, _)| statuses.contains(status))
                .map(|(_, name)| name.clone())
                .collect()
        };
        Some(TestResults {
            counts: self.counts?,
            report: self.rules.and_then(|rules| rules.report.clone()).filter(|_| self.from_report),
            passing: names(&[Status::Passed, Status::AmbiguousPass]),
            failing: names(&[Status::Failed]),
            canary: None,
            skipping: names(&[Status::Skipped]),
            comparison: Comparison::default(),
        })
    }

    fn list_unknown_failures(&self) -> Vec<&str> {
        let known = TestNamePatterns::new(self.rules.map_or(&[], |rules| &rules.known_failures));
        let failed = self
            .tests
            .iter()
            .filter(|(status, name)| *status == Status::Failed && !known.is_match(name));
        failed.map(|(_, name)| name.as_str()).collect()
    }

    fn find_failure_violation(&self) -> Option<String> {
        let unknown = self.list_unknown_failures();
        if self.from_report && !unknown.is_empty() {
            return Some(format!(
                "the report has {}: {}",
                pluralize(unknown.len(), "failed test"),
                format_list(&unknown)
            ));
        }
        let tolerated = if self.from_report { self.counts?.failed } else { 0 };
        self.runners.iter().find_map(|(runner, results)| {
            // Without rules, an earlier summary may be a retry or a run inside a test.
            let failed = match self.rules {
                Some(_) if !self.from_report => results.counts.failed,
                _ if self.command.is_unconditional => results.final_failure_count,
                _ => 0,
            };
            (failed > tolerated).then(|| {
                format!(
                    "it exited 0, but {runner} reported {}",
                    pluralize(failed as usize, "failure")
                )
            })
        })
    }

    fn find_focus_violation(&self) -> Option<String> {
        let (runner, results) =
            self.runners.iter().find(|(_, results)| !results.focused_files.is_empty())?;
        let files = format_list(&results.focused_files);
        Some(format!(
            "a focused test in {files} kept {runner} from running others; remove its `.only`"
        ))
    }

    fn find_early_exit_violation(&self) -> Option<String> {
        // With an option such as `--list`, the output can start a run and have no summary.
        let (runner, _) = self.runners.iter().find(|(_, results)| {
            results.has_unfinished_record
                || results.has_unfinished_output && !self.command.may_run_nothing
        })?;
        Some(format!("{runner} was ended early, so not all of its tests ran"))
    }

    fn find_empty_run_violation(&self) -> Option<String> {
        let remedy = "if that is meant, set tests.min_passed = 0";
        if !self.from_report
            && let Some(runner) = self
                .command
                .runners_with_summary
                .iter()
                .find(|runner| !self.runners.contains_key(runner))
        {
            return Some(format!("{runner} passed no test: it ended without a summary; {remedy}"));
        }
        let passed =
            |runner| self.runners.get(&runner).is_some_and(|results| results.counts.passed > 0);
        for (&runner, results) in &self.runners {
            let may_be_partial = runner.has_partial_summaries && !results.is_recorded;
            // nextest cannot run doc-tests, so `cargo test --doc` often follows it with none to run.
            let exempt = may_be_partial && self.command.is_filtered
                || runner == Runner::CargoTest && passed(Runner::Nextest);
            if !passed(runner) && !exempt && results.has_summary {
                return Some(format!("{runner} passed no test ({}); {remedy}", results.counts));
            }
        }
        match self.counts {
            Some(counts) if self.from_report && counts.passed == 0 => Some(format!("no test passed ({counts}); {remedy}")),
            None if self.rules.is_some() => Some("no test passed: it printed no summary of a known runner; name a report with tests.report".into()),
            _ => None,
        }
    }

    fn find_rule_violation(&self, rules: &TestRules) -> Option<String> {
        let patterns = TestNamePatterns::new(&rules.must_pass);
        let mut worst = vec![None; rules.must_pass.len()];
        for (status, name) in &self.tests {
            for index in patterns.list_matches(name) {
                worst[index] = worst[index].max(Some(*status));
            }
        }
        // Some printed names, such as that of a Node.js suite, are not in a reporter's results.
        let is_unmatched: Vec<_> = worst.iter().map(Option::is_none).collect();
        let recorded =
            self.runners.values().filter(|results| results.is_recorded && !self.from_report);
        let is_complete = self.from_report || recorded.clone().next().is_some();
        for test in recorded.flat_map(|results| &results.printed_tests) {
            for index in patterns.list_matches(&test.name) {
                if is_unmatched[index] {
                    worst[index] = worst[index].max(Some(test.status));
                }
            }
        }
        let unmet = rules.must_pass.iter().zip(worst).filter_map(|(name, status)| {
            let reason = match status {
                Some(Status::Passed) => return None,
                Some(Status::AmbiguousPass) => {
                    "the report does not distinguish it from a todo or an expected failure"
                }
                Some(Status::Skipped) => "skipped or expected to fail",
                Some(Status::Failed) => "failed",
                None if is_complete => "absent",
                None => "not named in the output; tests.report names every test",
            };
            Some(format!("{name} ({reason})"))
        });
        let unmet: Vec<_> = unmet.collect();
        let counts = self.counts.unwrap_or_default();
        if !unmet.is_empty() {
            Some(format!("must_pass tests did not pass: {}", format_list(&unmet)))
        } else if let Some(minimum) = rules.min_passed.filter(|minimum| counts.passed < *minimum) {
            Some(format!(
                "{} passed, but min_passed is {minimum}",
                pluralize(counts.passed as usize, "test")
            ))
        } else {
            let maximum = rules.max_skipped.filter(|maximum| counts.skipped > *maximum)?;
            Some(format!(
                "{} skipped, but max_skipped is {maximum}",
                pluralize(counts.skipped as usize, "test")
            ))
        }
    }
}

/// Whether the empty summaries in `output` come from another runner's test that imports `runner`, as
/// when a Vitest file imports `node:test`.
fn is_only_imported(
    runner: Runner,
    output: &RunnerOutput,
    recorded: &RecordedRuns,
    command: &TestCommand,
) -> bool {
    // A reporter that shares the variable was in effect, so a real run would have been recorded.
    let shares_variable = |other: &Runner| {
        let variable = other.reporter.map(|reporter| reporter.variable);
        runner.reporter.is_none_or(|reporter| Some(reporter.variable) == variable)
    };
    runner.prints_summary_when_imported
        && output.summaries.iter().all(|summary| *summary == TestCounts::default())
        && !command.runners.contains(&runner)
        && !recorded.contains_key(&runner)
        && recorded.keys().any(shares_variable)
}
