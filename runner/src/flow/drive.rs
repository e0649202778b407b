//! Runs one ticket until it stops: performs the actions that `decision::step` selects.

use std::collections::HashMap;
use std::time::{Instant, SystemTime};

use donegate_core::evaluate::Request;
use donegate_core::support::error::Result;
use donegate_host::Host;

use super::context::{ResolvedArtifact, TicketContext};
use super::decision::queue::SuspendReason;
use super::decision::step::{
    AttemptAction, StepInput, StopReason, decide_attempt, find_stop_reason,
};
use super::definition::Flow;
use super::options::{Event, EventHandler, Options};
use super::status::{Outcome, TicketStatus};
use super::tickets::Ticket;
use super::worker::Worker;
use crate::goal::{self, Goals};

/// The per-thread state for running tickets.
pub struct Driver<'a> {
    pub flow: &'a Flow,
    pub workers: &'a HashMap<&'a str, Worker>,
    pub options: &'a Options,
    pub on_event: EventHandler<'a>,
    pub goals: Goals,
    pub host: Host,
}

pub enum Step {
    /// The ledger has changed: reload the ticket.
    Reload,
    Stop(Outcome, String),
    Suspend(SuspendReason),
}

impl<'a> Driver<'a> {
    pub fn run_ticket(
        &mut self,
        ticket: &'a Ticket<'a>,
        goal: &str,
        status: &mut TicketStatus,
    ) -> Result<SuspendReason> {
        let Some(_lock) = goal::try_lock_goal(&self.options.state_directory, goal)? else {
            status.outcome = Outcome::Busy;
            status.reason = Some("another loop is running this ticket".to_owned());
            return Ok(SuspendReason::Halted);
        };
        loop {
            let mut context = TicketContext::load(
                self.flow,
                ticket,
                goal,
                &self.goals,
                self.options.result.as_deref(),
            )?;
            match self.run_step(&mut context, status)? {
                Step::Reload => {}
                Step::Suspend(reason) => return Ok(reason),
                Step::Stop(outcome, reason) => {
                    status.outcome = outcome;
                    status.reason = Some(reason);
                    return Ok(SuspendReason::Halted);
                }
            }
        }
    }

    fn run_step(&mut self, context: &mut TicketContext, status: &mut TicketStatus) -> Result<Step> {
        if let Some(orphan) = context.row.position.visit.running.clone() {
            self.record_spawn(context, orphan)?;
        }
        if let Some(reason) = find_stop_reason(StepInput {
            goal_status: context.case.goal.status,
            state: &context.row.position.state,
            is_final: context.state.is_final,
            is_gating: context.state.gating,
            is_interrupted: self.options.cancel.is_cancelled(),
            has_reached_move_limit: status.move_count >= self.options.max_moves,
        }) {
            return self.stop_ticket(context, reason, status);
        }
        if self.options.at_least_once && status.spawn_count == 0 {
            let attempt_limit = context.row.position.visit.reserve_attempt();
            return self.run_attempt(context, attempt_limit, status).map(|()| Step::Reload);
        }
        let has_pending_exit = context.row.position.visit.get_pending_exit().is_some();
        status.report = None;
        if let Some(step) = self.try_transition(context, status)? {
            return Ok(step);
        }
        if has_pending_exit {
            if let Some(edge) = context.build_router().find_exhaustion_edge()? {
                let cause = "the poll reached `max_attempts`";
                return self.move_unevaluated(context, &edge.to, cause, status);
            }
            self.reject_exit(context)?;
        }
        let position = &context.row.position;
        match decide_attempt(position, context.state.poll, SystemTime::now()) {
            AttemptAction::Exhausted { attempt_limit } => {
                let mut message =
                    format!("used {} of {attempt_limit} attempts", position.visit.used_attempts);
                message.extend(
                    position.visit.last.as_ref().map(|last| format!("; the last {}", last.exit)),
                );
                Ok(Step::Stop(Outcome::Exhausted, message))
            }
            AttemptAction::Sleep(wait) => {
                (self.on_event)(
                    &context.ticket.name,
                    Event::Sleeping { state: &position.state, wait },
                );
                status.outcome = Outcome::Interrupted;
                status.reason = Some("between two polls".to_owned());
                Ok(Step::Suspend(SuspendReason::SleepUntil(Instant::now() + wait)))
            }
            AttemptAction::Spawn { attempt_limit } => {
                if let Some(step) =
                    suspend_for_inputs(context, &context.find_missing_inputs()?, status)
                {
                    return Ok(step);
                }
                // The producers have ended, so no later ticket of this run writes their exports.
                let unavailable = context.list_unavailable_exports();
                if !unavailable.is_empty() {
                    let reason = format!("for {}", unavailable.join(", "));
                    return Ok(Step::Stop(Outcome::Waiting, reason));
                }
                self.run_attempt(context, attempt_limit, status).map(|()| Step::Reload)
            }
        }
    }

    fn stop_ticket(
        &mut self,
        context: &TicketContext,
        reason: StopReason,
        status: &mut TicketStatus,
    ) -> Result<Step> {
        let goal = &context.case.goal;
        let name = &context.ticket.name;
        let (outcome, message) = match reason {
            StopReason::GoalClosed(Outcome::Complete)
                if self.options.at_least_once && status.spawn_count == 0 =>
            {
                let remedy = "create another with `donegate goal new TEXT`";
                (Outcome::Invalid, format!("the goal is complete, so no worker can run; {remedy}"))
            }
            StopReason::GoalClosed(outcome) => {
                if outcome == Outcome::Complete
                    && self.flow.is_standalone()
                    && status.move_count == 0
                {
                    let request = self.build_request(context)?;
                    status.report =
                        Some(self.goals.complete(&context.case, request, &mut |_| {})?.report);
                }
                status.outcome = outcome;
                status.reason = goal.reason.clone();
                return Ok(Step::Suspend(SuspendReason::Ended {
                    cancelled: outcome == Outcome::Cancelled,
                }));
            }
            StopReason::GoalInactive => {
                let detail =
                    goal.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
                let remedy = format!("`donegate goal resume {name}` makes it active");
                (Outcome::Inactive, format!("the goal is {}{detail}; {remedy}", goal.status))
            }
            StopReason::Interrupted => {
                (Outcome::Interrupted, "run the loop again to continue".to_owned())
            }
            StopReason::Gating => {
                let targets: Vec<_> = context
                    .build_router()
                    .list_allowed_edges()
                    .map(|edge| edge.to.as_str())
                    .collect();
                let command = format!("`donegate goal move {name} STATE`");
                (
                    Outcome::Gated,
                    format!("a person must run {command}, with one of: {}", targets.join(", ")),
                )
            }
            StopReason::StateMadeFinal => (
                Outcome::Invalid,
                "its state was edited to be final; revert that, or use --restart".to_owned(),
            ),
            StopReason::MoveLimit => {
                let remedy = "bound its cycle with `visits`, or raise --max-moves";
                (
                    Outcome::Stuck,
                    format!("it made {} moves in one run; {remedy}", status.move_count),
                )
            }
        };
        Ok(Step::Stop(outcome, message))
    }

    pub fn build_request(&self, context: &TicketContext) -> Result<Request> {
        let Options { grants, workspace, timeout, deadline, cancel, .. } = self.options;
        Ok(Request {
            timeout: *timeout,
            deadline: *deadline,
            cancel: cancel.clone(),
            ..context.case.request(grants, &workspace.start)?
        })
    }

    /// Moves to `target` without an evaluation, unless an input of `target` is missing.
    pub fn move_unevaluated(
        &mut self,
        context: &mut TicketContext,
        target: &str,
        cause: &str,
        status: &mut TicketStatus,
    ) -> Result<Step> {
        if let Some(step) =
            suspend_for_inputs(context, &context.find_missing_target_inputs(target)?, status)
        {
            return Ok(step);
        }
        let from = context.row.position.state.clone();
        context.move_to(&self.goals, target, cause)?;
        status.move_count += 1;
        status.report = None;
        (self.on_event)(&context.ticket.name, Event::Moved { from: &from, to: target, cause });
        Ok(Step::Reload)
    }

    /// Records that the last spawn did not move the ticket.
    pub fn reject_exit(&self, context: &mut TicketContext) -> Result<()> {
        context.row.position.visit.rejected_at = Some(SystemTime::now());
        self.goals.ledger().write(|db| goal::save_ticket(db, &context.row))
    }
}

/// Returns the step that waits for the `missing` inputs, if there are any.
pub fn suspend_for_inputs(
    context: &TicketContext,
    missing: &[ResolvedArtifact],
    status: &mut TicketStatus,
) -> Option<Step> {
    let names: Vec<_> = missing
        .iter()
        .map(|input| format!("input {} ({})", input.artifact.name, input.path))
        .collect();
    (!missing.is_empty()).then(|| {
        status.outcome = Outcome::Waiting;
        status.reason = Some(format!("for {}", names.join(", ")));
        Step::Suspend(SuspendReason::MissingInputs(
            missing.iter().map(|input| context.root.join(&input.path)).collect(),
        ))
    })
}
