//! Maps violations to the verdict. No other code decides completion.

use serde::{Deserialize, Serialize};

use super::violation::{Violation, ViolationCode};
use crate::support::error::Exit;

/// The result of an evaluation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Every condition is met.
    Complete,
    /// The work violates a condition.
    Incomplete,
    /// The criteria or the machine prevented the evaluation.
    Error,
}

impl From<Verdict> for Exit {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Complete => Self::Complete,
            Verdict::Incomplete => Self::Incomplete,
            Verdict::Error => Self::Fault,
        }
    }
}

crate::impl_display_via_serialize!(Verdict);

/// In ascending order of precedence. A failure outranks an error, so that failing work cannot
/// avoid a reward of zero by also causing an error.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Severity {
    Skipped,
    Error,
    Failure,
}

fn get_severity(code: ViolationCode) -> Severity {
    use ViolationCode::{CheckError, CheckSkipped, CriteriaError, MachineError};
    match code {
        CheckSkipped => Severity::Skipped,
        CheckError | CriteriaError | MachineError => Severity::Error,
        _ => Severity::Failure,
    }
}

impl Verdict {
    /// The verdict of an evaluation that found exactly `violations`.
    pub fn from_violations(violations: &[Violation]) -> Self {
        match violations.iter().map(|violation| get_severity(violation.code)).max() {
            None => Self::Complete,
            Some(Severity::Error) => Self::Error,
            Some(Severity::Failure | Severity::Skipped) => Self::Incomplete,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ViolationCode::*;
    use super::*;

    #[test]
    fn verdict_follows_the_most_severe_violation() {
        let cases: [(&[ViolationCode], Verdict); 9] = [
            (&[], Verdict::Complete),
            (&[CheckSkipped], Verdict::Incomplete),
            (&[WorkspaceError], Verdict::Incomplete),
            (&[Unknown], Verdict::Incomplete),
            (&[CriteriaError], Verdict::Error),
            (&[MachineError, CheckSkipped], Verdict::Error),
            (&[CheckSkipped, CheckError], Verdict::Error),
            (&[CheckError, CheckFailed], Verdict::Incomplete),
            (&[ProtectedChanged, MachineError], Verdict::Incomplete),
        ];
        for (codes, expected) in cases {
            let violations: Vec<_> =
                codes.iter().map(|&code| Violation::new(code, "", "")).collect();
            assert_eq!(Verdict::from_violations(&violations), expected, "{codes:?}");
        }
    }
}
