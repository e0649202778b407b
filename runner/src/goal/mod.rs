//! Goals: criteria that are frozen in the ledger. An agent can request an evaluation, but cannot
//! mark a goal complete. [`Goals`] provides every operation.

mod base;
mod baseline;
mod complete;
mod config;
mod ledger;
mod lifecycle;
mod prune;
mod receipt;
mod record;
mod retention;
mod store;
mod submit;
mod summary;
mod ticket;

use std::path::{Path, PathBuf};

use donegate_core::evaluate::{Evaluator, Request};
use donegate_core::rules::submission::Submission;
use donegate_core::support::error::{Error, Result};
use donegate_core::support::text::format_one_line;
use donegate_core::support::workspace::Workspace;
use donegate_fs::{StateDirectory, Subdirectory};

pub(crate) use self::complete::Intent;
pub use self::complete::{Completion, Decision};
pub(crate) use self::config::CriteriaSource;
pub use self::config::GoalConfig;
use self::ledger::Ledger;
pub(crate) use self::ledger::{
    Json, QueryExt, convert_write_error, format_timestamp, get_unix_millis,
};
pub(crate) use self::lifecycle::MAX_OBJECTIVE_LENGTH;
pub use self::lifecycle::NewGoal;
pub use self::prune::Pruned;
pub(crate) use self::record::BLOCKED_BY_AGENT_REASON;
pub use self::record::{BlockedBy, Budget, Goal, GoalStatus, Origin};
pub use self::store::{Evaluation, LogEntry};
pub(crate) use self::store::{append_event, insert_config};
pub use self::submit::Submitted;
pub use self::summary::Summary;
pub(crate) use self::ticket::{
    Lock, Position, Spawn, TicketRow, WorkspaceLock, get_run_directory, is_driven, is_goal_locked,
    list_plan_tickets, load_ticket, resolve_goal, save_ticket, try_lock_goal,
};
use crate::policy::grants::Grants;

/// The goals in one state directory. Calls block. Any number of processes may share the directory.
pub struct Goals {
    state: PathBuf,
    ledger: Ledger,
    evaluator: Evaluator,
}

/// A snapshot of a goal and of the inputs to its evaluation.
#[derive(Clone, Debug)]
pub struct GoalSnapshot {
    /// The goal when the snapshot was taken.
    pub goal: Goal,
    /// Its frozen configuration.
    pub terms: GoalConfig,
    /// Its latest valid submission.
    pub submission: Option<Submission>,
}

impl GoalSnapshot {
    /// Builds a request with the capabilities that `grants` allow. Relative paths in `grants.flags`
    /// are resolved against `directory`.
    pub fn request(&self, grants: &Grants, directory: &Path) -> Result<Request> {
        let workspace =
            Workspace { root: self.goal.workspace.clone(), start: directory.to_owned() };
        grants.build_request(&workspace, Some(&self.terms.settings))
    }

    /// Sets the goal's workspace and submission in `request`, and restricts it to the frozen
    /// capabilities.
    pub(crate) fn bind_request(&self, request: Request) -> Request {
        Request {
            workspace: self.goal.workspace.clone(),
            submission: self.submission.clone(),
            ..self.terms.restrict_request(request)
        }
    }
}

impl Goals {
    /// Opens or creates the ledger in `state`, normally the result of
    /// [`state_dir`](crate::state_dir).
    pub fn open(state: &Path) -> Result<Self> {
        Ok(Self {
            state: state.to_owned(),
            ledger: Ledger::open(state)?,
            evaluator: Evaluator::new(state),
        })
    }

    /// Returns `false` only if `workspace` has no open goal. Costs one `stat` and does not open the
    /// ledger.
    pub(crate) fn may_have_open_goal(state: &Path, workspace: &Path) -> bool {
        get_marker_path(state, workspace).exists()
    }

    pub(crate) fn state(&self) -> &Path {
        &self.state
    }

    pub(crate) fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub(crate) fn evaluator(&mut self) -> &mut Evaluator {
        &mut self.evaluator
    }

    /// Returns the goal whose id equals `id`.
    pub fn get(&self, id: &str) -> Result<Goal> {
        Ok(store::load_goal(self.ledger.db(), id)?.apply_time_budget())
    }

    /// Loads the goal `id` with its frozen configuration and submission.
    pub fn case(&self, id: &str) -> Result<GoalSnapshot> {
        let goal = self.get(id)?;
        let db = self.ledger.db();
        let submission = goal.submission.map(|id| store::load_submission(db, id)).transpose()?;
        Ok(GoalSnapshot { terms: store::load_config(db, goal.terms)?, submission, goal })
    }

    /// Returns the goals of `workspace`, or of all workspaces for `None`, oldest first.
    pub fn list(&self, workspace: Option<&Path>) -> Result<Vec<Goal>> {
        match workspace {
            Some(workspace) => {
                self.select_goals("workspace = ? ORDER BY rowid", [store::encode_path(workspace)])
            }
            None => self.select_goals("true ORDER BY rowid", []),
        }
    }

    /// Returns the active, paused and blocked goals of `workspace`, oldest first, excluding session
    /// gates.
    pub(crate) fn list_open(&self, workspace: &Path) -> Result<Vec<Goal>> {
        self.select_goals(
            &format!("{} ORDER BY +rowid", store::OPEN_GOALS_CONDITION),
            [store::encode_path(workspace)],
        )
    }

    /// Returns the goal, in any workspace, whose id starts with `prefix`. Several matches are an
    /// error.
    pub fn find(&self, prefix: &str) -> Result<Goal> {
        let prefix = prefix.trim().to_lowercase();
        let goals =
            self.select_goals("id >= ?1 AND id < ?1 || 'z' AND ?1 != '' LIMIT 100", [&prefix])?;
        require_at_most_one(goals, || {
            format!("several goals have an id that starts with `{prefix}`")
        })?
        .ok_or_else(|| store::build_unknown_goal_error(&prefix))
    }

    /// Returns the default goal of `workspace`: the only open goal, preferring a status in
    /// `preferred`, or else the goal with the latest event.
    pub(crate) fn find_default(&self, workspace: &Path, preferred: &[GoalStatus]) -> Result<Goal> {
        let (first, others): (Vec<_>, Vec<_>) = self
            .list_open(workspace)?
            .into_iter()
            .partition(|goal| preferred.contains(&goal.status));
        let open = if first.is_empty() { others } else { first };
        if let Some(goal) =
            require_at_most_one(open, || format!("{} has several open goals", workspace.display()))?
        {
            return Ok(goal);
        }
        let latest = self
            .select_goals(
                "workspace = ? ORDER BY (SELECT max(id) FROM events WHERE goal = goals.id) DESC LIMIT 1",
                [store::encode_path(workspace)],
            )?
            .pop();
        latest.ok_or_else(|| {
            Error::invalid(format!(
                "{} has no goal; create one with `donegate goal new TEXT`",
                workspace.display()
            ))
        })
    }

    /// Returns the events of the goal `id`, oldest first.
    pub fn list_events(&self, id: &str) -> Result<Vec<LogEntry>> {
        store::list_events(self.ledger.db(), id)
    }

    /// Returns the evaluation `id`, which comes from a [`Goal`] or a [`LogEntry`].
    pub fn load_evaluation(&self, id: i64) -> Result<Evaluation> {
        store::load_evaluation(self.ledger.db(), id)
    }

    /// Returns the latest evaluation, of the tree with the digest `tree`, for any goal whose checks
    /// start in the same directory as those of `goal`.
    pub(crate) fn find_latest_evaluation(
        &self,
        goal: &Goal,
        tree: &str,
    ) -> Result<Option<Evaluation>> {
        let id = store::find_latest_evaluation(self.ledger.db(), goal, tree)?;
        id.map(|id| self.load_evaluation(id)).transpose()
    }

    fn select_goals(
        &self,
        condition: &str,
        parameters: impl rusqlite::Params,
    ) -> Result<Vec<Goal>> {
        Ok(store::select_goals(self.ledger.db(), condition, parameters)?
            .into_iter()
            .map(Goal::apply_time_budget)
            .collect())
    }
}

/// Returns the only element of `goals`, if any. The error for several lists them.
fn require_at_most_one(
    mut goals: Vec<Goal>,
    problem: impl FnOnce() -> String,
) -> Result<Option<Goal>> {
    const MAX_LISTED_GOALS: usize = 30;
    if goals.len() <= 1 {
        return Ok(goals.pop());
    }
    let line = |goal: &Goal| {
        format!("\n  {}  {}  {}", goal.id, goal.status, format_one_line(&goal.objective, 80))
    };
    let listed: String = goals.iter().take(MAX_LISTED_GOALS).map(line).collect();
    let more = if goals.len() > MAX_LISTED_GOALS {
        "\n  and more, which `donegate goal list` shows"
    } else {
        ""
    };
    Err(Error::invalid(format!("{}; specify one:{listed}{more}", problem())))
}

/// Returns the path of the file that exists while `workspace` has an open goal.
fn get_marker_path(state: &Path, workspace: &Path) -> PathBuf {
    StateDirectory::new(state).get_entry_path(Subdirectory::OpenGoalMarkers, workspace)
}
