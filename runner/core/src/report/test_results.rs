//! The tests that a check ran.

use std::collections::BTreeMap;

pub use donegate_runners::TestCounts;
use serde::{Deserialize, Serialize};

use crate::support::serde_helpers::is_default;

/// The initial test results, by check id.
pub type Baseline = BTreeMap<String, TestResults>;

/// The tests that a check ran.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestResults {
    /// The number of tests with each result.
    #[serde(flatten)]
    pub counts: TestCounts,
    /// The report file pattern. If `None`, `counts` comes from the runner's output.
    #[serde(default, skip_serializing_if = "is_default")]
    pub report: Option<String>,
    /// The names of the tests that passed, if all are known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub passing: Vec<String>,
    /// The known names of the tests that failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failing: Vec<String>,
    /// The result of the canary test, if this evaluation called for one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub canary: Option<CanaryStatus>,
    /// The known names of the tests that were skipped or expected to fail.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skipping: Vec<String>,
    /// How the tests differ from the base's.
    #[serde(flatten)]
    pub comparison: Comparison,
}

impl TestResults {
    /// Whether every test that passed has a name.
    pub(crate) fn has_names(&self) -> bool {
        self.passing.len() as u64 >= self.counts.passed
    }

    /// The names of the tests that passed or failed.
    pub(crate) fn list_executed(&self) -> impl Iterator<Item = &String> {
        self.passing.iter().chain(&self.failing)
    }
}

/// Tests or diagnostics, sorted by their results on the base. Empty if the base was not compared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Comparison {
    /// Those that fail, and did not on the base.
    #[serde(default, skip_serializing_if = "is_default")]
    pub regressed: Vec<String>,
    /// Those that fail, and also did on the base.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preexisting: Vec<String>,
    /// Those that failed on the base, and no longer do.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fixed: Vec<String>,
    /// The tests that are now absent or skipped, and whose base version does not pass on the new
    /// code.
    #[serde(default, skip_serializing_if = "is_default")]
    pub removed: Vec<String>,
}

/// The result of adding a test that must fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CanaryStatus {
    /// It failed, so the suite can fail.
    Failed,
    /// It fails on the base, but not in the workspace.
    Survived,
    /// It was not selected or reached, or it does not fail on the base either.
    Inconclusive,
    /// It did not run, because no test file of a supported runner was found.
    Unsupported,
    /// It did not run, because there is no base to compare with.
    NoBase,
}
