//! The parameters of an evaluation.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use donegate_host::{Cancel, Capabilities, SandboxSpec, Tier};
use donegate_tree::Tree;

use super::worker_result::{WorkerExit, WorkerResult};
use crate::criteria::Check;
use crate::report::{Baseline, CheckReport};
use crate::rules::base::{Base, ChangeSet};
use crate::rules::protect::{PatchedWorkspace, ProtectionSnapshot};
use crate::rules::submission::Submission;
use crate::signing::TrustedKeys;
use crate::support::error::Result;
use crate::support::time_limit::TimeLimit;

pub const DEFAULT_TIMEOUT: TimeLimit = TimeLimit(Duration::from_secs(600));

/// The workspace, capabilities and limits of an evaluation. Start from [`Request::new`], and set
/// fields with struct update syntax: `Request { cancel, ..Request::new(root) }`.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The canonical root of the workspace.
    pub workspace: PathBuf,
    /// The files, ports, variables and resources that checks may use.
    pub capabilities: Capabilities,
    /// The trusted keys. If there are any, one of them must have signed each bundle.
    pub trust: TrustedKeys,
    /// The time limit for each check. It replaces the default, and bounds a check's own `timeout`.
    pub timeout: Option<TimeLimit>,
    /// The time limit for all checks together.
    pub deadline: Option<TimeLimit>,
    /// The maximum number of checks that run at once. Defaults to the number of cores.
    pub jobs: Option<NonZeroUsize>,
    /// Whether to start no further check once a required check has failed.
    pub fail_fast: bool,
    /// Whether to neither read nor update the criteria's `cache` directories.
    pub fresh: bool,
    /// Interrupts the evaluation from another thread.
    pub cancel: Cancel,
    /// The exit of the worker's last process, if one ran. Anything but exit code 0 is a violation.
    pub worker: Option<WorkerExit>,
    /// The worker's result, for criteria that set `require_result`.
    pub result: Option<WorkerResult>,
    /// Whether `result` is required even if the criteria do not require it.
    pub require_result: bool,
    /// The names and paths of required outputs, in addition to the criteria's.
    pub outputs: Vec<(String, PathBuf)>,
    /// The names and absolute paths of required files that must contain more than whitespace.
    pub exports: Vec<(String, PathBuf)>,
    /// The submitted output, for criteria that require one.
    pub submission: Option<Submission>,
    /// The tree where the work started. A goal replaces it with its own.
    pub base: Base,
    /// The files and directories, relative to the workspace, whose changes from `base` are neither
    /// refused nor restored. A goal accepts a protected change only by an amendment.
    pub allowed_changes: Vec<PathBuf>,
    /// Stored test results, which replace those of a run on the base.
    pub baseline: Baseline,

    // Internal. Struct update syntax does not compile if a field is private, so these are hidden.
    /// Whether the workspace is an RL rollout. If true, errors caused by workspace content are
    /// reported as failures.
    #[doc(hidden)]
    pub is_rollout: bool,
    /// Set if the rollout is a patch. `workspace` and `base` are then both its base directory.
    #[doc(hidden)]
    pub patched: Option<PatchedWorkspace>,
    /// The only tier to try for a jail, if `capabilities` selects none.
    #[doc(hidden)]
    pub jail_tier: Option<Tier>,
    /// When a batch read the job. See [`SandboxSpec::submission_time`].
    #[doc(hidden)]
    pub submission_time: Option<Instant>,
    /// Whether a `complete` verdict becomes a goal's proof. If true, a pass that used the `cache`
    /// directories is confirmed without them.
    #[doc(hidden)]
    pub is_proof: bool,
    /// When the goal was created. An ignored source file that changed since then is new.
    #[doc(hidden)]
    pub work_start_time: Option<std::time::SystemTime>,
    /// A goal's snapshot of its protected files, which replaces `base`.
    #[doc(hidden)]
    pub protection: Option<Arc<ProtectionSnapshot>>,
    /// `Some` for a session gate's turn, with the stored results of the tree that it started from.
    #[doc(hidden)]
    pub turn_start_checks: Option<Vec<CheckReport>>,
    /// A current scan of the workspace that includes every path in `protection`.
    #[doc(hidden)]
    pub tree: Option<Arc<Tree>>,
    /// The files that replace the workspace's. It is set only within a run on the base.
    #[doc(hidden)]
    pub base_overlay: Option<Vec<donegate_host::Inject>>,
    /// The tests to add in the scratch layer. It is set only within a canary's run.
    #[doc(hidden)]
    pub canary: Option<Arc<crate::rules::canary::Canary>>,
}

impl Request {
    /// A request with the default capability set and limits. `workspace` must be canonical.
    pub fn new(workspace: PathBuf) -> Self {
        Self { workspace, ..Self::default() }
    }

    /// Returns the effective timeout of `check`.
    pub fn get_check_timeout(&self, check: &Check) -> TimeLimit {
        check.timeout.into_iter().chain(self.timeout).min().unwrap_or(DEFAULT_TIMEOUT)
    }

    /// Whether the runners of `check` must continue after a failure, because it may be excused, or
    /// because the results are those that a later run is compared with.
    pub(super) fn needs_all_tests(&self, check: &Check) -> bool {
        let is_compared = self.turn_start_checks.is_some()
            || self.base_overlay.is_some()
            || matches!(self.base, Base::Recorded(_));
        let has_known_failures =
            check.tests.as_ref().is_some_and(|rules| !rules.known_failures.is_empty());
        check.expect_exit == 0 && (is_compared || has_known_failures)
    }

    /// Compares the workspace with the base. `state` is the state directory.
    pub(super) fn load_changes(&self, state: &Path) -> Result<ChangeSet> {
        if let Some(patched) = &self.patched {
            return ChangeSet::from_patch(&patched.patch, &self.capabilities);
        }
        ChangeSet::load(&self.base, &self.workspace, state, &self.capabilities, self.is_rollout)
    }

    /// Returns the sandbox parameters that do not depend on a gate.
    pub(super) fn create_sandbox_spec(&self, start_time: Instant) -> SandboxSpec {
        SandboxSpec {
            workspace: self.workspace.clone(),
            capabilities: self.capabilities.clone(),
            jail_tier: self.jail_tier,
            submission_time: self.submission_time,
            deadline: self.deadline.map(|limit| start_time + limit.0),
            cancel: self.cancel.clone(),
            ..SandboxSpec::default()
        }
    }
}
