//! A ticket's position, as stored in the ledger. It is never inferred from workspace files.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use donegate_core::evaluate::WorkerExit;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Position {
    pub state: String,
    /// The number of moves so far, which identifies the visit.
    pub moves: u32,
    #[serde(rename = "entries")]
    entry_counts: BTreeMap<String, u32>,
    /// The modification time of a result file that this visit did not write.
    #[serde(rename = "old_result")]
    pub stale_result_mtime: Option<SystemTime>,
    /// The plan has run before, so existing outputs never permit skipping a worker.
    pub restarted: bool,
    pub arrival: Option<Arrival>,
    pub visit: Visit,
}

/// The move that began a visit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Arrival {
    pub from: String,
    /// The spawn whose exit selected the edge.
    pub spawn: Option<Spawn>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Visit {
    /// The number of spawns that were not interrupted.
    #[serde(rename = "spent")]
    pub used_attempts: u32,
    /// The state's `attempts` when a loop last loaded the ticket. `None` for a poll.
    pub budget: Option<u32>,
    /// Attempts that a person has added.
    pub granted: u32,
    /// The record to store if the loop is killed before its worker exits.
    pub running: Option<Spawn>,
    pub last: Option<Spawn>,
    /// When the last spawn's exit was rejected. Until then, the exit may still move the ticket.
    #[serde(rename = "refused_at")]
    pub rejected_at: Option<SystemTime>,
}

/// One run of a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spawn {
    pub state: String,
    pub moves: u32,
    /// Its number in the visit, from 1.
    pub attempt: u32,
    pub worker: String,
    pub log: PathBuf,
    pub started: String,
    pub duration_ms: Option<f64>,
    #[serde(rename = "ending")]
    pub exit: WorkerExit,
}

impl Spawn {
    pub fn is_charged(&self) -> bool {
        !matches!(self.exit, WorkerExit::Interrupted | WorkerExit::Killed)
    }
}

impl Visit {
    /// Returns the budget plus the granted attempts.
    pub fn get_attempt_limit(&self) -> Option<u32> {
        self.budget.map(|budget| budget.saturating_add(self.granted))
    }

    /// Grants one attempt if none remains, and returns the attempt limit.
    pub fn reserve_attempt(&mut self) -> u32 {
        let budget = self.budget.unwrap_or_default();
        self.granted =
            self.granted.max(self.used_attempts.saturating_add(1).saturating_sub(budget));
        budget.saturating_add(self.granted)
    }

    /// Returns the last spawn's exit, if it has not been evaluated.
    pub fn get_pending_exit(&self) -> Option<WorkerExit> {
        self.last
            .as_ref()
            .filter(|last| last.is_charged() && self.rejected_at.is_none())
            .map(|last| last.exit)
    }
}

impl Position {
    /// A ticket that starts in `state`, on its `visit_count`th entry.
    pub fn new(state: &str, visit_count: u32) -> Self {
        Self {
            state: state.to_owned(),
            moves: 0,
            entry_counts: BTreeMap::from([(state.to_owned(), visit_count)]),
            stale_result_mtime: None,
            restarted: false,
            arrival: None,
            visit: Visit::default(),
        }
    }

    pub fn get_entry_count(&self, state: &str) -> u32 {
        self.entry_counts.get(state).copied().unwrap_or(0)
    }

    pub fn get_visit_count(&self) -> u32 {
        self.get_entry_count(&self.state)
    }

    pub fn get_next_attempt(&self) -> u32 {
        self.visit.last.as_ref().map_or(1, |last| last.attempt + 1)
    }

    pub fn begin_spawn(&mut self, spawn: Spawn, result: &Path) {
        // A pre-existing result permits skipping the worker, but is stale once a worker has run.
        if self.visit.last.is_none() {
            self.stale_result_mtime = get_mtime(result);
        }
        self.visit.running = Some(spawn);
    }

    pub fn end_spawn(&mut self, spawn: Spawn) {
        self.visit.used_attempts += u32::from(spawn.is_charged());
        self.visit.running = None;
        self.visit.rejected_at = None;
        self.visit.last = Some(spawn);
    }

    pub fn enter_state(&mut self, state: &str, result: &Path) {
        let spawn = std::mem::take(&mut self.visit).last;
        if spawn.is_some() {
            self.stale_result_mtime = get_mtime(result);
        }
        let from = std::mem::replace(&mut self.state, state.to_owned());
        self.arrival = Some(Arrival { from, spawn });
        self.moves += 1;
        *self.entry_counts.entry(state.to_owned()).or_default() += 1;
    }
}

fn get_mtime(file: &Path) -> Option<SystemTime> {
    fs::metadata(file).and_then(|file| file.modified()).ok()
}

#[test]
fn released_positions_round_trip() {
    crate::golden::assert_rows_round_trip::<Position>("SELECT position FROM tickets");
}
