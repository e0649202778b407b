//! Keeps the ledger, and the files that belong to goals, bounded without manual pruning.

use std::fs::{self, DirEntry};

use donegate_core::support::error::Result;
use donegate_fs::{StateDirectory, Subdirectory};
use rusqlite::Transaction;
use rusqlite::config::DbConfig;

use super::ledger::{QueryExt, convert_sql_error};
use super::record::{Goal, Origin};
use super::{Goals, store};

/// How many of a goal's latest evaluations retain their checks' output.
const OUTPUT_COUNT: usize = 10;
const EVALUATION_COUNT: usize = 100;
const SESSION_GATE_EVALUATION_COUNT: usize = 20;
/// The number of session gates that retain more than their latest evaluation.
const RECENT_SESSION_COUNT: u32 = 10;
/// The total for all goals, excluding proofs and the latest evaluations of open goals.
const MAX_OUTPUT_BYTES: u32 = 32 << 20;
/// The number of events between two passes over all goals.
const SWEEP_INTERVAL: i64 = 64;

impl Goals {
    /// Enforces the retention limits in the transaction that recorded `goal.evaluation`.
    pub(super) fn enforce_retention(&self, db: &Transaction, goal: &Goal) -> Result<()> {
        let is_session_gate = goal.origin == Origin::SessionGate;
        self.trim_history(
            db,
            goal,
            if is_session_gate { SESSION_GATE_EVALUATION_COUNT } else { EVALUATION_COUNT },
        )?;
        let needs_sweep = db.fetch_one(
            "SELECT coalesce(max(id), 0) / ?2 != ?1 / ?2 FROM evaluations WHERE id < ?1",
            (goal.evaluation, SWEEP_INTERVAL),
            |row| row.get(0),
        )?;
        if needs_sweep { self.sweep_all_goals(db) } else { Ok(()) }
    }

    /// Deletes the evaluations of `goal` before its latest `retained_count`, except its proof and
    /// any baseline, and the output of those before its latest [`OUTPUT_COUNT`].
    fn trim_history(&self, db: &Transaction, goal: &Goal, retained_count: usize) -> Result<()> {
        let query = "SELECT id, tree, evaluation NOTNULL FROM events JOIN evaluations USING (id)
                     LEFT JOIN outputs ON evaluation = id WHERE goal = ? ORDER BY events.id DESC";
        let evaluations: Vec<(i64, Option<String>, bool)> =
            db.fetch_all(query, [&goal.id], |row| row.try_into())?;
        // Oldest first, so that each deletion scans only the events since the previous one.
        for (index, (id, tree, has_output)) in evaluations.into_iter().enumerate().rev() {
            if goal.proof == Some(id) || index < retained_count.min(OUTPUT_COUNT) {
                continue;
            }
            if has_output {
                self.delete_output(db, id, tree.as_deref())?;
            }
            if index >= retained_count && !is_baseline(db, goal, id, tree.as_deref())? {
                delete_evaluation(db, goal, id)?;
            }
        }
        Ok(())
    }

    /// Deletes an evaluation's output, and its file list unless another evaluation shares that.
    fn delete_output(&self, db: &Transaction, id: i64, tree: Option<&str>) -> Result<()> {
        db.run_statement("DELETE FROM outputs WHERE evaluation = ?", [id])?;
        let query = "SELECT 1 FROM evaluations JOIN outputs ON evaluation = id WHERE tree = ?";
        if let Some(tree) = tree
            && !db.has_row(query, [tree])?
        {
            let trees = StateDirectory::new(&self.state).get_path(Subdirectory::RetainedTrees);
            // Only a passing evaluation has a file list.
            let _ = fs::remove_file(trees.join(tree));
        }
        Ok(())
    }

    fn sweep_all_goals(&self, db: &Transaction) -> Result<()> {
        let inactive_gates = "id IN (SELECT goal FROM evaluations JOIN events USING (id)
            WHERE (SELECT standing FROM goals WHERE goals.id = goal) GROUP BY goal HAVING count(*) > 1
            ORDER BY max(events.id) DESC LIMIT -1 OFFSET ?)";
        for goal in store::select_goals(db, inactive_gates, [RECENT_SESSION_COUNT])? {
            self.trim_history(db, &goal, 1)?;
        }
        db.run_statement(
            "DELETE FROM outputs WHERE evaluation IN (SELECT evaluation FROM (
                 SELECT evaluation, sum(octet_length(streams)) OVER (ORDER BY evaluation DESC) AS total FROM outputs
                 WHERE evaluation NOT IN (SELECT proof FROM goals WHERE proof NOTNULL)
                 AND evaluation NOT IN (SELECT coalesce(state ->> 'evaluation', 0) FROM goals
                     WHERE status IN ('active', 'paused', 'blocked') AND NOT standing)
             ) WHERE total > ?)",
            [MAX_OUTPUT_BYTES],
        )?;

        StateDirectory::evict_among(Subdirectory::OutputLogs, self.list_output_logs()?.into_iter());
        let worker_logs = self.list_worker_logs("status IN ('complete', 'cancelled')")?;
        StateDirectory::evict_among(Subdirectory::Runs, worker_logs.into_iter());

        // The cache may contain the only copy of a bundle that a goal was frozen with.
        let query = "SELECT 1 FROM terms WHERE id IN (SELECT state ->> 'terms' FROM goals
            WHERE status IN ('active', 'paused', 'blocked') OR standing) AND instr(frozen, ?)";
        let bundles = StateDirectory::new(&self.state).list_entries(Subdirectory::Bundles);
        StateDirectory::evict_among(
            Subdirectory::Bundles,
            bundles.filter(|bundle| {
                db.has_row(query, [bundle.file_name().to_str()]).is_ok_and(|exists| !exists)
            }),
        );
        Ok(())
    }

    /// The files `output/GOAL.log` of the ledger's goals.
    pub(super) fn list_output_logs(&self) -> Result<Vec<DirEntry>> {
        self.list_goal_entries(Subdirectory::OutputLogs, ".log", "true")
    }

    /// The files `runs/GOAL/MOVES-STATE-ATTEMPT.log` of the goals that meet the SQL `condition`.
    pub(super) fn list_worker_logs(&self, condition: &str) -> Result<Vec<DirEntry>> {
        let is_worker_log = |name: &str| {
            let stem = name.strip_suffix(".log")?;
            let numbers = [stem.split_once('-')?.0, stem.rsplit_once('-')?.1];
            Some(numbers.iter().all(|number| number.parse::<u64>().is_ok()))
        };
        let directories = self.list_goal_entries(Subdirectory::Runs, "", condition)?;
        let files =
            directories.iter().flat_map(|entry| fs::read_dir(entry.path())).flatten().flatten();
        Ok(files
            .filter(|file| file.file_name().to_str().and_then(is_worker_log) == Some(true))
            .collect())
    }

    /// The entries of `subdirectory` named by `suffix` after the id of a goal that meets `condition`.
    fn list_goal_entries(
        &self,
        subdirectory: Subdirectory,
        suffix: &str,
        condition: &str,
    ) -> Result<Vec<DirEntry>> {
        let query = format!("SELECT 1 FROM goals WHERE id = ? AND {condition}");
        let directory = StateDirectory::new(&self.state).get_path(subdirectory);
        let mut entries = Vec::new();
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            if let Some(id) = entry.file_name().to_str().and_then(|name| name.strip_suffix(suffix))
                && self.ledger.db().has_row(&query, [id])?
            {
                entries.push(entry);
            }
        }
        Ok(entries)
    }
}

/// Whether a session's turn started from `tree`, and would be compared with evaluation `id`.
/// Without this exception, repeated evaluations would erase the record of the tests that passed.
fn is_baseline(db: &Transaction, goal: &Goal, id: i64, tree: Option<&str>) -> Result<bool> {
    let Some(tree) = tree else { return Ok(false) };
    let query = "SELECT 1 FROM notes WHERE key >= 'standing ' || ?1 || char(10)
                 AND key < 'standing ' || ?1 || char(11) AND value ->> 'tree' = ?2";
    Ok(store::find_latest_evaluation(db, goal, tree)? == Some(id)
        && db.has_row(query, (store::encode_path(&goal.workspace), tree))?)
}

/// Deletes evaluation `id` with its event. A session gate is reopened and completed on every turn,
/// so its earlier status changes are deleted too.
fn delete_evaluation(db: &Transaction, goal: &Goal, id: i64) -> Result<()> {
    // The triggers reject deletions from every other connection and statement.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false).map_err(convert_sql_error)?;
    let result = db.execute("DELETE FROM evaluations WHERE id = ?", [id]).and_then(|_| {
        db.execute(
            "DELETE FROM events WHERE goal = ?1 AND id <= ?2
                 AND (id = ?2 OR (?3 AND kind IN ('active', 'blocked', 'complete')))",
            (
                &goal.id,
                id,
                goal.origin == Origin::SessionGate && goal.proof.is_none_or(|proof| proof > id),
            ),
        )
    });
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, true).map_err(convert_sql_error)?;
    result.map(drop).map_err(convert_sql_error)
}
