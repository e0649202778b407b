//! The description of one test runner.

use crate::line::Line;
use crate::reporter::{RecordedRun, Reporter};
use crate::results::{TestCase, TestCounts};

/// One test runner. Start from [`Definition::DEFAULT`]. Each `&[String]` is the words of a command,
/// without launchers such as `npx`.
pub struct Definition {
    /// The name in messages.
    pub name: &'static str,
    /// Whether a command starts this runner directly.
    pub is_invocation: fn(&[String]) -> bool,
    /// Whether an invocation has an option that runs no test, or accepts that none runs.
    pub may_run_nothing: fn(&[String]) -> bool,
    /// Whether an invocation prints a summary under every configuration.
    pub always_prints_summary: fn(&[String]) -> bool,
    /// Parses a line without ANSI codes or trailing spaces. It receives the output of every program
    /// in the check, so it must match whole lines.
    pub parse_line: fn(&str) -> Option<Line>,
    /// The total of a run, from its earlier lines and its [`Line::Summary`]. `None` if that line
    /// was not a summary after all.
    pub compute_total: fn(Progress, TestCounts) -> Option<TestCounts>,
    /// Whether a run can end with [`Line::FinalCounts`] and no summary.
    pub may_omit_summary: bool,
    /// Whether one invocation prints a summary for each package or target.
    pub has_partial_summaries: bool,
    /// Whether it is a library that prints a summary at exit, even in another runner's process.
    pub prints_summary_when_imported: bool,
    /// Given each [`Line::Scope`], adds the file to the printed names of each run.
    pub qualify_names: fn(&[String], &mut [Vec<TestCase>]),
    /// A glob for the JUnit reports that an invocation writes with no configuration.
    pub default_reports: Option<&'static str>,
    pub reporter: Option<&'static Reporter>,
    /// Pairs of a reporter's file and the user's file that it replaces, relative to the home
    /// directory. The second is appended to the first.
    pub inherited_files: &'static [(&'static str, &'static str)],
    /// The reporter writes each run to a new file `results/PREFIX.*` in its directory.
    pub results_prefix: &'static str,
    /// Parses the text of one such file.
    pub parse_results: fn(&str) -> RecordedRun,
}

/// What a runner has printed since its last summary.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    /// The sum of [`Line::PartialCounts`] and [`Line::FinalCounts`].
    pub counts: TestCounts,
    /// Whether there was a [`Line::FinalCounts`].
    pub is_final: bool,
    /// The number of [`Line::Test`].
    pub named: TestCounts,
}

impl Definition {
    pub const DEFAULT: Self = Self {
        name: "",
        is_invocation: |_| false,
        may_run_nothing: |_| false,
        always_prints_summary: |_| false,
        parse_line: |_| None,
        compute_total: |_, summary| Some(summary),
        may_omit_summary: false,
        has_partial_summaries: false,
        prints_summary_when_imported: false,
        qualify_names: |_, _| {},
        default_reports: None,
        reporter: None,
        inherited_files: &[],
        results_prefix: "",
        parse_results: RecordedRun::parse,
    };
}
