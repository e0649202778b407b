//! The requirements on a submitted output, with their results.

use serde::{Deserialize, Serialize};

use super::Status;
use crate::support::serde_helpers::is_default;

/// A requirement on the submitted output, with its measured and self-reported results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutputRequirement {
    /// The id in the criteria.
    pub id: String,
    /// The section of the criteria that defines it.
    pub kind: RequirementKind,
    /// The requirement, for display.
    pub description: String,
    /// Whether a failure prevents completion.
    pub required: bool,
    /// Whether donegate can measure it. If false, only `self_reported` is available.
    pub measurable: bool,
    /// The result that donegate measured.
    pub measured: Option<RequirementResult>,
    /// The result in the output's `verification.results`.
    pub self_reported: Option<RequirementResult>,
    /// A machine-readable failure code, such as `verification_missing`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub code: Option<String>,
    /// The reason that it did not pass.
    #[serde(default, skip_serializing_if = "is_default")]
    pub detail: Option<String>,
}

/// The kinds of [`OutputRequirement`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RequirementKind {
    /// A gate in the success criteria.
    Gate,
    /// An assertion on a value in the output.
    Assertion,
    /// A rubric.
    Rubric,
    /// A required side effect.
    SideEffect,
}

/// The result of a [`OutputRequirement`]. Of several results for one id, the greatest applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RequirementResult {
    /// It was not evaluated.
    Skip,
    /// It is met.
    Pass,
    /// It is not met.
    Fail,
}

impl From<Status> for RequirementResult {
    fn from(status: Status) -> Self {
        match status {
            Status::Pass => Self::Pass,
            Status::Fail | Status::Timeout | Status::Crash => Self::Fail,
            Status::Error | Status::Skipped => Self::Skip,
        }
    }
}

crate::impl_display_via_serialize!(RequirementResult);
