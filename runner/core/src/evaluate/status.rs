//! The pure rules that give a check its status.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Instant;

use donegate_host::{Note, Outcome, Termination};

use super::execute::{CheckOutcome, CheckSpec};
use super::request::Request;
use crate::gate::Route;
use crate::report::{CheckReport, Engine, Finding, Status, Warning, to_milliseconds};
use crate::support::text::format_one_line;
use crate::support::time_limit::TimeLimit;

/// The exit codes with which a shell reports a signal: 128 plus the signal number.
const SIGNAL_EXIT_CODES: RangeInclusive<u8> = 129..=159;

/// The state of the evaluation that a status depends on.
#[derive(Clone, Copy, Default)]
pub(super) struct EvaluationState<'a> {
    pub is_cancelled: bool,
    pub is_rollout: bool,
    /// The evaluation's deadline, if it has expired.
    pub expired_deadline: Option<TimeLimit>,
    /// The id of the first required check that failed, if `fail_fast` is set.
    pub fail_fast_id: Option<&'a str>,
}

impl EvaluationState<'_> {
    /// Reads the current state of the evaluation of `request` that began at `start_time`.
    pub fn capture(request: &Request, start_time: Instant) -> Self {
        Self {
            is_cancelled: request.cancel.is_cancelled(),
            is_rollout: request.is_rollout,
            expired_deadline: request.deadline.filter(|limit| start_time.elapsed() >= limit.0),
            fail_fast_id: None,
        }
    }
}

/// Returns the report of `spec` if it must not start.
pub(super) fn find_skip_report(spec: &CheckSpec, state: EvaluationState) -> Option<CheckReport> {
    let (status, reason) = if state.is_cancelled {
        (Status::Skipped, "skipped, as the evaluation was interrupted".to_owned())
    } else if state.expired_deadline.is_some() {
        (Status::Skipped, "skipped, as the deadline had passed".to_owned())
    } else if let Some(id) = state.fail_fast_id {
        (Status::Skipped, format!("skipped, as {id} had failed"))
    } else if let (Route::Wrapped(reason), false) = (&spec.route, spec.allows_wrapping) {
        (Status::Error, format!("cannot be compiled: {reason}"))
    } else {
        return None;
    };
    Some(CheckReport::new(spec.check, spec.route.get_engine(), status, reason))
}

/// Returns the report of `outcome`, with the status of its termination alone and without output.
pub(super) fn create_report(
    spec: &CheckSpec,
    outcome: &CheckOutcome,
    state: EvaluationState,
) -> CheckReport {
    let job = &outcome.job;
    let (status, reason) = match classify_termination(spec, &job.termination, state) {
        (Status::Timeout, reason) if state.is_rollout && job.is_compile_interrupted => {
            (Status::Error, format!("{reason}, since its module was still compiling"))
        }
        classified => classified,
    };
    CheckReport {
        cpu_ms: job.usage.map(|usage| to_milliseconds(usage.cpu_time)),
        peak_memory_bytes: job.usage.map(|usage| usage.peak_memory_bytes),
        exit_code: if let Termination::Exited(code) = job.termination { Some(code) } else { None },
        signal: find_signal(&job.termination, spec.route.get_engine()),
        duration_ms: to_milliseconds(job.duration + spec.compiled_duration.unwrap_or_default()),
        reason: (status != Status::Pass).then_some(reason),
        sha256: Some(outcome.digests.clone()),
        why: if let Route::Wrapped(reason) = &spec.route { Some(reason.clone()) } else { None },
        fell_back: spec.compiled_duration.is_some(),
        findings: job.notes.iter().filter_map(convert_finding).collect(),
        ..CheckReport::new(spec.check, spec.route.get_engine(), status, "")
    }
}

/// Returns the first failure or error of a command that bash's last status hides.
pub(super) fn find_hidden_failure(spec: &CheckSpec, outcome: &Outcome) -> Option<String> {
    outcome.notes.iter().find_map(|note| match note {
        Note::Status(line) => Some(format_one_line(&spec.prepared.watch.describe_note(line)?, 300)),
        Note::Finding { .. } | Note::Restriction(_) => None,
    })
}

/// Warns of each kind of operation that only the tier refused, since a test may have skipped itself.
pub(super) fn list_tier_warnings(spec: &CheckSpec, outcome: &Outcome) -> Vec<Warning> {
    let messages: BTreeSet<&String> = outcome
        .notes
        .iter()
        .filter_map(|note| if let Note::Restriction(message) = note { Some(message) } else { None })
        .collect();
    let subject = format!("check {}", spec.check.id);
    messages
        .into_iter()
        .map(|message| Warning::new("sandbox_tier", &subject, format_one_line(message, 300)))
        .collect()
}

pub(super) fn classify_termination(
    spec: &CheckSpec,
    termination: &Termination,
    state: EvaluationState,
) -> (Status, String) {
    let expected = spec.check.expect_exit;
    match termination {
        Termination::Exited(code) => match find_signal(termination, spec.route.get_engine()) {
            Some(signal) => {
                (Status::Crash, format!("exit status {code}: killed by {}", format_signal(signal)))
            }
            None if *code == expected => (Status::Pass, String::new()),
            None => (Status::Fail, format!("exit status {code}, expected {expected}")),
        },
        Termination::Signaled(signal) => {
            (Status::Crash, format!("killed by {}", format_signal(*signal)))
        }
        Termination::Crashed(reason) | Termination::Limit(reason) => {
            (Status::Crash, reason.clone())
        }
        Termination::TimedOut => match state.expired_deadline {
            Some(deadline) => (Status::Timeout, format!("no result by the deadline of {deadline}")),
            None => (Status::Timeout, format!("no result after {}", spec.timeout)),
        },
        Termination::SpawnFailed(reason) => (Status::Fail, reason.clone()),
        // Workspace content, such as a FIFO, can force a fallback. Without a jail that would give
        // `Verdict::Error`, and the rollout would avoid a reward of zero.
        Termination::InternalError(reason)
            if state.is_rollout && spec.compiled_duration.is_some() =>
        {
            (Status::Fail, reason.clone())
        }
        Termination::InternalError(reason) => (Status::Error, reason.clone()),
        Termination::Cancelled => (Status::Error, "interrupted".to_owned()),
        Termination::Unsupported(reason) => {
            (Status::Error, format!("cannot answer exactly: {reason}"))
        }
    }
}

fn find_signal(termination: &Termination, engine: Engine) -> Option<i32> {
    match *termination {
        Termination::Exited(code)
            if engine != Engine::Module && SIGNAL_EXIT_CODES.contains(&code) =>
        {
            Some(i32::from(code) - 128)
        }
        Termination::Signaled(signal) => Some(signal),
        _ => None,
    }
}

fn format_signal(signal: i32) -> String {
    signal_hook::low_level::signal_name(signal)
        .map_or_else(|| format!("signal {signal}"), str::to_owned)
}

fn convert_finding(note: &Note) -> Option<Finding> {
    let Note::Finding { path, line, message } = note.clone() else {
        return None;
    };
    Some(Finding { path, line, message })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::Status::{Crash, Error, Fail, Pass, Skipped, Timeout};
    use super::*;
    use crate::criteria::Check;
    use crate::gate::Gate;

    const DEADLINE: Option<TimeLimit> = Some(TimeLimit(Duration::from_secs(5)));

    fn create_gate() -> Gate {
        Gate::from_unvalidated_command("make", Default::default())
    }

    fn create_spec(gate: &Gate) -> CheckSpec<'_> {
        CheckSpec::new(gate, 0, &Request::default(), None)
    }

    #[test]
    fn termination_maps_to_status_and_reason() {
        let cases = [
            (Termination::Exited(0), 0, Pass, ""),
            (Termination::Exited(3), 3, Pass, ""),
            (Termination::Exited(0), 3, Fail, "exit status 0, expected 3"),
            (Termination::Exited(128), 0, Fail, "exit status 128, expected 0"),
            (Termination::Exited(129), 0, Crash, "exit status 129: killed by SIGHUP"),
            (Termination::Exited(137), 137, Crash, "exit status 137: killed by SIGKILL"),
            (Termination::Exited(160), 160, Pass, ""),
            (Termination::Signaled(11), 0, Crash, "killed by SIGSEGV"),
            (Termination::Signaled(99), 0, Crash, "killed by signal 99"),
            (Termination::Crashed("trap".into()), 0, Crash, "trap"),
            (Termination::Limit("memory".into()), 0, Crash, "memory"),
            (Termination::TimedOut, 0, Timeout, "no result after 10m"),
            (Termination::SpawnFailed("no cwd".into()), 0, Fail, "no cwd"),
            (Termination::InternalError("no jail".into()), 0, Error, "no jail"),
            (Termination::Cancelled, 0, Error, "interrupted"),
            (Termination::Unsupported("FIFO".into()), 0, Error, "cannot answer exactly: FIFO"),
        ];
        let gate = create_gate();
        for (termination, expect_exit, status, reason) in cases {
            let check = Check { expect_exit, ..Check::default() };
            let spec = CheckSpec { check: &check, ..create_spec(&gate) };
            let actual = classify_termination(&spec, &termination, EvaluationState::default());
            assert_eq!(actual, (status, reason.to_owned()), "{termination:?}");
        }
    }

    #[test]
    fn exit_code_of_a_module_is_not_a_signal() {
        assert_eq!(find_signal(&Termination::Exited(137), Engine::Module), None);
        assert_eq!(find_signal(&Termination::Exited(137), Engine::Compiled), Some(9));
    }

    #[test]
    fn timeout_after_the_deadline_names_the_deadline() {
        let state = EvaluationState { expired_deadline: DEADLINE, ..Default::default() };
        let actual =
            classify_termination(&create_spec(&create_gate()), &Termination::TimedOut, state);
        assert_eq!(actual, (Timeout, "no result by the deadline of 5s".to_owned()));
    }

    #[test]
    fn internal_error_is_a_failure_only_in_the_fallback_of_a_rollout() {
        let gate = create_gate();
        let cases =
            [(false, false, Error), (false, true, Error), (true, false, Error), (true, true, Fail)];
        for (is_rollout, is_fallback, expected) in cases {
            let compiled_duration = is_fallback.then_some(Duration::ZERO);
            let spec = CheckSpec { compiled_duration, ..create_spec(&gate) };
            let state = EvaluationState { is_rollout, ..Default::default() };
            let (status, _) =
                classify_termination(&spec, &Termination::InternalError(String::new()), state);
            assert_eq!(status, expected, "rollout: {is_rollout}, fallback: {is_fallback}");
        }
    }

    #[test]
    fn skip_reasons_apply_in_order_of_precedence() {
        let gate = create_gate();
        let cases = [
            (true, DEADLINE, Some("lint"), Skipped, "skipped, as the evaluation was interrupted"),
            (false, DEADLINE, Some("lint"), Skipped, "skipped, as the deadline had passed"),
            (false, None, Some("lint"), Skipped, "skipped, as lint had failed"),
            (false, None, None, Error, "cannot be compiled: "),
        ];
        let spec = CheckSpec { allows_wrapping: false, ..create_spec(&gate) };
        for (is_cancelled, expired_deadline, fail_fast_id, status, prefix) in cases {
            let state =
                EvaluationState { is_cancelled, expired_deadline, fail_fast_id, is_rollout: false };
            let report = find_skip_report(&spec, state).unwrap();
            assert_eq!(report.status, status, "{prefix}");
            assert!(report.reason.unwrap().starts_with(prefix), "{prefix}");
        }
        assert_eq!(find_skip_report(&create_spec(&gate), EvaluationState::default()), None);
    }
}
