//! Decides whether a ticket leaves its state, and what must be evaluated first.

use donegate_core::evaluate::WorkerExit;
use donegate_core::report::Verdict;

use crate::flow::machine::Route;

/// The last event of the current visit.
#[derive(Clone, Copy, Debug)]
pub enum Trigger<'a> {
    /// No worker has run in this visit.
    Entered { may_skip_worker: bool },
    /// A worker exited, and its exit has not been evaluated.
    Exited(WorkerExit, Route<'a>),
    /// The last worker was interrupted, or its exit was already rejected.
    Resumed(WorkerExit),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransitionAction<'a> {
    Stay,
    /// Move to the state without an evaluation.
    Move(&'a str),
    /// Move to the final state if the worker wrote a result.
    EvaluateResult(&'a str),
    /// Evaluate the completion condition, and move to the state if it is met. With `None`, the
    /// report is only input for the next attempt.
    Evaluate(Option<&'a str>),
    /// No transition can be taken. A rejected exit permits a retry in the next run.
    Stop {
        exhausted_target: Option<&'a str>,
        reject_exit: bool,
    },
}

/// `verified_target` is the target of the success edge, if an output or a required check guards it.
pub fn decide_transition<'a>(
    trigger: Trigger<'a>,
    is_poll: bool,
    verified_target: Option<&'a str>,
    is_final: impl Fn(&str) -> bool,
) -> TransitionAction<'a> {
    use TransitionAction::{Evaluate, EvaluateResult, Move, Stay, Stop};
    use Trigger::{Entered, Exited, Resumed};
    const SUCCESS: WorkerExit = WorkerExit::SUCCESS;

    match trigger {
        Entered { may_skip_worker: true } if !is_poll && verified_target.is_some() => {
            Evaluate(verified_target)
        }
        Entered { .. } | Exited(_, Route::Repoll) => Stay,
        Exited(_, Route::Success(edge)) => Evaluate(Some(&edge.to)),
        Exited(_, Route::ExplicitExit(edge)) if is_final(&edge.to) => EvaluateResult(&edge.to),
        Exited(_, Route::ExplicitExit(edge) | Route::Failure(edge)) => Move(&edge.to),
        Exited(exit, Route::VisitsExhausted(edge)) if !is_poll => {
            Stop { exhausted_target: Some(&edge.to), reject_exit: exit != SUCCESS }
        }
        Exited(SUCCESS, _) if !is_poll => Stop { exhausted_target: None, reject_exit: false },
        Exited(SUCCESS, _) => Evaluate(None),
        Resumed(SUCCESS) if verified_target.is_some() => Evaluate(verified_target),
        Exited(..) | Resumed(_) if is_poll => Stay,
        // The ticket cannot move, but the retry's prompt needs the report.
        Exited(..) | Resumed(_) => Evaluate(None),
    }
}

/// An evaluation after it was committed to the ledger.
#[derive(Clone, Copy, Debug)]
pub struct RecordedEvaluation<'a> {
    pub target: Option<&'a str>,
    pub evaluated_verdict: Verdict,
    /// Differs from `evaluated_verdict` if the goal was amended during the evaluation.
    pub recorded_verdict: Verdict,
    pub is_goal_active: bool,
    pub has_concurrent_changes: bool,
    pub has_required_check_error: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EvaluationAction<'a> {
    ReportMove(&'a str),
    /// The goal was amended, paused or cancelled during the evaluation.
    Reload,
    StopOnConcurrentChanges,
    StopOnError,
    Stay,
}

pub fn decide_after_evaluation(evaluation: RecordedEvaluation<'_>) -> EvaluationAction<'_> {
    let is_complete = evaluation.recorded_verdict == Verdict::Complete;
    let is_stale = evaluation.evaluated_verdict == Verdict::Complete && !is_complete;
    let has_error =
        evaluation.recorded_verdict == Verdict::Error || evaluation.has_required_check_error;
    match evaluation.target {
        Some(target) if is_complete => EvaluationAction::ReportMove(target),
        _ if is_stale || !evaluation.is_goal_active => EvaluationAction::Reload,
        _ if evaluation.has_concurrent_changes => EvaluationAction::StopOnConcurrentChanges,
        _ if has_error => EvaluationAction::StopOnError,
        _ => EvaluationAction::Stay,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::machine::Edge;

    #[test]
    fn decide_transition_maps_each_trigger_to_its_action() {
        use Route::{ExplicitExit, Failure, NoMatch, Repoll, Success, VisitsExhausted};
        use TransitionAction::{Evaluate, EvaluateResult, Move, Stay, Stop};
        use Trigger::{Entered, Exited, Resumed};
        let [fix, done] = &["fix", "done"].map(|to| {
            serde_json::from_value::<Edge>(serde_json::json!({"from": "work", "to": to})).unwrap()
        });
        let success = WorkerExit::SUCCESS;
        let failure = WorkerExit::Exited(1);
        let verified = Some("done");
        let evaluate_move = Evaluate(verified);
        let evaluate_result = EvaluateResult("done");
        let stop = |exhausted_target, reject_exit| Stop { exhausted_target, reject_exit };
        for (trigger, verified_target, expected, expected_in_poll) in [
            (Entered { may_skip_worker: true }, verified, evaluate_move, Stay),
            (Entered { may_skip_worker: true }, None, Stay, Stay),
            (Entered { may_skip_worker: false }, verified, Stay, Stay),
            (Exited(success, Success(done)), None, evaluate_move, evaluate_move),
            (Exited(success, NoMatch), None, stop(None, false), Evaluate(None)),
            (Exited(success, VisitsExhausted(fix)), None, stop(Some("fix"), false), Evaluate(None)),
            (Exited(failure, VisitsExhausted(fix)), verified, stop(Some("fix"), true), Stay),
            (Exited(failure, NoMatch), verified, Evaluate(None), Stay),
            (Exited(failure, Repoll), verified, Stay, Stay),
            (Exited(failure, ExplicitExit(fix)), verified, Move("fix"), Move("fix")),
            (Exited(failure, ExplicitExit(done)), None, evaluate_result, evaluate_result),
            (Exited(failure, Failure(done)), verified, Move("done"), Move("done")),
            (Resumed(success), verified, evaluate_move, evaluate_move),
            (Resumed(success), None, Evaluate(None), Stay),
            (Resumed(failure), verified, Evaluate(None), Stay),
            (Resumed(WorkerExit::Interrupted), verified, Evaluate(None), Stay),
            (Resumed(WorkerExit::Killed), verified, Evaluate(None), Stay),
        ] {
            let actual = [false, true].map(|is_poll| {
                decide_transition(trigger, is_poll, verified_target, |state| state == "done")
            });
            assert_eq!(actual, [expected, expected_in_poll], "{trigger:?}, {verified_target:?}");
        }
    }

    #[test]
    fn decide_after_evaluation_reports_a_move_only_for_a_recorded_pass() {
        use EvaluationAction::{Reload, ReportMove, Stay, StopOnConcurrentChanges, StopOnError};
        let build_evaluation = |verdict| RecordedEvaluation {
            target: Some("done"),
            evaluated_verdict: verdict,
            recorded_verdict: verdict,
            is_goal_active: true,
            has_concurrent_changes: false,
            has_required_check_error: false,
        };
        let [passed, failed, error] =
            [Verdict::Complete, Verdict::Incomplete, Verdict::Error].map(build_evaluation);
        for (evaluation, expected) in [
            (passed, ReportMove("done")),
            (RecordedEvaluation { is_goal_active: false, ..passed }, ReportMove("done")),
            (RecordedEvaluation { target: None, ..passed }, Stay),
            (RecordedEvaluation { recorded_verdict: Verdict::Incomplete, ..passed }, Reload),
            (failed, Stay),
            (RecordedEvaluation { is_goal_active: false, ..error }, Reload),
            (RecordedEvaluation { has_concurrent_changes: true, ..error }, StopOnConcurrentChanges),
            (RecordedEvaluation { has_required_check_error: true, ..failed }, StopOnError),
            (error, StopOnError),
        ] {
            assert_eq!(decide_after_evaluation(evaluation), expected, "{evaluation:?}");
        }
    }
}
