//! Whether a loop drives a goal, and how far it is.

use std::path::PathBuf;

use donegate_core::support::error::Result;
use serde::Serialize;

use super::locks;
use super::position::Spawn;
use super::rows::{self, TicketRow};
use crate::goal::Goals;

/// Whether only a loop may complete `goal`: a loop owns it, or it belongs to a flow.
pub fn is_driven(goals: &Goals, goal: &str) -> Result<bool> {
    Ok(locks::is_goal_locked(goals.state(), goal)?
        || rows::load_ticket(goals.ledger().db(), goal)?.is_some_and(|row| row.is_in_a_flow()))
}

/// A ticket's position, for `goal show`.
#[derive(Clone, Debug, Serialize)]
pub struct Progress {
    /// Its id in a plan.
    pub name: Option<String>,
    /// Its states file, else its plan. `None` for a standalone goal.
    pub flow: Option<PathBuf>,
    pub state: String,
    pub visit: u32,
    #[serde(rename = "attempts_spent")]
    pub used_attempts: u32,
    pub attempts: Option<u32>,
    pub last_spawn: Option<Spawn>,
}

pub(crate) fn load_progress(goals: &Goals, goal: &str) -> Result<Option<Progress>> {
    Ok(rows::load_ticket(goals.ledger().db(), goal)?.map(
        |TicketRow { name, plan, flow, position, .. }| Progress {
            name,
            flow: flow.or(plan),
            visit: position.get_visit_count(),
            used_attempts: position.visit.used_attempts,
            attempts: position.visit.get_attempt_limit(),
            last_spawn: position.visit.last,
            state: position.state,
        },
    ))
}
