//! The tickets of one run, and how a plan's tickets become goals.

use std::collections::HashMap;

use donegate_core::bundle::BundleStore;
use donegate_core::gate::Draft;
use donegate_core::support::error::{Error, Result};
use donegate_core::support::text::format_one_line;
use donegate_core::support::workspace::Workspace;
use serde_json::json;

use super::definition::Flow;
use super::options::Options;
use super::plan::{Plan, Task};
use crate::goal::{
    self, CriteriaSource, Goal, GoalConfig, GoalStatus, Goals, NewGoal, Origin, TicketRow,
    WorkspaceLock,
};

#[derive(Clone, Debug)]
pub struct Ticket<'a> {
    /// Its id in the plan, or else its goal's.
    pub name: String,
    /// A ticket that was final when its plan was first read has none.
    pub goal: Option<String>,
    pub task: Option<&'a Task>,
}

impl<'a> Ticket<'a> {
    pub fn from_goal(goal: &str) -> Self {
        Self { name: goal.to_owned(), goal: Some(goal.to_owned()), task: None }
    }

    pub fn from_row(row: &TicketRow, flow: &'a Flow) -> Self {
        let task = flow
            .plan
            .as_ref()
            .and_then(|plan| Some(&plan.tasks[plan.find_ticket_index(row.name.as_ref()?)?]));
        Self {
            name: row.name.as_ref().unwrap_or(&row.goal).clone(),
            goal: Some(row.goal.clone()),
            task,
        }
    }
}

pub struct Import<'a> {
    /// The plan's tickets in order, then the open tickets that were removed from the plan.
    pub tickets: Vec<Ticket<'a>>,
    /// Tickets whose `**State:**` has been changed to a state that they have never been in.
    pub edited: Vec<String>,
}

/// Creates a goal for each ticket that has none. The ledger then determines its position.
pub fn import_plan<'a>(
    flow: &'a Flow,
    plan: &'a Plan,
    goals: &mut Goals,
    options: &Options,
) -> Result<Import<'a>> {
    let is_inside = plan.get_root().starts_with(&options.workspace.root);
    let workspace = if is_inside {
        options.workspace.clone()
    } else {
        Workspace::discover(plan.get_root(), false)?
    };
    let terms = goals.freeze(
        &workspace,
        Draft::from_value("the ticket", json!({}))?.freeze()?,
        &options.grants,
    )?;
    goals.ledger().write(|db| {
        let mut known = HashMap::new();
        for row in goal::list_plan_tickets(db, &plan.file)? {
            known.extend(row.name.clone().map(|name| (name, row)));
        }
        let restarted = options.restart && !known.is_empty();
        for (name, row) in known.extract_if(|_, _| restarted) {
            if goal::is_goal_locked(&options.state_directory, &row.goal)? {
                return Err(Error::refused(format!(
                    "cannot restart while another loop drives {name}"
                )));
            }
            goal::save_ticket(db, &TicketRow { name: None, ..row.clone() })?;
            goals.cancel_in(db, &row.goal, "its plan was restarted".to_owned())?;
        }
        let mut import = Import { tickets: Vec::new(), edited: Vec::new() };
        let mut terms_id = None;
        for task in &plan.tasks {
            let name = plan.get_ticket_name(task);
            let mut position = flow.get_start_position(task)?;
            position.restarted = restarted;
            let goal = match known.remove(&name) {
                Some(row) => {
                    import.edited.extend(
                        (row.position.get_entry_count(&position.state) == 0).then(|| name.clone()),
                    );
                    Some(row.goal)
                }
                None if flow.machine.states[&position.state].is_final => None,
                None => {
                    let objective = format_one_line(&format!("{name}: {}", task.title), 1000);
                    let new = NewGoal {
                        objective,
                        workspace: workspace.root.clone(),
                        ..NewGoal::default()
                    };
                    let terms = *terms_id
                        .insert(terms_id.map_or_else(|| goal::insert_config(db, &terms), Ok)?);
                    let goal = goals.create_in(db, new, terms)?.id;
                    let name = Some(name.clone());
                    let plan = Some(plan.file.clone());
                    goal::save_ticket(
                        db,
                        &TicketRow {
                            goal: goal.clone(),
                            name,
                            plan,
                            flow: flow.file.clone(),
                            position,
                        },
                    )?;
                    Some(goal)
                }
            };
            import.tickets.push(Ticket { name, goal, task: Some(task) });
        }
        // Deleting a ticket from the plan must not complete it.
        for (name, row) in known {
            if goals.get(&row.goal)?.status.is_open() {
                import.tickets.push(Ticket { name, goal: Some(row.goal), task: None });
            }
        }
        import.tickets[plan.tasks.len()..].sort_by(|a, b| a.name.cmp(&b.name));
        Ok(import)
    })
}

/// The tickets of a states file that has no plan: the goals that are in it, and the open ones that
/// are in no flow.
pub fn list_workspace_tickets<'a>(
    flow: &Flow,
    goals: &Goals,
    workspace: &Workspace,
) -> Result<Vec<Ticket<'a>>> {
    let mut tickets = Vec::new();
    for goal in goals.list(Some(&workspace.root))? {
        let belongs = match goal::load_ticket(goals.ledger().db(), &goal.id)?
            .filter(TicketRow::is_in_a_flow)
        {
            Some(row) => row.plan.is_none() && row.flow == flow.file,
            None => goal.status.is_open() && goal.origin != Origin::SessionGate,
        };
        tickets.extend(belongs.then(|| Ticket::from_goal(&goal.id)));
    }
    if tickets.is_empty() {
        return Err(Error::invalid(
            "this flow has no tickets; add a plan such as shop.rhei.md to its directory, or create a goal with `donegate goal new TEXT`",
        ));
    }
    Ok(tickets)
}

/// Returns the workspace's goal. If there is none, or the tree has changed since the last one
/// completed, or `at_least_once` is set and none is open, creates one from the nearest `donegate.toml`.
pub fn resolve_default_goal(goals: &mut Goals, options: &Options) -> Result<Goal> {
    let Options { workspace, .. } = options;
    let _exclusive_lock = WorkspaceLock::new(&options.state_directory, &workspace.root)
        .lock_exclusive("choosing a goal", &options.cancel)?;
    if !goals.list_open(&workspace.root)?.is_empty() || workspace.find_criteria().is_none() {
        return goals.find_default(&workspace.root, &[GoalStatus::Active]);
    }
    if !options.at_least_once
        && let Some(latest) = goals
            .list(Some(&workspace.root))?
            .into_iter()
            .rfind(|goal| goal.origin != Origin::SessionGate)
        && (latest.status == GoalStatus::Cancelled
            || goals.summarize(goals.case(&latest.id)?)?.tree_changed == Some(false))
        && goal::load_ticket(goals.ledger().db(), &latest.id)?.is_none_or(|row| !row.is_in_a_flow())
    {
        return Ok(latest);
    }
    let source = CriteriaSource { directory: workspace.start.clone(), ..CriteriaSource::default() };
    let gate = source.load_gate(
        &workspace.root,
        &BundleStore::online(&options.state_directory, &crate::registry::OciRegistry),
    )?;
    let objective =
        gate.criteria().goal.clone().unwrap_or_else(|| "Make the project's checks pass".to_owned());
    let terms = goals.freeze(workspace, gate, &options.grants)?;
    let new = NewGoal { objective, workspace: workspace.root.clone(), ..NewGoal::default() };
    goals.create(new, &GoalConfig { source: Some(source), ..terms })
}
