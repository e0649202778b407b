//! Stored refusal counts, which bound every loop. Harnesses have no reliable count of their own.

use std::collections::BTreeSet;
use std::mem;

use donegate_core::support::error::Result;
use serde::{Deserialize, Serialize};

use crate::goal::Goals;

/// The refusals of one goal since the last reset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RefusalCounters {
    #[serde(rename = "stops")]
    pub stop_count: u32,
    /// Refused task completions, counted separately so that they do not consume the stop limit.
    #[serde(rename = "claims")]
    pub task_count: u32,
    /// Consecutive stops with the same tree and failure as the previous stop.
    #[serde(rename = "repeats")]
    pub repeat_count: u32,
    /// Stops whose failure was probably caused by a sandbox denial.
    #[serde(rename = "denials")]
    pub denial_count: u32,
    #[serde(rename = "last")]
    pub last_stop: Option<FailedStop>,
    /// `Goal::since` of the last block that was reported to the user.
    #[serde(rename = "told")]
    pub reported_block_time: Option<i64>,
    /// The digests of the removed tests that the agent was asked about.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub reported_removals: BTreeSet<String>,
    /// The digests of the older failures that the agent was asked about. A reset retains them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub reported_failures: BTreeSet<String>,
}

/// A stop whose evaluation was incomplete.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailedStop {
    pub session: Option<String>,
    pub registration: String,
    /// Milliseconds since the Unix epoch.
    #[serde(rename = "at")]
    pub time: i64,
    #[serde(rename = "tree")]
    pub tree_digest: Option<String>,
    #[serde(rename = "failure")]
    pub output_digest: String,
}

impl RefusalCounters {
    pub fn load(goals: &Goals, goal_id: &str) -> Result<Self> {
        Ok(goals.ledger().read_note(&format_key(goal_id))?.unwrap_or_default())
    }

    /// Applies `change` to the stored counters in one transaction, and returns its result. Skips the
    /// write if `change` has no effect.
    pub fn update<T>(goals: &Goals, goal_id: &str, change: impl Fn(&mut Self) -> T) -> Result<T> {
        let stored = Self::load(goals, goal_id)?;
        let mut changed = stored.clone();
        let result = change(&mut changed);
        if changed == stored {
            return Ok(result);
        }
        goals.ledger().update_note(&format_key(goal_id), |note: &mut Option<Self>| {
            change(note.get_or_insert_default())
        })
    }

    /// Sets every count to zero.
    pub fn reset(&mut self) {
        *self = Self {
            reported_block_time: self.reported_block_time,
            reported_failures: mem::take(&mut self.reported_failures),
            ..Self::default()
        };
    }
}

fn format_key(goal_id: &str) -> String {
    format!("refusals {goal_id}")
}

#[test]
fn released_refusal_counters_round_trip() {
    crate::golden::assert_rows_round_trip::<RefusalCounters>(
        "SELECT value FROM notes WHERE key LIKE 'refusals %'",
    );
}
