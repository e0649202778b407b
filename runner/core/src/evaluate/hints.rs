//! Obtains a read set for each failed check, from which the host derives `denied`.
//!
//! Observation slows a short check measurably, so such a check runs unobserved, and is repeated
//! under observation only if it fails.

use std::time::Duration;

use donegate_host::{Denial, Outcome, ReadSet, Sandbox, Stdin, Termination};

use super::execute::{CheckSpec, execute};
use super::request::Request;
use crate::gate::Route;
use crate::secrets::Secrets;

/// The limit for a repetition, which then yields the operations up to that point.
const MAX_REPETITION_TIME: Duration = Duration::from_secs(5);
/// Dependencies that took longer are not repeated.
const MAX_DEPENDENCY_TIME: Duration = Duration::from_millis(250);

/// Whether the first run of `spec` must be observed, because a repetition would be unsafe or slow.
/// `dependency_time` is an upper bound on the duration of its dependencies.
pub(super) fn needs_observation(
    spec: &CheckSpec,
    request: &Request,
    dependency_time: Duration,
) -> bool {
    let cannot_repeat = request.capabilities.has_side_effects()
        || spec.has_services
        || dependency_time > MAX_DEPENDENCY_TIME;
    let is_suite = spec.check.tests.is_some() || spec.prepared.command.may_run_tests;
    // A proof needs its read set for the `ignored_source` warning.
    let is_preferred =
        spec.check.reuse != Some(false) && (request.is_proof || is_suite && !request.fresh);
    // A canary is expected to fail.
    request.canary.is_none() && (is_preferred || cannot_repeat && !is_read_only(spec))
}

/// `spec` gave `outcome` in `sandbox`, after the checks in `dependencies`.
pub(super) fn find_denial<'a>(
    spec: CheckSpec<'a>,
    outcome: &Outcome,
    dependencies: impl Iterator<Item = CheckSpec<'a>>,
    sandbox: &mut Sandbox,
) -> Option<Denial> {
    let command = spec.check.run.iter().chain(&spec.check.args);
    let command = command.map(String::as_str).collect::<Vec<_>>().join(" ");
    match &outcome.read_set {
        Some(read_set) => sandbox.find_denial(&command, outcome, read_set),
        None if is_read_only(&spec) && outcome.is_workspace_only => {
            sandbox.find_denial(&command, outcome, &ReadSet::default())
        }
        None => {
            let read_set = repeat_observed(spec, outcome, dependencies, sandbox)?;
            sandbox.find_denial(&command, outcome, &read_set)
        }
    }
}

/// Runs the check again, where no other check sees its writes.
fn repeat_observed<'a>(
    spec: CheckSpec<'a>,
    outcome: &Outcome,
    dependencies: impl Iterator<Item = CheckSpec<'a>>,
    sandbox: &mut Sandbox,
) -> Option<ReadSet> {
    if !matches!(outcome.termination, Termination::Exited(_) | Termination::Signaled(_)) {
        return None;
    }
    let stdin = if let Stdin::Forward = spec.stdin { Stdin::Bytes(&[]) } else { spec.stdin };
    let spec = CheckSpec { observe: true, stdin, ..spec };
    let repetition = if is_read_only(&spec) {
        run_silently(spec, sandbox)
    } else {
        let remaining_time = spec.timeout.0.saturating_sub(outcome.duration);
        let mut sibling = sandbox.create_sibling(remaining_time.min(MAX_REPETITION_TIME)).ok()?;
        for dependency in dependencies {
            run_silently(dependency, &mut sibling);
        }
        run_silently(spec, &mut sibling)
    };
    repetition.read_set
}

fn is_read_only(spec: &CheckSpec) -> bool {
    matches!(spec.route, Route::Compiled(_))
}

fn run_silently(mut spec: CheckSpec, sandbox: &mut Sandbox) -> Outcome {
    loop {
        let outcome = execute(&spec, sandbox, &Secrets::default(), &mut |_| {});
        if !spec.select_fallback(&outcome) {
            return outcome.job;
        }
    }
}
