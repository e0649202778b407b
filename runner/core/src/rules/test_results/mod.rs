//! Determines which tests a check ran, and whether they meet its requirements.
//!
//! The source is a report that the check wrote, or else a runner's reporter, or else its output. The
//! last two can fail a check, but never make a failed check pass.

mod default_reports;
mod files;
mod names;
mod output_parser;
mod reporters;
mod results;
mod summary;
#[cfg(test)]
mod tests;
mod warnings;

pub use self::default_reports::DefaultReports;
pub use self::files::ReportFiles;
pub(crate) use self::names::{TestNamePatterns, normalize_test_name};
pub use self::output_parser::TestOutputParser;
pub use self::reporters::{InstalledReporters, RecordedRuns};
pub use self::summary::TestRunSummary;
pub use self::warnings::{find_uncounted_warning, find_withheld_variable_warning};
