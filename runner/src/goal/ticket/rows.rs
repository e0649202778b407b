//! The ledger's `tickets` table. Writes require a transaction.

use std::path::{Path, PathBuf};

use donegate_core::support::error::{Error, Result};
use rusqlite::{Connection, Params, Transaction};

use super::position::Position;
use crate::goal::Goals;
use crate::goal::ledger::{Json, convert_sql_error};
use crate::goal::record::Goal;
use crate::goal::store::encode_path;

/// A goal that a loop has started.
#[derive(Clone, Debug)]
pub struct TicketRow {
    pub goal: String,
    /// Its id in a plan, such as `shop.2`.
    pub name: Option<String>,
    pub plan: Option<PathBuf>,
    /// The states file, unless the flow is the built-in one.
    pub flow: Option<PathBuf>,
    pub position: Position,
}

impl TicketRow {
    /// Whether only its flow can complete it, even while no loop runs.
    pub fn is_in_a_flow(&self) -> bool {
        self.plan.is_some() || self.flow.is_some()
    }
}

fn select_rows(
    db: &Connection,
    condition: &str,
    parameters: impl Params,
) -> Result<Vec<TicketRow>> {
    let mut query = db
        .prepare_cached(&format!(
            "SELECT goal, name, plan, flow, position FROM tickets WHERE {condition}"
        ))
        .map_err(convert_sql_error)?;
    let path = |text: Option<String>| text.map(PathBuf::from);
    let rows = query
        .query_map(parameters, |row| {
            let (goal, name, plan, flow, Json(position)) = row.try_into()?;
            Ok(TicketRow { goal, name, plan: path(plan), flow: path(flow), position })
        })
        .map_err(convert_sql_error)?;
    rows.collect::<Result<_, _>>().map_err(convert_sql_error)
}

pub fn load_ticket(db: &Connection, goal: &str) -> Result<Option<TicketRow>> {
    Ok(select_rows(db, "goal = ?", [goal])?.pop())
}

pub fn list_plan_tickets(db: &Connection, plan: &Path) -> Result<Vec<TicketRow>> {
    select_rows(db, "plan = ? AND name NOTNULL", [encode_path(plan)])
}

pub fn save_ticket(db: &Transaction, row: &TicketRow) -> Result<()> {
    let values = (
        &row.goal,
        &row.name,
        row.plan.as_deref().map(encode_path),
        row.flow.as_deref().map(encode_path),
        Json(&row.position),
    );
    db.prepare_cached("INSERT INTO tickets VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (goal) DO UPDATE SET name = ?2, flow = ?4, position = ?5").map_err(convert_sql_error)?.execute(values).map_err(convert_sql_error)?;
    Ok(())
}

/// Resolves `id`, a ticket name or a goal id prefix, in the workspace at `root`.
pub fn resolve_goal(
    goals: &Goals,
    root: impl FnOnce() -> Result<PathBuf>,
    id: &str,
) -> Result<Goal> {
    if !id.contains('.') {
        return goals.find(id);
    }
    let root = root()?;
    let mut matches = Vec::new();
    for row in select_rows(goals.ledger().db(), "name = ?", [id.trim()])? {
        let goal = goals.get(&row.goal)?;
        matches.extend(
            row.plan
                .filter(|plan| plan.starts_with(&root) || root.starts_with(&goal.workspace))
                .map(|plan| (goal, plan)),
        );
    }
    if matches.len() > 1 {
        let lines: String = matches
            .iter()
            .map(|(goal, plan)| format!("\n  {}  {}", goal.id, plan.display()))
            .collect();
        return Err(Error::invalid(format!(
            "several plans have a ticket `{id}`; name its goal:{lines}"
        )));
    }
    let missing = || {
        Error::invalid(format!(
            "{} has no ticket `{id}`; `donegate goal list` shows them",
            root.display()
        ))
    };
    matches.pop().map(|(goal, _)| goal).ok_or_else(missing)
}
