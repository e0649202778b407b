//! Goal creation, and every change other than completion.

use std::fs;
use std::path::PathBuf;

use donegate_core::criteria::{self, SUBMIT_GATE_ID};
use donegate_core::support::error::{Error, Result};
use donegate_fs::StateDirectory;
use rusqlite::Transaction;
use serde_json::json;

use super::config::GoalConfig;
use super::ledger::{convert_write_error, get_unix_millis};
use super::record::GoalStatus::{self, Active, Blocked, Cancelled, Complete, Paused};
use super::record::{BlockedBy, Budget, Goal, Origin};
use super::{Goals, get_marker_path, store};

/// The maximum length of an objective, in UTF-16 code units.
pub const MAX_OBJECTIVE_LENGTH: usize = 4000;
const OPEN_STATUSES: &[GoalStatus] = &[Active, Paused, Blocked];

/// The parameters of [`Goals::create`].
#[derive(Clone, Debug, Default)]
pub struct NewGoal {
    /// The description of the goal: 1 to 4,000 UTF-16 code units.
    pub objective: String,
    /// The workspace's canonical root.
    pub workspace: PathBuf,
    /// The agent session to bind it to.
    pub session: Option<String>,
    /// The creator of the goal.
    pub origin: Origin,
    /// The turn and time limits.
    pub budget: Budget,
}

impl Goals {
    /// Creates an active goal with the frozen configuration `terms`.
    pub fn create(&self, new: NewGoal, terms: &GoalConfig) -> Result<Goal> {
        self.ledger.write(|db| {
            // Every session creates a session gate, usually with the previous one's configuration.
            let shared = match new.origin {
                Origin::SessionGate => store::find_session_gate_config(db, &new.workspace, terms)?,
                _ => None,
            };
            self.create_in(db, new, shared.map_or_else(|| store::insert_config(db, terms), Ok)?)
        })
    }

    /// [`Goals::create`] inside a transaction, with terms that are already stored.
    pub(crate) fn create_in(&self, db: &Transaction, new: NewGoal, terms: i64) -> Result<Goal> {
        let NewGoal { objective, workspace, session, origin, budget } = new;
        let objective = objective.trim().to_owned();
        if !(1..=MAX_OBJECTIVE_LENGTH).contains(&objective.encode_utf16().count()) {
            return Err(Error::invalid(format!(
                "the goal's objective must have 1 to {MAX_OBJECTIVE_LENGTH} characters"
            )));
        }
        if session.as_ref().is_some_and(|session| session.trim().is_empty()) {
            return Err(Error::invalid("the session id must not be empty"));
        }
        let id = loop {
            let id = format!("{:08x}", fastrand::u32(..));
            if store::select_goals(db, "id = ?", [&id])?.is_empty() {
                break id;
            }
        };
        let created = get_unix_millis();
        let goal = Goal {
            id,
            status: Active,
            reason: None,
            blocked_by: None,
            objective,
            workspace,
            session,
            origin,
            created,
            budget,
            turns_used: 0,
            active_ms: 0,
            since: created,
            terms,
            submission: None,
            submission_is_final: false,
            evaluation: None,
            proof: None,
        };
        self.create_marker(&goal)?;
        store::save_goal(db, &goal)?;
        store::append_event(
            db,
            &goal.id,
            "created",
            json!({"origin": origin, "session": goal.session, "turns": budget.turns, "time": budget.time}),
        )?;
        Ok(goal)
    }

    /// Replaces the frozen configuration of the goal `id`, and returns the goal and the diff lines.
    /// The submit gate cannot be removed.
    pub fn amend(&self, id: &str, terms: &GoalConfig) -> Result<(Goal, Vec<String>)> {
        self.change(id, |db, goal| {
            if (goal.origin, goal.status) == (Origin::SessionGate, Complete) {
                goal.proof = None;
                goal.set_status(Active, None);
            }
            goal.require_status(OPEN_STATUSES, "amend")?;
            let earlier = store::load_config(db, goal.terms)?;
            if criteria::requires_submission(earlier.gate.criteria()) && !criteria::requires_submission(terms.gate.criteria()) {
                return Err(Error::invalid(format!(
                    "the `{}` gate cannot be removed from a goal; keep its schema, or cancel the goal and create another",
                    SUBMIT_GATE_ID
                )));
            }
            let difference = terms.difference_from(&earlier);
            goal.terms = store::insert_config(db, terms)?;
            store::append_event(db, id, "amended", json!({"difference": difference}))?;
            Ok(difference)
        })
    }

    /// Pauses an active goal, which stops its time budget.
    pub fn pause(&self, id: &str, reason: Option<String>) -> Result<Goal> {
        self.change_status(id, &[Active, Paused], "pause", Paused, reason)
    }

    /// Blocks an active goal on behalf of a person.
    pub fn block(&self, id: &str, reason: Option<String>) -> Result<Goal> {
        self.block_by(id, BlockedBy::Person, reason)
    }

    /// Blocks an active goal. A goal that is already blocked keeps its reason.
    pub(crate) fn block_by(
        &self,
        id: &str,
        blocked_by: BlockedBy,
        reason: Option<String>,
    ) -> Result<Goal> {
        self.update(id, |_, goal| {
            goal.require_status(&[Active, Blocked], "block")?;
            if goal.status == Active {
                goal.block(blocked_by, reason);
            }
            Ok(())
        })
    }

    /// Cancels an open goal permanently.
    pub fn cancel(&self, id: &str, reason: Option<String>) -> Result<Goal> {
        self.change_status(id, &[Active, Paused, Blocked, Cancelled], "cancel", Cancelled, reason)
    }

    /// Cancels the goal inside a transaction, if it is still open.
    pub(crate) fn cancel_in(&self, db: &Transaction, id: &str, reason: String) -> Result<()> {
        let cancel = |goal: &mut Goal| {
            if goal.status.is_open() {
                goal.set_status(Cancelled, Some(reason));
            }
            Ok(())
        };
        self.change_in(db, id, cancel).map(drop)
    }

    /// Activates a paused or blocked goal, unless its budget is exhausted. A session gate, which is
    /// evaluated on every turn, is also resumed from `complete`.
    pub fn resume(&self, id: &str) -> Result<Goal> {
        self.update(id, |_, goal| {
            if (goal.origin, goal.status) != (Origin::SessionGate, Complete) {
                goal.require_status(OPEN_STATUSES, "resume")?;
            }
            if let Some(exhausted_limit) = goal.describe_exhausted_budget() {
                return Err(Error::refused(format!(
                    "cannot resume goal {id}: {exhausted_limit}; a person can raise it with `donegate goal resume --max-turns N --max-time TIME`"
                )));
            }
            goal.proof = None;
            goal.set_status(Active, None);
            Ok(())
        })
    }

    /// Sets the limits that are `Some` in `budget`, and leaves the others unchanged.
    pub fn set_budget(&self, id: &str, budget: Budget) -> Result<Goal> {
        self.update(id, |db, goal| {
            goal.require_status(OPEN_STATUSES, "set the budget of")?;
            goal.budget = Budget {
                turns: budget.turns.or(goal.budget.turns),
                time: budget.time.or(goal.budget.time),
            };
            store::append_event(db, id, "budget", json!(goal.budget))?;
            block_if_exhausted(goal);
            Ok(())
        })
    }

    /// Counts a finished turn, and blocks an active goal whose budget is then exhausted.
    pub fn record_turn(&self, id: &str) -> Result<Goal> {
        self.update(id, |_, goal| {
            goal.turns_used += 1;
            block_if_exhausted(goal);
            Ok(())
        })
    }

    fn change_status(
        &self,
        id: &str,
        from: &[GoalStatus],
        action: &str,
        to: GoalStatus,
        reason: Option<String>,
    ) -> Result<Goal> {
        self.update(id, |_, goal| {
            goal.require_status(from, action)?;
            if goal.status != to {
                goal.set_status(to, reason);
            }
            Ok(())
        })
    }

    fn update(
        &self,
        id: &str,
        change: impl FnOnce(&Transaction, &mut Goal) -> Result<()>,
    ) -> Result<Goal> {
        Ok(self.change(id, change)?.0)
    }

    /// Calls [`Goals::change_in`] in a new transaction, after applying the time budget.
    pub(crate) fn change<T>(
        &self,
        id: &str,
        change: impl FnOnce(&Transaction, &mut Goal) -> Result<T>,
    ) -> Result<(Goal, T)> {
        let changed = self.ledger.write(|db| {
            self.change_in(db, id, |goal| {
                *goal = goal.clone().apply_time_budget();
                Ok(())
            })?;
            self.change_in(db, id, |goal| change(db, goal))
        })?;
        self.remove_marker(&changed.0);
        Ok(changed)
    }

    /// Changes the stored goal, and logs its new status if it has one.
    pub(crate) fn change_in<T>(
        &self,
        db: &Transaction,
        id: &str,
        change: impl FnOnce(&mut Goal) -> Result<T>,
    ) -> Result<(Goal, T)> {
        let before = store::load_goal(db, id)?;
        let mut goal = before.clone();
        let result = change(&mut goal)?;
        if goal.status != before.status {
            self.create_marker(&goal)?;
            store::append_event(
                db,
                id,
                &goal.status.to_string(),
                json!({"reason": goal.reason, "proof": goal.proof}),
            )?;
        }
        if goal != before {
            store::save_goal(db, &goal)?;
        }
        Ok((goal, result))
    }

    /// Creates the marker file. Called before the commit, so that every open goal has one.
    fn create_marker(&self, goal: &Goal) -> Result<()> {
        let marker = get_marker_path(&self.state, &goal.workspace);
        if !goal.status.is_open() || goal.origin == Origin::SessionGate || marker.exists() {
            return Ok(());
        }
        StateDirectory::new(&self.state)
            .open_file(&marker)
            .map(drop)
            .map_err(|error| convert_write_error(&marker, error))
    }

    /// Removes the marker file after the commit. A stale marker only slows the hooks.
    pub(crate) fn remove_marker(&self, goal: &Goal) {
        if !goal.status.is_open() {
            let _ = self.ledger.write(|db| {
                if store::select_goals(
                    db,
                    &format!("{} LIMIT 1", store::OPEN_GOALS_CONDITION),
                    [store::encode_path(&goal.workspace)],
                )?
                .is_empty()
                {
                    let _ = fs::remove_file(get_marker_path(&self.state, &goal.workspace));
                }
                Ok(())
            });
        }
    }
}

fn block_if_exhausted(goal: &mut Goal) {
    if let Some(exhausted_limit) =
        goal.describe_exhausted_budget().filter(|_| goal.status == Active)
    {
        goal.block(BlockedBy::Budget, Some(exhausted_limit));
    }
}
