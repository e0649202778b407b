//! Performs the evaluations and moves that `decision::transition` selects.

use std::time::Duration;

use donegate_core::evaluate::SnapshotEvaluation;
use donegate_core::report::{Status, Verdict};
use donegate_core::support::error::Result;

use super::context::TicketContext;
use super::decision::transition::{
    EvaluationAction, RecordedEvaluation, TransitionAction, Trigger, decide_after_evaluation,
    decide_transition,
};
use super::drive::{Driver, Step, suspend_for_inputs};
use super::evaluation::TransitionRequirements;
use super::options::Event;
use super::status::{Outcome, TicketStatus};
use crate::goal::{GoalStatus, WorkspaceLock};

impl Driver<'_> {
    /// Runs both before and after a spawn. Returns `None` if the ticket stays in its state;
    /// `status.report` then contains the evaluation, if there was one.
    pub fn try_transition(
        &mut self,
        context: &mut TicketContext,
        status: &mut TicketStatus,
    ) -> Result<Option<Step>> {
        let position = &context.row.position;
        let state = context.state;
        let router = context.build_router();
        let last_exit = position.visit.last.as_ref().map(|last| last.exit);
        let trigger = match (position.visit.get_pending_exit(), last_exit) {
            (Some(exit), _) => Trigger::Exited(exit, router.select_route(exit)?),
            (None, Some(exit)) => Trigger::Resumed(exit),
            (None, None) => Trigger::Entered {
                may_skip_worker: position.get_visit_count() == 1
                    && !position.restarted
                    && state.program.is_none(),
            },
        };
        let success_target = router.find_success_edge()?.map(|edge| edge.to.as_str());
        let verified_target = success_target.filter(|target| context.is_verifiable(target));
        let cause = last_exit
            .map_or("its completion condition was already met".to_owned(), |exit| {
                format!("the worker {exit}")
            });
        let is_final = |state: &str| context.is_final(state);
        match decide_transition(trigger, state.poll.is_some(), verified_target, is_final) {
            TransitionAction::Stay => Ok(None),
            TransitionAction::Move(target) => {
                self.move_unevaluated(context, target, &cause, status).map(Some)
            }
            TransitionAction::EvaluateResult(target) => {
                let requirements =
                    TransitionRequirements { result: true, ..TransitionRequirements::default() };
                self.evaluate_and_transition(context, requirements, Some(target), &cause, status)
            }
            TransitionAction::Evaluate(target) => {
                if last_exit.is_none()
                    && let Some(step) =
                        suspend_for_inputs(context, &context.find_missing_inputs()?, status)
                {
                    return Ok(Some(step));
                }
                let requirements = context.get_requirements(success_target, last_exit);
                self.evaluate_and_transition(context, requirements, target, &cause, status)
            }
            TransitionAction::Stop { exhausted_target, reject_exit } => {
                if reject_exit {
                    self.reject_exit(context)?;
                }
                let reason = exhausted_target
                    .map_or("no transition matches that exit".to_owned(), |target| {
                        format!("`{target}` has reached its `visits` limit")
                    });
                let message = format!(
                    "{cause}, but {reason}; a person can continue with `donegate goal move`"
                );
                Ok(Some(Step::Stop(Outcome::Stuck, message)))
            }
        }
    }

    /// Evaluates `requirements`, and moves to `target` if the evaluation passes.
    fn evaluate_and_transition(
        &mut self,
        context: &mut TicketContext,
        requirements: TransitionRequirements,
        target: Option<&str>,
        cause: &str,
        status: &mut TicketStatus,
    ) -> Result<Option<Step>> {
        let evaluation = self.evaluate_stable_tree(context, requirements)?;
        if self.options.cancel.is_cancelled() {
            return Ok(Some(Step::Reload));
        }
        let evaluated_verdict = evaluation.report.verdict;
        let has_concurrent_changes = !evaluation.concurrent_changes.is_empty();
        if let Some(target) = target.filter(|_| evaluated_verdict == Verdict::Complete)
            && let Some(step) =
                suspend_for_inputs(context, &context.find_missing_target_inputs(target)?, status)
        {
            return Ok(Some(step));
        }
        let from = context.row.position.state.clone();
        let completion =
            context.commit_transition(&self.goals, requirements, evaluation, target, cause)?;
        let report = status.report.insert(completion.report);
        let action = decide_after_evaluation(RecordedEvaluation {
            target,
            evaluated_verdict,
            recorded_verdict: report.verdict,
            is_goal_active: completion.goal.status == GoalStatus::Active,
            has_concurrent_changes,
            has_required_check_error: report
                .checks
                .iter()
                .any(|check| check.required && check.status == Status::Error),
        });
        Ok(match action {
            EvaluationAction::ReportMove(to) => {
                status.move_count += 1;
                (self.on_event)(&context.ticket.name, Event::Moved { from: &from, to, cause });
                Some(Step::Reload)
            }
            EvaluationAction::Reload => Some(Step::Reload),
            EvaluationAction::StopOnConcurrentChanges => Some(Step::Stop(
                Outcome::Stuck,
                "a process other than a worker changed the tree during each evaluation".to_owned(),
            )),
            EvaluationAction::StopOnError => Some(Step::Stop(
                Outcome::Error,
                "the evaluation ended with an error, so no worker is started".to_owned(),
            )),
            EvaluationAction::Stay => None,
        })
    }

    /// If the tree changes during the evaluation, blocks new workers and evaluates again, until the
    /// tree is stable or no worker is running.
    fn evaluate_stable_tree(
        &mut self,
        context: &TicketContext,
        requirements: TransitionRequirements,
    ) -> Result<SnapshotEvaluation> {
        let name = &context.ticket.name;
        let state = &context.row.position.state;
        let on_event = self.on_event;
        let cancel = &self.options.cancel;
        let request = self.build_request(context)?;
        let mut evaluate = || {
            context.evaluate_transition(requirements, &mut self.goals, &request, &mut |event| {
                on_event(name, Event::Evaluating { state, event })
            })
        };
        let mut evaluation = evaluate()?;
        if evaluation.concurrent_changes.is_empty() {
            return Ok(evaluation);
        }
        on_event(name, Event::TreeChanged { state });
        let workspace_lock =
            WorkspaceLock::new(&self.options.state_directory, &context.case.goal.workspace);
        let _turnstile = workspace_lock.block_new_workers(cancel)?;
        let mut timeout = Duration::from_millis(500);
        loop {
            let is_idle = workspace_lock.wait_until_idle(timeout, cancel)?;
            evaluation = evaluate()?;
            if is_idle || evaluation.concurrent_changes.is_empty() || cancel.is_cancelled() {
                return Ok(evaluation);
            }
            timeout *= 2;
        }
    }
}
