//! Commands on a goal that a loop has started: evaluate it, grant attempts, and move it.

use donegate_core::evaluate::Request;
use donegate_core::report::{Event, Report};
use donegate_core::support::error::{Error, Result};
use donegate_core::support::text::pluralize;
use serde_json::json;

use super::checksum::DefinitionChecksum;
use super::context::TicketContext;
use super::definition::Flow;
use super::evaluation::TransitionRequirements;
use super::tickets::Ticket;
use crate::goal::{
    self, Completion, Goal, GoalSnapshot, GoalStatus, Goals, Intent, Lock, TicketRow,
};

/// Evaluates a goal and records the report. A ticket of a flow is evaluated by its state, as if
/// its worker had exited 0, and only its loop completes it.
pub fn evaluate_goal(
    goals: &mut Goals,
    case: &GoalSnapshot,
    request: Request,
    on_event: &mut dyn FnMut(Event<'_>),
    intent: Intent,
) -> Result<Completion> {
    let row =
        goal::load_ticket(goals.ledger().db(), &case.goal.id)?.filter(TicketRow::is_in_a_flow);
    let row = match (row, intent) {
        (Some(row), Intent::Report) => row,
        (Some(row), Intent::Complete) if case.goal.status == GoalStatus::Active => row,
        (None, Intent::Report) => return goals.check(case, request, on_event),
        (_, Intent::Complete) => return goals.complete(case, request, on_event),
    };
    goals.evaluate_and_record(case, Intent::Report, |goals| {
        let flow = Flow::from_row(Some(&row), &case.goal.workspace)?;
        let ticket = Ticket::from_row(&row, &flow);
        let context = TicketContext::load(&flow, &ticket, &row.goal, goals, None)?;
        let target = context.build_router().find_success_edge()?.map(|edge| edge.to.as_str());
        context.evaluate_transition(
            context.get_requirements(target, None),
            goals,
            &request,
            on_event,
        )
    })
}

/// Grants an exhausted goal `attempts` more attempts (default: its budget), and resumes a blocked
/// goal. Returns the number of attempts granted.
pub fn grant_attempts(goals: &Goals, goal: &Goal, attempts: Option<u32>) -> Result<u32> {
    goal.require_status(&[GoalStatus::Active, GoalStatus::Paused, GoalStatus::Blocked], "retry")?;
    let _lock = lock_goal(goals, goal)?;
    let mut row = goal::load_ticket(goals.ledger().db(), &goal.id)?;
    let visit = row.as_mut().map(|row| &mut row.position.visit);
    let granted = match visit.and_then(|visit| {
        Some((visit.get_attempt_limit()?.saturating_sub(visit.used_attempts), visit))
    }) {
        Some((0, visit)) => {
            let granted = attempts.or(visit.budget).unwrap_or_default();
            visit.granted = visit
                .used_attempts
                .saturating_add(granted)
                .saturating_sub(visit.budget.unwrap_or_default());
            granted
        }
        _ if goal.status == GoalStatus::Blocked => 0,
        Some((remaining, _)) => {
            return Err(Error::refused(format!(
                "goal {} still has {}; run the loop again",
                goal.id,
                pluralize(remaining as usize, "attempt")
            )));
        }
        None => {
            let remedy = "to leave a poll or a gating state, use `donegate goal move`";
            return Err(Error::refused(format!(
                "goal {} has not run out of attempts; {remedy}",
                goal.id
            )));
        }
    };
    if goal.status == GoalStatus::Blocked {
        goals.resume(&goal.id)?;
    }
    goals.ledger().write(|db| {
        let position = row.as_ref().map(|row| &row.position);
        let detail = json!({"attempts": granted, "state": position.map(|at| &at.state), "moves": position.map(|at| at.moves), "by": get_user_name()});
        goal::append_event(db, &goal.id, "retry", detail)?;
        row.as_ref().map_or(Ok(()), |row| goal::save_ticket(db, row))
    })?;
    Ok(granted)
}

/// Moves a ticket along a declared transition, or re-enters its current state. A move out of a
/// gating state, or one that completes the goal, is evaluated; the verdict of the returned report
/// indicates whether the ticket moved.
pub fn move_ticket(
    goals: &mut Goals,
    goal: &Goal,
    target: &str,
    request: &Request,
) -> Result<Option<Report>> {
    goal.require_status(&[GoalStatus::Active], "move")?;
    let _lock = lock_goal(goals, goal)?;
    let row = goal::load_ticket(goals.ledger().db(), &goal.id)?.filter(TicketRow::is_in_a_flow);
    let row = row.ok_or_else(|| {
        Error::invalid(format!(
            "goal {} is in no flow; `donegate loop --flow FILE` puts it in one",
            goal.id
        ))
    })?;
    let flow = Flow::from_row(Some(&row), &goal.workspace)?;
    DefinitionChecksum::verify(&flow, goals, false)?;
    let ticket = Ticket::from_row(&row, &flow);
    let mut context = TicketContext::load(&flow, &ticket, &goal.id, goals, None)?;
    let cause = format!("{} moved it", get_user_name());
    let from = &row.position.state;
    let edges: Vec<_> = context.build_router().list_allowed_edges().collect();
    // Of several edges to one state, the success edge has the strictest requirements.
    let Some(edge) =
        edges.iter().filter(|edge| edge.to == target).max_by_key(|edge| edge.is_for_success())
    else {
        if target == from {
            return context.move_to(goals, target, &cause).map(|()| None);
        }
        let targets: Vec<_> = edges.iter().map(|edge| edge.to.as_str()).collect();
        return Err(Error::invalid(format!(
            "there is no transition from `{from}` to `{target}`; valid targets: {}",
            targets.join(", ")
        )));
    };
    if let Some(input) = context.find_missing_target_inputs(target)?.first() {
        return Err(Error::refused(format!(
            "`{target}` needs the input {} ({})",
            input.artifact.name, input.path
        )));
    }
    if !edge.is_for_success() || !(context.state.gating || context.is_final(target)) {
        return context.move_to(goals, target, &cause).map(|()| None);
    }
    // A manual move has no worker, so it requires no result. The log records the user.
    let requirements =
        TransitionRequirements { result: false, ..context.get_requirements(Some(target), None) };
    let evaluation = context.evaluate_transition(requirements, goals, request, &mut |_| {})?;
    Ok(Some(
        context.commit_transition(goals, requirements, evaluation, Some(target), &cause)?.report,
    ))
}

fn lock_goal(goals: &Goals, goal: &Goal) -> Result<Lock> {
    goal::try_lock_goal(goals.state(), &goal.id)?.ok_or_else(|| {
        Error::refused(format!("a loop drives goal {} now; wait for it, or stop it", goal.id))
    })
}

fn get_user_name() -> String {
    std::env::var("USER").unwrap_or_else(|_| format!("user {}", rustix::process::getuid().as_raw()))
}
