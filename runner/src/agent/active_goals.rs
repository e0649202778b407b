//! The goals that gate an agent's session, and the status changes that the agent may make.

use std::env;
use std::path::Path;

use donegate_core::evaluate::WorkerResult;
use donegate_core::support::error::{Error, Result};

use crate::goal::{BLOCKED_BY_AGENT_REASON, BlockedBy, Goal, GoalStatus, Goals, Origin, is_driven};

/// The environment variable in which `donegate loop` passes the goal id to a worker.
pub const GOAL_VARIABLE: &str = "DONEGATE_GOAL";

/// The goal that this session was started for, as by `donegate loop`.
pub fn get_assigned_goal_id() -> Option<String> {
    env::var(GOAL_VARIABLE).ok().filter(|id| !id.is_empty())
}

/// The open goals that gate `session`: the user's first, then the agent's. For each origin, it selects
/// the goals bound to `session`, and the unbound ones unless a bound one is active.
pub fn list_session_goals(goals: &Goals, root: &Path, session: Option<&str>) -> Result<Vec<Goal>> {
    if let Some(id) = get_assigned_goal_id() {
        return Ok(Some(goals.find(&id)?)
            .into_iter()
            .filter(|goal| goal.status.is_open())
            .collect());
    }
    let mut open = Vec::new();
    for goal in goals.list_open(root)? {
        // A loop's goal gates only the loop's worker.
        open.extend((!is_driven(goals, &goal.id)?).then_some(goal));
    }
    let list_bound_goals = |origin, session| -> Vec<Goal> {
        open.iter()
            .filter(|goal| goal.origin == origin && goal.session.as_deref() == session)
            .cloned()
            .collect()
    };
    let select_by_origin = |origin| {
        let mut selected = list_bound_goals(origin, session);
        if session.is_some() && selected.iter().all(|goal| goal.status != GoalStatus::Active) {
            selected.extend(list_bound_goals(origin, None));
        }
        selected
    };
    Ok([Origin::Person, Origin::Agent].into_iter().flat_map(select_by_origin).collect())
}

/// The result file that a loop assigned to the agent, or else `last_message`.
pub fn select_work_result(last_message: Option<String>) -> Option<WorkerResult> {
    let file = env::var_os("DONEGATE_RESULT_PATH")
        .map(|path| WorkerResult::File { path: path.into(), previous_mtime: None });
    file.or(last_message.map(WorkerResult::Text))
}

/// Blocks `goal` on the agent's behalf. A paused or blocked goal is unchanged.
pub fn report_blocked(goals: &Goals, goal: &Goal) -> Result<Goal> {
    let goal = match (goal.origin, goal.status) {
        (Origin::SessionGate, GoalStatus::Complete) => goals.resume(&goal.id)?,
        _ => goal.clone(),
    };
    if goal.status == GoalStatus::Active {
        goals.block_by(&goal.id, BlockedBy::Agent, Some(BLOCKED_BY_AGENT_REASON.to_owned()))
    } else {
        Ok(goal)
    }
}

/// Resumes `goal` on the agent's behalf. Only a user pauses a goal, so the agent cannot undo that.
/// On a user's goal it can undo only its own block, since undoing any other would renew its budget.
pub fn resume_goal(goals: &Goals, goal: &Goal) -> Result<Goal> {
    let requires_person = match (goal.status, goal.origin) {
        (GoalStatus::Paused, _) => true,
        (GoalStatus::Blocked, Origin::Person) => goal.blocked_by != Some(BlockedBy::Agent),
        (GoalStatus::Blocked, Origin::Agent) => goal.blocked_by == Some(BlockedBy::Person),
        _ => false,
    };
    if requires_person {
        let reason = goal.reason.as_deref().unwrap_or("by a person");
        return Err(Error::refused(format!(
            "goal {} is {} ({reason}), and only a person can resume it",
            goal.id, goal.status
        )));
    }
    if goal.status == GoalStatus::Active { Ok(goal.clone()) } else { goals.resume(&goal.id) }
}
