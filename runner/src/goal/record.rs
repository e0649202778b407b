//! The goal record in the ledger.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use donegate_core::support::error::{Error, Result};
use donegate_core::support::text::{format_one_line, pluralize};
use donegate_core::support::time_limit::TimeLimit;
use serde::{Deserialize, Serialize};

use super::ledger::get_unix_millis;

/// The lifecycle state of a goal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GoalStatus {
    /// The only status from which a goal can be completed.
    Active,
    /// Suspended until it is resumed.
    Paused,
    /// Unable to proceed until it is resumed: see [`BlockedBy`].
    Blocked,
    /// An evaluation passed, and is stored as the proof.
    Complete,
    /// Closed without a proof.
    Cancelled,
}

impl GoalStatus {
    /// Whether the status is `Active`, `Paused` or `Blocked`.
    pub fn is_open(self) -> bool {
        !matches!(self, Self::Complete | Self::Cancelled)
    }
}

impl fmt::Display for GoalStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The creator of a goal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// A person, or a program that uses this crate.
    #[default]
    Person,
    /// An agent, through MCP or as a worker of `donegate loop`.
    Agent,
    /// A hook, from a `donegate.toml` that gates every turn of a session.
    #[serde(rename = "standing")]
    SessionGate,
}

/// Who blocked a goal, which decides who may resume it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BlockedBy {
    /// The agent reported that it cannot continue.
    Agent,
    /// A person ran `donegate goal block`.
    Person,
    /// The budget of turns, time or refusals is exhausted.
    Budget,
}

/// The reason that is recorded with [`BlockedBy::Agent`].
pub const BLOCKED_BY_AGENT_REASON: &str = "the agent reported that it is blocked";

/// A goal that reaches either limit is blocked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    /// The maximum number of agent turns.
    pub turns: Option<u64>,
    /// The maximum total time in the `Active` status.
    pub time: Option<TimeLimit>,
}

/// A goal as stored in the ledger. Times are milliseconds since the Unix epoch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Goal {
    /// Eight hexadecimal digits.
    pub id: String,
    /// The current status.
    pub status: GoalStatus,
    /// The reason for `status`.
    pub reason: Option<String>,
    /// Set while the goal is blocked, if that was recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_by: Option<BlockedBy>,
    /// The description of the goal.
    pub objective: String,
    /// The canonical root of the workspace.
    pub workspace: PathBuf,
    /// The id of the agent session that it is bound to.
    pub session: Option<String>,
    /// The creator of the goal.
    pub origin: Origin,
    /// The creation time.
    pub created: i64,
    /// The turn and time limits.
    pub budget: Budget,
    /// The number of finished agent turns.
    pub turns_used: u64,
    /// The total active time before `since`.
    pub(super) active_ms: u64,
    /// The time of the latest status change.
    pub since: i64,
    /// The id of its frozen configuration, which an amendment replaces.
    pub terms: i64,
    /// The id of its latest valid submission.
    pub submission: Option<i64>,
    /// Set by a submission, and cleared by a refused completion.
    pub submission_is_final: bool,
    /// The id of the latest evaluation.
    pub evaluation: Option<i64>,
    /// The id of the evaluation that completed it.
    pub proof: Option<i64>,
}

impl Goal {
    /// Returns the total time in the `Active` status.
    pub fn time_used(&self) -> Duration {
        self.time_used_at(get_unix_millis())
    }

    /// Describes the exhausted limit of the budget, if any.
    pub(crate) fn describe_exhausted_budget(&self) -> Option<String> {
        match self.budget {
            Budget { turns: Some(turns), .. } if self.turns_used >= turns => {
                Some(format!("its budget of {} is exhausted", pluralize(turns as usize, "turn")))
            }
            Budget { time: Some(time), .. } if self.time_used() >= time.0 => {
                Some(format!("its budget of {time} is exhausted"))
            }
            _ => None,
        }
    }

    /// Blocks the goal as of the expiry of its time budget, if that has passed. There is no timer
    /// process, so every reader applies this.
    pub(super) fn apply_time_budget(mut self) -> Self {
        if let Some(TimeLimit(limit)) = self.budget.time
            && self.status == GoalStatus::Active
            && self.time_used() >= limit
        {
            let remaining = limit.saturating_sub(Duration::from_millis(self.active_ms));
            let reason = self.describe_exhausted_budget();
            self.set_status_at(
                GoalStatus::Blocked,
                reason,
                self.since + remaining.as_micros().div_ceil(1000) as i64,
            );
            self.blocked_by = Some(BlockedBy::Budget);
        }
        self
    }

    pub(crate) fn set_status(&mut self, status: GoalStatus, reason: Option<String>) {
        self.set_status_at(status, reason, get_unix_millis());
    }

    pub(super) fn block(&mut self, blocked_by: BlockedBy, reason: Option<String>) {
        self.set_status(GoalStatus::Blocked, reason);
        self.blocked_by = Some(blocked_by);
    }

    /// Fills in `blocked_by` for a stored goal that has only `reason`.
    pub(super) fn migrate_blocked_by(mut self) -> Self {
        if self.status == GoalStatus::Blocked
            && self.reason.as_deref() == Some(BLOCKED_BY_AGENT_REASON)
        {
            self.blocked_by.get_or_insert(BlockedBy::Agent);
        }
        self
    }

    /// Returns an error that names `action` unless the status is in `allowed`.
    pub(crate) fn require_status(&self, allowed: &[GoalStatus], action: &str) -> Result<()> {
        if allowed.contains(&self.status) {
            return Ok(());
        }
        let reason = self
            .reason
            .as_ref()
            .map_or(String::new(), |reason| format!(" ({})", format_one_line(reason, 400)));
        let is_resumable = matches!(self.status, GoalStatus::Paused | GoalStatus::Blocked);
        let remedy = if is_resumable { "; `donegate goal resume` makes it active" } else { "" };
        Err(Error::refused(format!(
            "cannot {action} goal {}: it is {}{reason}{remedy}",
            self.id, self.status
        )))
    }

    fn set_status_at(&mut self, status: GoalStatus, reason: Option<String>, at: i64) {
        self.active_ms = self.time_used_at(at).as_millis() as u64;
        self.status = status;
        self.reason = reason;
        self.since = at;
        self.blocked_by = None;
    }

    fn time_used_at(&self, at: i64) -> Duration {
        let running =
            if self.status == GoalStatus::Active { (at - self.since).max(0) as u64 } else { 0 };
        Duration::from_millis(self.active_ms + running)
    }
}
