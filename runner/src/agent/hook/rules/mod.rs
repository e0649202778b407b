//! The hook's decisions, as pure functions from state and event to an action.
//!
//! Nothing here reads the ledger, the tree or the clock. [`handle_event`] decides for a whole call,
//! through a [`Session`] that `call` implements with I/O, and the model test without.

mod blame;
#[cfg(test)]
mod model;
#[cfg(test)]
mod tests;
mod turn;

use std::fmt;

use donegate_core::report::Verdict;
use donegate_core::support::text::pluralize;

pub use self::blame::BlameState;
use self::blame::{BlameAction, record_blame, should_assign_blame};
pub use self::turn::{GateEntry, GoalEntry, Inheritance, Notice, Session, handle_event};
use super::counters::{FailedStop, RefusalCounters};
use super::event::{Deferral, Event};
use crate::goal::GoalStatus::{self, Active, Blocked, Cancelled, Complete, Paused};
use crate::goal::Origin;

const DEFAULT_MAX_REFUSALS: u32 = 5;
/// Two registrations of the hook run concurrently or consecutively, within this interval.
const DUPLICATE_WINDOW_MS: i64 = 30_000;

/// The state of a goal before its evaluation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GoalState {
    pub status: GoalStatus,
    pub origin: Origin,
    pub is_measurable: bool,
    /// The criteria's `gate_tasks`.
    pub gates_tasks: bool,
    /// The id of its frozen configuration.
    pub config_id: i64,
    /// The result of [`is_block_unreported`].
    pub is_block_unreported: bool,
    /// The digest of the tree that completed it.
    pub proof_digest: Option<String>,
}

/// The state of a session gate at one event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct GateState<'a> {
    goal: &'a GoalState,
    /// Whether it is the innermost gate that contains the session's directory.
    is_nearest: bool,
    /// Whether the turn has changed a file under its directory.
    is_changed: bool,
    /// Whether the goal's proof is of the current tree.
    is_proven: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum GateAction {
    Allow,
    ReportDeferral(Deferral),
    ReportDisabled,
    /// Continue with [`decide_goal_action`].
    HandleGoal,
    /// Make the goal active, then continue with [`decide_goal_action`].
    ReopenGoal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GoalAction {
    /// Allow the event, and report an unreported block.
    Allow,
    /// Count the turn, then allow the event.
    CountTurn,
    /// Block the goal on the agent's behalf, then allow the event.
    Block,
    /// Evaluate the goal, then continue with [`decide_outcome`].
    Evaluate,
    /// Evaluate the goal if the agent may resume it, and refuse otherwise.
    ResumeAndEvaluate,
}

/// The inputs of [`decide_outcome`] other than the counters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EvaluationState {
    pub origin: Origin,
    /// The goal's status after the evaluation, during which a user can change it.
    pub status: GoalStatus,
    pub verdict: Verdict,
    pub blame: BlameState,
    pub stop: StopState,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Accept,
    /// Allow the event, and report that the user has changed the goal's status.
    ReportStatus,
    /// Allow the event, and report the older failures and removed tests.
    Release,
    Refuse {
        advice: Advice,
        is_repeat: bool,
    },
    /// Allow the event, and report the reason.
    GiveUp(GiveUpReason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advice {
    /// There is no limit. The agent can still stop or report a block, so this cannot loop.
    Completion,
    Task,
    Stop {
        refusal_count: u32,
    },
    /// The next attempt is allowed.
    SingleRefusal,
}

/// The inputs of [`record_failed_stop`] other than the counters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StopState {
    pub stop: FailedStop,
    pub has_denial: bool,
    pub max_refusals: u32,
    /// The description of the goal's turn or time budget, if it is exhausted.
    pub exhausted_budget: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GiveUpReason {
    BudgetExhausted(String),
    SandboxDenial,
    RefusalLimit(u32),
    NoProgress,
    TaskLimit,
    EvaluationError,
}

impl GiveUpReason {
    pub fn blocks_goal(&self) -> bool {
        !matches!(self, Self::TaskLimit | Self::EvaluationError)
    }
}

impl fmt::Display for GiveUpReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BudgetExhausted(description) => f.write_str(description),
            Self::SandboxDenial => f.write_str("the sandbox likely causes the failure"),
            Self::RefusalLimit(limit) => {
                write!(f, "the agent was refused {}", pluralize(*limit as usize, "time"))
            }
            Self::NoProgress => f.write_str("the agent made no progress"),
            Self::TaskLimit => f.write_str("its checks still fail as tasks are marked complete"),
            Self::EvaluationError => f.write_str("donegate could not evaluate it"),
        }
    }
}

/// Whether `goal` is evaluated in place of the session gate of its directory.
fn replaces_gate(goal: &GoalState) -> bool {
    goal.origin == Origin::Person && goal.status == Active && goal.is_measurable
}

fn decide_gate_action(gate: GateState, event: Event) -> GateAction {
    let GateState { goal, is_nearest, is_changed, is_proven } = gate;
    // An update of the harness's goal applies even if this turn has not changed the tree.
    let is_affected =
        is_changed || is_nearest && matches!(event, Event::GoalComplete | Event::GoalBlocked);
    match (event, goal.status) {
        (Event::TaskComplete, _) if !goal.gates_tasks => GateAction::Allow,
        (_, Paused | Cancelled) => GateAction::ReportDisabled,
        (Event::DeferredStop(deferral), _) if is_changed && !is_proven => {
            GateAction::ReportDeferral(deferral)
        }
        _ if goal.is_block_unreported => GateAction::HandleGoal,
        _ if !is_affected || is_proven && event != Event::GoalBlocked => GateAction::Allow,
        (_, Blocked | Complete) => GateAction::ReopenGoal,
        (_, Active) => GateAction::HandleGoal,
    }
}

pub fn decide_goal_action(goal: &GoalState, event: Event) -> GoalAction {
    match (event, goal.status) {
        (Event::GoalBlocked, _) => GoalAction::Block,
        (Event::GoalComplete, Active) => GoalAction::Evaluate,
        (Event::GoalComplete, _) => GoalAction::ResumeAndEvaluate,
        (Event::TaskComplete, _) if !goal.gates_tasks => GoalAction::Allow,
        (Event::Stop | Event::TaskComplete, Active) if goal.is_measurable => GoalAction::Evaluate,
        // Only an explicit `GoalComplete` completes a goal that has nothing measurable.
        (Event::Stop, Active) => GoalAction::CountTurn,
        _ => GoalAction::Allow,
    }
}

/// A session gate's counters last until its turn ends. Otherwise two gates that fail alternately
/// would reset each other, and never give up.
pub fn decide_outcome(
    counters: &mut RefusalCounters,
    state: EvaluationState,
    event: Event,
) -> Outcome {
    let EvaluationState { origin, status, verdict, blame, stop } = state;
    let outcome = match (verdict, event) {
        (Verdict::Complete, _) => Outcome::Accept,
        (Verdict::Error, _) => Outcome::GiveUp(GiveUpReason::EvaluationError),
        (_, Event::GoalComplete) => {
            Outcome::Refuse { advice: Advice::Completion, is_repeat: false }
        }
        (_, Event::Stop) if status != Active => Outcome::ReportStatus,
        _ => {
            let RefusalCounters { reported_failures, reported_removals, .. } = counters;
            let action = if should_assign_blame(origin, event) {
                record_blame(reported_failures, reported_removals, blame)
            } else {
                BlameAction::Block
            };
            let outcome = match (action, event) {
                (BlameAction::Release, _) => Outcome::Release,
                (_, Event::TaskComplete) => record_failed_task(counters, stop.max_refusals),
                _ => record_failed_stop(counters, stop),
            };
            match (outcome, action) {
                (Outcome::Refuse { is_repeat, .. }, BlameAction::RefuseOnce) => {
                    Outcome::Refuse { advice: Advice::SingleRefusal, is_repeat }
                }
                (outcome, _) => outcome,
            }
        }
    };
    let ends_refusals = match &outcome {
        Outcome::GiveUp(reason) => reason.blocks_goal(),
        outcome => *outcome == Outcome::Accept,
    };
    if ends_refusals && origin != Origin::SessionGate {
        counters.reset();
    }
    outcome
}

fn record_failed_task(counters: &mut RefusalCounters, max_refusals: u32) -> Outcome {
    counters.task_count += 1;
    if counters.task_count > max_refusals {
        Outcome::GiveUp(GiveUpReason::TaskLimit)
    } else {
        Outcome::Refuse { advice: Advice::Task, is_repeat: false }
    }
}

fn record_failed_stop(counters: &mut RefusalCounters, state: StopState) -> Outcome {
    let StopState { stop, has_denial, max_refusals, exhausted_budget } = state;
    let is_repeat = counters.last_stop.as_ref().is_some_and(|last| {
        (&last.session, &last.tree_digest, &last.output_digest)
            == (&stop.session, &stop.tree_digest, &stop.output_digest)
    });
    counters.stop_count += 1;
    counters.repeat_count = if is_repeat { counters.repeat_count + 1 } else { 0 };
    counters.denial_count += u32::from(has_denial);
    counters.last_stop = Some(stop);
    Outcome::GiveUp(match exhausted_budget {
        Some(description) => GiveUpReason::BudgetExhausted(description),
        None if counters.denial_count > 1 => GiveUpReason::SandboxDenial,
        None if counters.stop_count > max_refusals => GiveUpReason::RefusalLimit(max_refusals),
        None if counters.repeat_count > 1 => GiveUpReason::NoProgress,
        None => {
            let advice = Advice::Stop { refusal_count: counters.stop_count };
            return Outcome::Refuse { advice, is_repeat };
        }
    })
}

pub fn resolve_max_refusals(configured: Option<u32>, harness_limit: u32) -> u32 {
    configured.unwrap_or(DEFAULT_MAX_REFUSALS).min(harness_limit)
}

/// A session gate has no turn budget, and a loop counts its own turns.
pub fn should_count_turn(origin: Origin, is_driven_by_loop: bool, event: Event) -> bool {
    event == Event::Stop && origin != Origin::SessionGate && !is_driven_by_loop
}

/// Each block is reported once. `status_time` is `Goal::since`.
pub fn is_block_unreported(
    counters: &RefusalCounters,
    status: GoalStatus,
    status_time: i64,
) -> bool {
    status == Blocked && counters.reported_block_time != Some(status_time)
}

/// The digest of the tree for which another registration has just refused a stop of `session`.
/// If it is the current digest, `event` is a duplicate of that stop.
pub fn find_duplicate_digest<'a>(
    counters: &'a RefusalCounters,
    event: Event,
    session: Option<&str>,
    registration: &str,
    time: i64,
) -> Option<&'a str> {
    let last = counters.last_stop.as_ref()?;
    let is_duplicate = event == Event::Stop
        && last.session.as_deref() == session
        && last.registration != registration
        && (0..DUPLICATE_WINDOW_MS).contains(&(time - last.time));
    last.tree_digest.as_deref().filter(|_| is_duplicate)
}
