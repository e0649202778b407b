//! The status of each ticket at the end of a run.

use std::path::PathBuf;

use donegate_core::report::{Report, Verdict};
use donegate_core::support::error::Exit;
use serde::Serialize;

use crate::goal::Goal;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Complete,
    /// The plan declares it in a final state.
    Closed,
    /// It entered a final state through a failure, a timeout or an exhausted poll.
    Failed,
    Cancelled,
    /// It has used all attempts of this visit.
    Exhausted,
    /// It is in a gating state.
    Gated,
    /// Its goal is paused or blocked.
    #[serde(rename = "held")]
    Inactive,
    /// It is waiting for a prior, a child or an input.
    #[default]
    Waiting,
    /// Another spawn cannot move it.
    Stuck,
    /// Another loop owns its lock.
    Busy,
    Interrupted,
    /// Its worker cannot start, or its definition is wrong.
    Invalid,
    /// Its evaluation ended with an error.
    Error,
}

impl Outcome {
    pub fn is_done(self) -> bool {
        matches!(self, Self::Complete | Self::Closed)
    }
}

donegate_core::impl_display_via_serialize!(Outcome);

#[derive(Clone, Debug, Default, Serialize)]
pub struct TicketStatus {
    /// Its id in the plan, or else its goal's.
    pub id: String,
    pub goal: Option<String>,
    pub state: String,
    pub outcome: Outcome,
    pub reason: Option<String>,
    /// The number of attempts used in the current visit.
    pub attempts: u32,
    /// Its spawns in this run.
    #[serde(rename = "spawns")]
    pub spawn_count: u32,
    /// Its moves in this run.
    #[serde(rename = "moves")]
    pub move_count: u32,
    #[serde(rename = "owed")]
    pub violations: Vec<String>,
    /// The log of the current visit's last spawn.
    pub log: Option<PathBuf>,
    /// The last evaluation.
    #[serde(skip)]
    pub report: Option<Report>,
}

#[derive(Clone, Debug)]
pub struct Summary {
    pub tickets: Vec<TicketStatus>,
    /// The goal, if the run was for one.
    pub goal: Option<Goal>,
}

impl Summary {
    pub fn get_exit(&self) -> Exit {
        match self.tickets.iter().map(|ticket| ticket.outcome).max() {
            Some(Outcome::Complete | Outcome::Closed) => Exit::Complete,
            Some(Outcome::Invalid) => Exit::Invalid,
            Some(Outcome::Error) => Exit::Fault,
            _ => Exit::Incomplete,
        }
    }

    /// The last report of the run's one goal, if there is one, with the run's own verdict.
    pub fn to_json(&self) -> serde_json::Value {
        let report =
            self.goal.as_ref().and(self.tickets.first()).and_then(|ticket| ticket.report.as_ref());
        let mut output = report.map_or_else(
            || serde_json::json!({"version": donegate_core::report::VERSION}),
            |report| serde_json::json!(report),
        );
        output["verdict"] = serde_json::json!(match self.get_exit() {
            Exit::Complete => Verdict::Complete,
            Exit::Incomplete => Verdict::Incomplete,
            Exit::Invalid | Exit::Fault => Verdict::Error,
        });
        if let Some(goal) = &self.goal {
            output["goal"] = goal.to_json();
        }
        output["spawns"] = self.tickets.iter().map(|ticket| ticket.spawn_count).sum::<u32>().into();
        output["tickets"] = serde_json::json!(self.tickets);
        output
    }
}
