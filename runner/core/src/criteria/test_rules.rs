//! The `tests` table of a check.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::support::serde_helpers::is_default;

/// Requirements on the tests that a check runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table such as { report = \"report.xml\", min_passed = 10 }"
)]
pub struct TestRules {
    /// The JUnit XML or CTRF file that the check writes, relative to its working directory. `*`
    /// matches several files.
    #[serde(skip_serializing_if = "is_default")]
    pub report: Option<String>,
    /// The minimum number of tests that must pass. Defaults to 1.
    #[serde(skip_serializing_if = "is_default")]
    pub min_passed: Option<u64>,
    /// The maximum number of skipped tests and expected failures. Defaults to no limit.
    #[serde(skip_serializing_if = "is_default")]
    pub max_skipped: Option<u64>,
    /// Tests that must run and pass.
    #[serde(skip_serializing_if = "is_default")]
    pub must_pass: Vec<String>,
    /// Tests that are allowed to fail. Requires `report`.
    #[serde(skip_serializing_if = "is_default")]
    pub known_failures: Vec<String>,
    /// Tests of the base that may be removed or skipped; `"*"` for all.
    #[serde(skip_serializing_if = "is_default")]
    pub may_vanish: Vec<String>,
    /// `false` turns off the canary test, which proves that the suite can still fail.
    #[serde(skip_serializing_if = "is_default")]
    pub canary: Option<bool>,
    /// Whether a test that the change adds or edits must fail on the base's code.
    #[serde(skip_serializing_if = "is_default")]
    pub new_must_fail: bool,
}
