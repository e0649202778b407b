//! Unmet completion conditions.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::support::error::{Cause, Error};

/// An unmet completion condition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Violation {
    /// The kind of condition, which decides the verdict.
    pub code: ViolationCode,
    /// What violates it, such as `check tests`. Empty if the evaluation could not start.
    pub subject: String,
    /// The reason, and the remedy if there is one.
    pub message: String,
}

/// The kinds of [`Violation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ViolationCode {
    /// A required check failed, timed out or crashed.
    CheckFailed,
    /// A required check could not be evaluated.
    CheckError,
    /// A required check never started.
    CheckSkipped,
    /// A service did not become ready, or did not run until the checks had finished.
    ServiceFailed,
    /// A path in `outputs` is not in the workspace.
    OutputMissing,
    /// The worker did not exit 0.
    WorkerFailed,
    /// The worker wrote no result.
    ResultMissing,
    /// A protected file was added, modified or removed.
    ProtectedChanged,
    /// Tests of the base vanished or became skipped, and do not pass on the new code.
    TestsRemoved,
    /// An optional check modified guarded files that later checks read.
    ScratchChanged,
    /// A test that must fail does so on the base, but not in the workspace.
    CanarySurvived,
    /// With `tests.new_must_fail`, no new or edited test fails on the base's code.
    NewTestsPassed,
    /// The tree changed during the evaluation.
    TreeChanged,
    /// The goal's criteria, submission or status changed during the evaluation.
    GoalChanged,
    /// The submitted output misses a requirement.
    SubmissionFailed,
    /// The workspace's content prevented a measurement.
    WorkspaceError,
    /// The criteria prevented a measurement.
    CriteriaError,
    /// donegate or the machine prevented a measurement.
    MachineError,
    /// The report was stored without codes.
    Unknown,
}

impl From<Cause> for ViolationCode {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::Workspace => Self::WorkspaceError,
            Cause::Criteria => Self::CriteriaError,
            Cause::Machine => Self::MachineError,
        }
    }
}

impl Violation {
    /// A violation that is displayed as `subject: message`.
    pub fn new(code: ViolationCode, subject: impl ToString, message: impl ToString) -> Self {
        Self { code, subject: subject.to_string(), message: message.to_string() }
    }

    /// The violation of failing to measure `subject`.
    pub fn from_error(subject: impl ToString, error: &Error) -> Self {
        Self::new(error.get_cause().into(), subject, error)
    }

    /// Whether it repeats the status of an entry in the report's `checks`.
    pub fn is_check_status(&self) -> bool {
        use ViolationCode::{CheckError, CheckFailed, CheckSkipped};
        matches!(self.code, CheckFailed | CheckError | CheckSkipped)
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.subject.is_empty() {
            write!(f, "{}: ", self.subject)?;
        }
        f.write_str(&self.message)
    }
}
