//! Queries for the goal tables. The functions that write require a transaction.

use std::path::Path;

use donegate_core::report::Report;
use donegate_core::rules::submission::Submission;
use donegate_core::support::error::{Context, Error, Result};
use rusqlite::{Connection, Params, Transaction};
use serde::Serialize;
use serde_json::Value;

use super::config::GoalConfig;
use super::ledger::{Json, QueryExt, get_unix_millis};
use super::record::{Goal, Origin};

/// Selects the open goals of a workspace, excluding session gates.
pub(super) const OPEN_GOALS_CONDITION: &str =
    "workspace = ? AND status IN ('active', 'paused', 'blocked') AND standing = 0";

/// An event in a goal's log.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LogEntry {
    /// The event id. For an `evaluated` event, it is also the evaluation id.
    pub id: i64,
    /// Milliseconds since the Unix epoch.
    pub at: i64,
    /// `created`, `evaluated`, `submitted`, `amended`, a new status, and so on.
    pub kind: String,
    /// A JSON object whose fields depend on `kind`.
    pub detail: Value,
}

/// One recorded evaluation.
#[derive(Clone, Debug, PartialEq)]
pub struct Evaluation {
    /// The report, with the output of the checks unless `pruned` is set.
    pub report: Report,
    /// The digest of the evaluated tree, if the criteria read the workspace.
    pub tree: Option<String>,
    /// The id of the frozen configuration that was used.
    pub terms: i64,
    /// The id of the evaluated submission.
    pub submission: Option<i64>,
    /// Whether the checks' output has been pruned from the report.
    pub pruned: bool,
}

pub(crate) fn encode_path(workspace: &Path) -> String {
    workspace.to_string_lossy().into_owned()
}

pub(super) fn build_unknown_goal_error(id: &str) -> Error {
    Error::invalid(format!("no goal has the id `{id}`; `donegate goal list` shows them"))
}

pub(crate) fn select_goals(
    db: &Connection,
    condition: &str,
    parameters: impl Params,
) -> Result<Vec<Goal>> {
    let query = format!("SELECT state FROM goals WHERE {condition}");
    db.fetch_all(&query, parameters, |row| {
        row.get(0).map(|Json(goal)| Goal::migrate_blocked_by(goal))
    })
}

pub(crate) fn load_goal(db: &Connection, id: &str) -> Result<Goal> {
    select_goals(db, "id = ?", [id])?.pop().ok_or_else(|| build_unknown_goal_error(id))
}

pub(super) fn save_goal(db: &Transaction, goal: &Goal) -> Result<()> {
    let upsert = "INSERT INTO goals VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                  ON CONFLICT DO UPDATE SET status = ?3, proof = ?5, state = ?6";
    let status = goal.status.to_string();
    let is_session_gate = goal.origin == Origin::SessionGate;
    db.run_statement(
        upsert,
        (&goal.id, encode_path(&goal.workspace), status, is_session_gate, goal.proof, Json(goal)),
    )
}

/// Appends an event to the log of `goal`, and returns the event's id.
pub fn append_event(db: &Transaction, goal: &str, kind: &str, detail: Value) -> Result<i64> {
    let insert = "INSERT INTO events (goal, at, kind, detail) VALUES (?, ?, ?, ?)";
    db.insert_row(insert, (goal, get_unix_millis(), kind, Json(detail)))
}

pub(super) fn list_events(db: &Connection, goal: &str) -> Result<Vec<LogEntry>> {
    let query = "SELECT id, at, kind, detail FROM events WHERE goal = ? ORDER BY id";
    db.fetch_all(query, [goal], |row| {
        let (id, at, kind, Json(detail)) = row.try_into()?;
        Ok(LogEntry { id, at, kind, detail })
    })
}

pub fn insert_config(db: &Transaction, terms: &GoalConfig) -> Result<i64> {
    db.insert_row("INSERT INTO terms (frozen) VALUES (?)", [Json(terms)])
}

/// Returns the configuration id of a recent session gate of `workspace` whose configuration equals
/// `terms`.
pub(super) fn find_session_gate_config(
    db: &Connection,
    workspace: &Path,
    terms: &GoalConfig,
) -> Result<Option<i64>> {
    let query = "SELECT id FROM terms WHERE frozen = ? AND id IN
                 (SELECT state ->> 'terms' FROM goals WHERE workspace = ? AND standing ORDER BY rowid DESC LIMIT 64)";
    db.fetch_optional(query, (Json(terms), encode_path(workspace)), |row| row.get(0))
}

pub(crate) fn load_config(db: &Connection, id: i64) -> Result<GoalConfig> {
    let Json(terms) =
        db.fetch_one("SELECT frozen FROM terms WHERE id = ?", [id], |row| row.get(0))?;
    Ok(terms)
}

pub(super) fn add_submission(db: &Transaction, id: i64, submission: &Submission) -> Result<()> {
    db.run_statement(
        "INSERT INTO submissions VALUES (?, ?, ?)",
        (id, submission.cid(), submission.text()),
    )
}

pub(super) fn load_submission(db: &Connection, id: i64) -> Result<Submission> {
    let (cid, text): (String, String) =
        db.fetch_one("SELECT cid, output FROM submissions WHERE id = ?", [id], |row| {
            row.try_into()
        })?;
    Submission::restore(&text, cid).or_fault("the ledger's submission is damaged")
}

/// Stores `report` and its output in separate tables. `report` is restored before this returns.
pub(super) fn add_evaluation(
    db: &Transaction,
    id: i64,
    evaluated_goal: &Goal,
    tree: Option<&str>,
    report: &mut Report,
) -> Result<()> {
    let mut streams = vec![Default::default(); report.checks.len()];
    swap_streams(report, &mut streams);
    let row = (id, evaluated_goal.terms, evaluated_goal.submission, tree, Json(&*report));
    let added = db.run_statement("INSERT INTO evaluations VALUES (?, ?, ?, ?, ?)", row);
    let added = added
        .and_then(|()| db.run_statement("INSERT INTO outputs VALUES (?, ?)", (id, Json(&streams))));
    swap_streams(report, &mut streams);
    added
}

pub(crate) fn load_evaluation(db: &Connection, id: i64) -> Result<Evaluation> {
    let query = "SELECT terms, submission, tree, report, streams FROM evaluations LEFT JOIN outputs ON evaluation = id WHERE id = ?";
    let row = db.fetch_optional(query, [id], |row| row.try_into())?;
    let (terms, submission, tree, Json(mut report), streams): (_, _, _, _, Option<Json<Vec<_>>>) =
        row.ok_or_else(|| {
            Error::invalid(format!(
                "entry {id} is not an evaluation; `donegate goal log` lists them"
            ))
        })?;
    Report::migrate_violations(&mut report);
    let pruned = streams.is_none();
    if let Some(Json(mut streams)) = streams {
        swap_streams(&mut report, &mut streams);
    }
    Ok(Evaluation { report, tree, terms, submission, pruned })
}

pub(super) fn find_latest_evaluation(
    db: &Connection,
    goal: &Goal,
    tree: &str,
) -> Result<Option<i64>> {
    // The same command is another check in another directory.
    let query = "SELECT id FROM evaluations JOIN events USING (id)
                 WHERE tree = ? AND (SELECT workspace FROM goals WHERE goals.id = goal) = ?
                 AND (terms = ?3 OR (SELECT count(DISTINCT frozen ->> '$.gate.start') FROM terms
                     WHERE terms.id IN (evaluations.terms, ?3)) = 1)
                 ORDER BY id DESC LIMIT 1";
    db.fetch_optional(query, (tree, encode_path(&goal.workspace), goal.terms), |row| row.get(0))
}

fn swap_streams(report: &mut Report, streams: &mut [(String, String)]) {
    for (check, (stdout, stderr)) in report.checks.iter_mut().zip(streams) {
        std::mem::swap(&mut check.stdout, stdout);
        std::mem::swap(&mut check.stderr, stderr);
    }
}

#[test]
fn released_goals_and_reports_round_trip() {
    use crate::golden::assert_rows_round_trip;
    assert_rows_round_trip::<Goal>("SELECT state FROM goals");
    assert_rows_round_trip::<GoalConfig>("SELECT frozen FROM terms");
    assert_rows_round_trip::<Report>("SELECT report FROM evaluations");
}

#[test]
fn released_goal_blocked_by_its_agent_is_migrated() {
    let (_directory, database) = crate::golden::open_ledger();
    let blocked = select_goals(&database, "status = 'blocked' ORDER BY rowid", []).unwrap();
    let blockers: Vec<_> = blocked.iter().map(|goal| goal.blocked_by).collect();
    assert_eq!(blockers, [None, Some(super::record::BlockedBy::Agent)]);
}

#[test]
fn released_reports_get_structured_violations() {
    let (_directory, database) = crate::golden::open_ledger();
    let ids =
        select_goals(&database, "true", []).unwrap().into_iter().filter_map(|goal| goal.evaluation);
    let reports: Vec<_> = ids.map(|id| load_evaluation(&database, id).unwrap().report).collect();
    assert!(reports.iter().any(|report| !report.owed.is_empty()));
    for report in reports {
        let lines: Vec<_> = report.violations.iter().map(ToString::to_string).collect();
        assert_eq!(lines, report.owed);
    }
}
