//! The results of tests, for any runner.

use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TestCase {
    pub status: Status,
    pub name: String,
}

/// The status of one test, ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Passed,
    /// The report format does not distinguish this pass from a todo or an expected failure.
    AmbiguousPass,
    Skipped,
    Failed,
}

/// The number of tests with each result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TestCounts {
    /// The number of tests that passed.
    pub passed: u64,
    /// The number of tests that failed.
    pub failed: u64,
    /// The number of tests that were skipped or expected to fail.
    pub skipped: u64,
}

impl AddAssign for TestCounts {
    fn add_assign(&mut self, other: Self) {
        self.passed += other.passed;
        self.failed += other.failed;
        self.skipped += other.skipped;
    }
}

impl fmt::Display for TestCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} passed", self.passed)?;
        for (count, label) in [(self.failed, "failed"), (self.skipped, "skipped")] {
            if count > 0 {
                write!(f, ", {count} {label}")?;
            }
        }
        Ok(())
    }
}

impl TestCounts {
    #[doc(hidden)]
    pub fn add(&mut self, status: Status, number: u64) {
        match status {
            Status::Passed | Status::AmbiguousPass => self.passed += number,
            Status::Skipped => self.skipped += number,
            Status::Failed => self.failed += number,
        }
    }
}
