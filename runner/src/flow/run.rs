//! One run of the loop: selects the tickets, and runs them on a thread pool.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, PoisonError};

use donegate_core::support::error::{Error, Exit, Result};
use donegate_host::Host;

use super::checksum::DefinitionChecksum;
use super::decision::queue::{SuspendReason, select_required_tickets};
use super::definition::Flow;
use super::drive::Driver;
use super::machine::CANCELLED;
use super::options::{Event, EventHandler, Options, Target};
use super::plan::{Dependencies, Plan, Task};
use super::schedule::Scheduler;
use super::status::{Outcome, Summary, TicketStatus};
use super::tickets::{self, Ticket};
use super::worker::Worker;
use crate::goal::{self, Goals, TicketRow, resolve_goal};

/// Runs workers until every ticket has ended or cannot continue.
pub fn run_loop(target: Target, options: &Options, on_event: EventHandler) -> Result<Summary> {
    let root = &options.workspace.root;
    let names_files = target.states.is_some() || target.plan.is_some();
    let named_flow =
        names_files.then(|| Flow::find(target.states, target.plan, root)).transpose()?;
    let goals = &mut Goals::open(&options.state_directory)?;
    goals.ledger().require_writable()?;
    let in_plan = |id: &str| {
        named_flow
            .as_ref()
            .and_then(|flow| flow.plan.as_ref())
            .is_some_and(|plan| plan.find_ticket_index(id).is_some())
    };
    let goal = match target.id {
        Some(id) if !in_plan(id) => Some(resolve_goal(goals, || Ok(root.clone()), id)?.id),
        None if !names_files => Some(tickets::resolve_default_goal(goals, options)?.id),
        _ => None,
    };
    let row = goal
        .as_ref()
        .map(|goal| goal::load_ticket(goals.ledger().db(), goal))
        .transpose()?
        .flatten();
    let mut flow = named_flow.map_or_else(|| Flow::from_row(row.as_ref(), root), Ok)?;
    if goal.is_some() && row.as_ref().is_none_or(|row| row.plan.is_none()) {
        flow.plan = None;
    }
    let workers = resolve_workers(&flow, options)?;
    let checksum = DefinitionChecksum::verify(&flow, goals, options.amend)?;

    let (mut tickets, mut dependencies) = match (&flow.plan, &goal) {
        (Some(plan), _) => {
            let import = tickets::import_plan(&flow, plan, goals, options)?;
            for name in &import.edited {
                on_event(
                    name,
                    Event::Notice(
                        "the ledger, not the plan, determines its state; `donegate goal move` moves it",
                    ),
                );
            }
            (import.tickets, flow.dependencies.clone())
        }
        (None, Some(goal)) => (vec![Ticket::from_goal(goal)], Vec::new()),
        (None, None) => {
            (tickets::list_workspace_tickets(&flow, goals, &options.workspace)?, Vec::new())
        }
    };
    dependencies.resize(tickets.len(), Dependencies::default());
    if let Some((plan, id)) =
        flow.plan.as_ref().zip(row.as_ref().and_then(|row| row.name.as_deref()).or(target.id))
    {
        let selected = plan.find_ticket_index(id).ok_or_else(|| {
            Error::invalid(format!("`{id}` is not a ticket of {}", plan.file.display()))
        })?;
        (tickets, dependencies) = select_required_tickets(selected, &dependencies)
            .into_iter()
            .map(|(index, dependencies)| (tickets[index].clone(), dependencies))
            .unzip();
    }

    checksum.store(goals)?;
    let statuses: Vec<_> = tickets.iter().map(|_| Mutex::default()).collect();
    let scheduler = Scheduler::new(&dependencies, &options.cancel);
    let threads = options.jobs.get().min(tickets.len());
    let drivers = (0..threads).map(|_| {
        Ok(Driver {
            flow: &flow,
            workers: &workers,
            options,
            on_event,
            goals: Goals::open(&options.state_directory)?,
            host: Host::new(&options.state_directory),
        })
    });
    let drivers = drivers.collect::<Result<Vec<_>>>()?;
    std::thread::scope(|scope| {
        for driver in drivers {
            scope.spawn(|| run_thread(driver, &scheduler, &tickets, &statuses));
        }
    });
    checksum.remove_if_unchanged(goals)?;

    let statuses = statuses
        .into_iter()
        .map(|status| status.into_inner().unwrap_or_else(PoisonError::into_inner));
    let mut statuses: Vec<TicketStatus> = statuses.collect();
    for index in 0..tickets.len() {
        if statuses[index].outcome == Outcome::Waiting && statuses[index].reason.is_none() {
            statuses[index].reason =
                Some(describe_pending_dependencies(&dependencies[index], &tickets, &statuses));
        }
        update_from_ledger(&mut statuses[index], &tickets[index], &flow, goals)?;
    }
    if let Some(plan) = flow.plan.as_ref().filter(|_| target.id.is_none() && goal.is_none()) {
        statuses.extend(list_added_tickets(plan));
    }
    let goal = goal.filter(|_| tickets.len() == 1).map(|goal| goals.get(&goal)).transpose()?;
    Ok(Summary { tickets: statuses, goal })
}

fn resolve_workers<'a>(flow: &'a Flow, options: &Options) -> Result<HashMap<&'a str, Worker>> {
    if flow.plan.is_none() && options.restart {
        return Err(Error::invalid(
            "--restart is for a plan; for a goal, create a new one or use `donegate goal retry`",
        ));
    }
    if !flow.is_standalone() && options.result.is_some() {
        return Err(Error::invalid(
            "--result is for a standalone goal; in a flow each result is runtime/results/TICKET.md",
        ));
    }
    if !flow.is_standalone() && options.at_least_once {
        return Err(Error::invalid(
            "--at-least-once is for a standalone goal; in a flow, give the state an output of its own",
        ));
    }
    if flow.is_standalone() && options.worker.command.is_empty() {
        return Err(Error::invalid(
            "name the worker after `--`, as in `donegate loop -- claude -p`",
        ));
    }
    let working = flow.machine.states.iter().filter(|(_, state)| state.has_worker());
    working
        .map(|(name, _)| {
            Ok((
                name.as_str(),
                Worker::from_state(&flow.machine, name, &flow.settings, &options.worker)?,
            ))
        })
        .collect()
}

fn run_thread<'a>(
    mut driver: Driver<'a>,
    scheduler: &'a Scheduler<'a>,
    tickets: &'a [Ticket<'a>],
    statuses: &[Mutex<TicketStatus>],
) {
    while let Some(mut lease) = scheduler.acquire_ticket() {
        let ticket = &tickets[lease.index];
        let status = &mut *statuses[lease.index].lock().unwrap_or_else(PoisonError::into_inner);
        let Some(goal) = &ticket.goal else {
            status.outcome = Outcome::Closed;
            let start = ticket.task.and_then(|task| driver.flow.get_start_position(task).ok());
            status.state = start.map(|start| start.state).unwrap_or_default();
            lease.suspend_reason = SuspendReason::Ended { cancelled: status.state == CANCELLED };
            continue;
        };
        lease.suspend_reason = driver.run_ticket(ticket, goal, status).unwrap_or_else(|error| {
            status.outcome = match error.get_exit_code() {
                _ if driver.options.cancel.is_cancelled() => Outcome::Interrupted,
                Exit::Invalid => Outcome::Invalid,
                Exit::Fault => Outcome::Error,
                Exit::Complete | Exit::Incomplete => Outcome::Stuck,
            };
            status.reason = Some(error.to_string());
            SuspendReason::Halted
        });
        status.violations =
            status.report.as_ref().map(|report| report.owed.clone()).unwrap_or_default();
        // The ledger has every report, and a large plan's would not fit in memory.
        status.report.take_if(|_| tickets.len() > 1);
        (driver.on_event)(&ticket.name, Event::Released);
    }
}

/// Returns the tickets that were added to `plan` during the run, which make the run incomplete.
fn list_added_tickets(plan: &Plan) -> Vec<TicketStatus> {
    let known: HashSet<_> = plan.tasks.iter().map(|task| &task.id).collect();
    let tasks = Plan::read(&plan.file).map(|plan| plan.tasks).unwrap_or_default();
    let added = |task: Task| TicketStatus {
        id: plan.get_ticket_name(&task),
        state: task.state.map(|(state, _)| state).unwrap_or_default(),
        reason: Some("for the next run, as it was added during this one".to_owned()),
        ..TicketStatus::default()
    };
    tasks.into_iter().filter(|task| !known.contains(&task.id)).map(added).collect()
}

/// Lists the dependencies that prevented a ticket from being scheduled.
fn describe_pending_dependencies(
    dependencies: &Dependencies,
    tickets: &[Ticket],
    statuses: &[TicketStatus],
) -> String {
    let is_pending = |&ticket: &usize| match statuses[ticket].outcome {
        Outcome::Complete | Outcome::Failed => false,
        Outcome::Closed => statuses[ticket].state == CANCELLED,
        _ => true,
    };
    let names: Vec<_> = dependencies
        .iter()
        .filter(is_pending)
        .take(10)
        .map(|ticket| tickets[ticket].name.as_str())
        .collect();
    if names.is_empty() { "for a free job".to_owned() } else { format!("for {}", names.join(", ")) }
}

/// Copies the ticket's stored position into `status`.
fn update_from_ledger(
    status: &mut TicketStatus,
    ticket: &Ticket,
    flow: &Flow,
    goals: &Goals,
) -> Result<()> {
    status.id = ticket.name.clone();
    status.goal = ticket.goal.clone();
    let row = ticket
        .goal
        .as_ref()
        .map(|goal| goal::load_ticket(goals.ledger().db(), goal))
        .transpose()?
        .flatten();
    match (row, ticket.task) {
        (Some(TicketRow { position, .. }), _) => {
            status.state = position.state;
            status.attempts = position.visit.used_attempts;
            status.log = position.visit.last.map(|last| last.log);
        }
        (None, Some(task)) => status.state = flow.get_start_position(task)?.state,
        (None, None) => {
            status.state = flow.machine.get_profile("task").initial.clone().unwrap_or_default()
        }
    }
    Ok(())
}
