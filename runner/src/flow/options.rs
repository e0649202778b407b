//! The inputs of a run, and the events that it emits.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use donegate_core::report::Report;
use donegate_core::support::time_limit::TimeLimit;
use donegate_core::support::workspace::Workspace;
use donegate_host::Cancel;

use super::worker::WorkerOptions;
use crate::goal::Spawn;
use crate::policy::grants::Grants;

/// The tickets to run. The default is the workspace's goal.
#[derive(Clone, Copy, Debug, Default)]
pub struct Target<'a> {
    /// A goal or ticket id. A ticket's dependencies run too.
    pub id: Option<&'a str>,
    pub states: Option<&'a Path>,
    pub plan: Option<&'a Path>,
}

#[derive(Clone, Debug)]
pub struct Options {
    /// The directory that [`state_dir`](donegate_core::support::state::state_dir) returns.
    pub state_directory: PathBuf,
    pub workspace: Workspace,
    pub worker: WorkerOptions,
    pub jobs: NonZeroUsize,
    /// The maximum number of moves per ticket per run.
    pub max_moves: u32,
    /// Cancels the plan's existing goals, and creates new ones.
    pub restart: bool,
    /// Accepts a flow definition that changed during a run.
    pub amend: bool,
    /// Runs a standalone goal's worker before any evaluation, even with no attempt left.
    pub at_least_once: bool,
    /// The absolute path of a standalone goal's result file.
    pub result: Option<PathBuf>,
    /// `grants`, `timeout` and `deadline` apply to checks. Workers have the user's permissions.
    pub grants: Grants,
    pub timeout: Option<TimeLimit>,
    pub deadline: Option<TimeLimit>,
    pub cancel: Cancel,
}

/// A ticket's progress event.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// `report` is the evaluation that caused this spawn.
    Spawning {
        spawn: &'a Spawn,
        last_attempt: u32,
        report: Option<&'a Report>,
    },
    Output(&'a [u8]),
    Ended(&'a Spawn),
    Evaluating {
        state: &'a str,
        event: donegate_core::report::Event<'a>,
    },
    /// The tree changed during the evaluation, which is repeated.
    TreeChanged {
        state: &'a str,
    },
    Moved {
        from: &'a str,
        to: &'a str,
        cause: &'a str,
    },
    Sleeping {
        state: &'a str,
        wait: Duration,
    },
    Notice(&'a str),
    /// The thread has released the ticket.
    Released,
}

/// Receives each event with the ticket's name, on the thread that runs the ticket.
pub type EventHandler<'a> = &'a (dyn Fn(&str, Event<'_>) + Sync);
