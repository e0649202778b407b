//! The result of an evaluation, as plain serializable data.

mod bundle;
mod event;
mod promise;
mod score;
mod service;
mod test_results;
mod verdict;
mod violation;
mod warning;

use std::fmt;
use std::time::Duration;

use donegate_host::{Denial, Tier};
use serde::{Deserialize, Serialize};

pub use self::bundle::{ResolvedBundle, SkippedCheck};
pub use self::event::Event;
pub use self::promise::{OutputRequirement, RequirementKind, RequirementResult};
pub(crate) use self::score::compute_score;
pub use self::service::ServiceReport;
pub use self::test_results::{Baseline, CanaryStatus, Comparison, TestCounts, TestResults};
pub use self::verdict::Verdict;
pub use self::violation::{Violation, ViolationCode};
pub use self::warning::Warning;
use crate::criteria::Check;
use crate::support::error::Error;
use crate::support::serde_helpers::is_default;

/// The version of the report's JSON.
pub const VERSION: u32 = 1;

/// The note that a rendered report includes if a check has [`CheckReport::masked`] set.
pub const MASKED_NOTE: &str = "secret values are shown as [masked]; the checks saw the real values";

/// Converts `duration` to the value of a `duration_ms` field.
pub(crate) fn to_milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

/// The result of one evaluation, with its evidence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The version of the report's JSON format.
    pub version: u32,
    /// The verdict that `violations` imply.
    pub verdict: Verdict,
    /// The weighted share of the checks that passed, from 0 to 1. It is 0 with any violation other
    /// than a check's status, and `None` if the verdict is [`Verdict::Error`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub score: Option<f64>,
    /// Whether the verdict is based on measurement, and not only on what the worker reported.
    pub verified: bool,
    /// Whether `--only` selected the checks, so that the verdict is not that of the whole criteria.
    #[serde(default, skip_serializing_if = "is_default")]
    pub partial: bool,
    /// The sandbox tier: `namespaces`, `landlock`, `wasi` or `none`.
    pub sandbox: String,
    /// The restrictions that the sandbox could not enforce.
    pub unenforced: Vec<String>,
    /// One entry for each check, in the order of the criteria.
    pub checks: Vec<CheckReport>,
    /// One entry for each service that was started.
    #[serde(default, skip_serializing_if = "is_default")]
    pub services: Vec<ServiceReport>,
    /// The requirements on the submitted output, with their measured and self-reported results.
    #[serde(default, skip_serializing_if = "is_default")]
    pub promises: Vec<OutputRequirement>,
    /// Each of `violations` as a line of text.
    pub owed: Vec<String>,
    /// The unmet completion conditions, those of checks first.
    #[serde(default)]
    pub violations: Vec<Violation>,
    /// What a person should see, and what does not affect the verdict.
    #[serde(default, skip_serializing_if = "is_default")]
    pub warnings: Vec<Warning>,
    /// The test files that were modified or removed since the goal was created, for a reviewer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changed_tests: Vec<String>,
    /// The bundles that provided checks, each with its skipped checks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bundles: Vec<ResolvedBundle>,
    /// Whether the checks started with the `cache` directories of an earlier evaluation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub used_cache: bool,
    /// The provenance of the evaluation. Set if the verdict is bound to a tree.
    #[serde(default, skip_serializing_if = "is_default")]
    pub circumstances: Option<Provenance>,
    /// The wall-clock duration of the evaluation, in milliseconds.
    pub duration_ms: f64,
}

/// The provenance of an evaluation, which a receipt records.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    /// The end time, in RFC 3339.
    pub at: String,
    /// The commit of `HEAD`.
    pub commit: Option<String>,
    /// The base that protected files were compared with. `None` for a goal, which has a snapshot.
    pub base: Option<String>,
    /// The protected paths that were allowed to differ from `base`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allowed_changes: Vec<std::path::PathBuf>,
    /// The capability set of the checks.
    pub capabilities: donegate_host::Capabilities,
}

impl Report {
    /// Adds a violation that was found after the checks ran, and updates the verdict.
    pub fn add_violation(&mut self, violation: Violation) {
        self.owed.push(violation.to_string());
        self.violations.push(violation);
        self.update_verdict();
    }

    /// Changes the result of the check at `index` after it ran, and updates the verdict.
    pub(crate) fn set_check_status(&mut self, index: usize, status: Status, reason: String) {
        self.checks[index].status = status;
        self.checks[index].reason = Some(reason);
        self.violations.retain(|violation| !violation.is_check_status());
        self.violations.splice(..0, self.checks.iter().filter_map(CheckReport::find_violation));
        self.owed = self.violations.iter().map(Violation::to_string).collect();
        self.update_verdict();
    }

    /// Makes the result of the service at `index` an error, and updates the verdict.
    pub(crate) fn set_service_error(&mut self, index: usize, reason: String) {
        let service = &mut self.services[index];
        let previous = service.find_violation();
        (service.status, service.reason) = (Status::Error, Some(reason));
        self.violations.retain(|violation| Some(violation) != previous.as_ref());
        self.violations.extend(service.find_violation());
        self.owed = self.violations.iter().map(Violation::to_string).collect();
        self.update_verdict();
    }

    fn update_verdict(&mut self) {
        self.verdict = Verdict::from_violations(&self.violations);
        self.score = compute_score(&self.checks, &self.violations);
    }

    /// Whether a rollout with this report earns a reward or any score.
    pub(crate) fn has_credit(&self) -> bool {
        self.verdict == Verdict::Complete || self.score.is_some_and(|score| score > 0.0)
    }

    /// Rebuilds `violations` for a stored report that has only `owed`.
    pub fn migrate_violations(&mut self) {
        if self.violations.is_empty() {
            self.violations.extend(self.checks.iter().filter_map(CheckReport::find_violation));
            for line in self.owed.iter().skip(self.violations.len()) {
                let (subject, message) = line.split_once(": ").unwrap_or(("", line));
                self.violations.push(Violation::new(ViolationCode::Unknown, subject, message));
            }
        }
    }

    /// Returns whether a secret value was masked in any check.
    pub fn has_masked_values(&self) -> bool {
        self.checks.iter().any(|check| check.masked)
    }

    /// Returns the test results of each check, as the baseline of a later evaluation.
    pub fn to_baseline(&self) -> Baseline {
        self.checks
            .iter()
            .filter_map(|check| Some((check.id.clone(), check.tests.clone()?)))
            .collect()
    }

    /// Returns the report of an evaluation that could not start because of `error`.
    pub fn from_error(error: &Error) -> Self {
        let violations = vec![Violation::from_error("", error)];
        Self {
            version: VERSION,
            verdict: Verdict::from_violations(&violations),
            score: compute_score(&[], &violations),
            verified: false,
            partial: false,
            sandbox: Tier::Wasi.to_string(),
            unenforced: Vec::new(),
            checks: Vec::new(),
            services: Vec::new(),
            promises: Vec::new(),
            owed: vec![error.to_string()],
            violations,
            warnings: Vec::new(),
            changed_tests: Vec::new(),
            used_cache: false,
            bundles: Vec::new(),
            circumstances: None,
            duration_ms: 0.0,
        }
    }
}

/// The result of one check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckReport {
    /// The id of the check in the criteria.
    pub id: String,
    /// The route of its last run, or the selected route if it never started.
    pub engine: Engine,
    /// The result, after all expectations and rules.
    pub status: Status,
    /// The exit code, if it exited.
    pub exit_code: Option<u8>,
    /// The number of the signal that killed it, if any.
    pub signal: Option<i32>,
    /// Standard output as lossy UTF-8, masked and possibly truncated.
    pub stdout: String,
    /// Standard error as lossy UTF-8, masked and possibly truncated.
    pub stderr: String,
    /// The length of standard output before truncation.
    pub stdout_bytes: u64,
    /// The length of standard error before truncation.
    pub stderr_bytes: u64,
    /// Whether the middle of a stream was omitted.
    pub truncated: bool,
    /// Whether a secret value was replaced with `[masked]`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub masked: bool,
    /// The wall-clock duration, in milliseconds.
    pub duration_ms: f64,
    /// The user and system CPU time of its processes, in milliseconds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cpu_ms: Option<f64>,
    /// The peak resident size of its largest process, or the size of a guest's memories.
    #[serde(default, skip_serializing_if = "is_default")]
    pub peak_memory_bytes: Option<u64>,
    /// The reason for any status other than [`Status::Pass`].
    pub reason: Option<String>,
    /// Whether it must pass for the verdict to be complete.
    pub required: bool,
    /// Its share of the report's `score`, if the criteria set one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub weight: Option<f64>,
    /// The command or module, for display.
    pub command: String,
    /// The digests of the module and its output. `None` if it never started.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sha256: Option<Digests>,
    /// The reason for [`Engine::Wrapped`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub why: Option<String>,
    /// Whether it started on the compiled route, and then fell back to bash.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fell_back: bool,
    /// The access that the sandbox probably denied, and the flag that grants it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub denied: Option<Denial>,
    /// The diagnostics that a module reported.
    #[serde(default, skip_serializing_if = "is_default")]
    pub findings: Vec<Finding>,
    /// The test results, from a report file or from the output of a known runner.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tests: Option<TestResults>,
    /// How the diagnostics in its output differ from the base's, without their line numbers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub diagnostics: Comparison,
    /// Whether it failed only in ways that it also fails on the base.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preexisting: bool,
    /// Whether it did not run, and this is the result of an earlier run with the same inputs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cached: bool,
    /// Why it ran although it had passed before, such as the path that changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rerun_reason: Option<String>,
    /// Whether it passed after it had failed on the same files.
    #[serde(default, skip_serializing_if = "is_default")]
    pub flaky: bool,
}

/// A diagnostic that a module reported separately from its output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// The file that it refers to.
    pub path: Option<String>,
    /// The line number in `path`.
    pub line: Option<u64>,
    /// The description.
    pub message: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.path, self.line) {
            (Some(path), Some(line)) => write!(f, "{path}:{line}: {}", self.message),
            (Some(path), None) => write!(f, "{path}: {}", self.message),
            (None, _) => f.write_str(&self.message),
        }
    }
}

/// The SHA-256 digests of a run, in hexadecimal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Digests {
    /// The digest of the module that ran.
    pub module: String,
    /// The digest of all of standard output, after masking.
    pub stdout: String,
    /// The digest of all of standard error, after masking.
    pub stderr: String,
}

impl CheckReport {
    /// What the sandbox denied, if the failure is tied to it.
    pub fn get_certain_denial(&self) -> Option<&Denial> {
        self.denied.as_ref().filter(|denial| !denial.uncertain)
    }

    /// Creates the report of a check that has no output.
    pub fn new(check: &Check, engine: Engine, status: Status, reason: impl Into<String>) -> Self {
        Self {
            id: check.id.clone(),
            engine,
            status,
            exit_code: None,
            signal: None,
            stdout: String::new(),
            stderr: String::new(),
            stdout_bytes: 0,
            stderr_bytes: 0,
            truncated: false,
            masked: false,
            duration_ms: 0.0,
            reason: Some(reason.into()),
            cpu_ms: None,
            peak_memory_bytes: None,
            required: check.is_required(),
            weight: check.weight,
            command: check.command(),
            sha256: None,
            why: None,
            fell_back: false,
            denied: None,
            findings: Vec::new(),
            tests: None,
            diagnostics: Comparison::default(),
            preexisting: false,
            cached: false,
            rerun_reason: None,
            flaky: false,
        }
    }

    /// Returns the violation for this result, unless the check passed or is optional.
    pub fn find_violation(&self) -> Option<Violation> {
        let code = match self.status {
            _ if !self.required => return None,
            Status::Pass => return None,
            Status::Fail | Status::Timeout | Status::Crash => ViolationCode::CheckFailed,
            Status::Error => ViolationCode::CheckError,
            Status::Skipped => ViolationCode::CheckSkipped,
        };
        let message = self.reason.clone().unwrap_or_else(|| self.status.to_string());
        Some(Violation::new(code, format_args!("check {}", self.id), message))
    }

    /// Turns a pass into a failure. A check that has not passed keeps its first reason.
    pub fn fail(&mut self, reason: impl Into<String>) {
        if self.status == Status::Pass {
            self.status = Status::Fail;
            self.reason = Some(reason.into());
        }
    }
}

/// The route by which a check becomes a WASI module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    /// A plan for the shell guest, which starts no process.
    Compiled,
    /// Real bash, in the jail.
    Wrapped,
    /// The user's own module.
    Module,
}

/// The result of one check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It exited and met every expectation.
    Pass,
    /// It violated an expectation, or workspace content prevented it from starting.
    Fail,
    /// Its timeout or the evaluation's deadline expired.
    Timeout,
    /// A trap, a signal or a resource limit terminated it.
    Crash,
    /// An error of donegate, the machine or the criteria. Workspace content never causes it.
    Error,
    /// It never started.
    Skipped,
}

crate::impl_display_via_serialize!(Engine, Status);
