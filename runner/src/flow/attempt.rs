//! One attempt: from the prompt to the spawn record.

use std::fs;
use std::time::{Duration, Instant};

use donegate_core::evaluate::WorkerExit;
use donegate_core::support::error::{Context, Result};
use donegate_core::support::text::format_one_line;
use donegate_core::support::time_limit::TimeLimit;
use serde_json::json;

use super::context::TicketContext;
use super::drive::Driver;
use super::options::Event;
use super::prompt;
use super::spawn::{self, Log};
use super::status::TicketStatus;
use crate::goal::{
    self, BlockedBy, GoalStatus, Spawn, WorkspaceLock, convert_write_error, format_timestamp,
    get_unix_millis,
};

impl Driver<'_> {
    /// Runs the worker once, unless the goal is inactive or its budget is exhausted.
    pub fn run_attempt(
        &mut self,
        context: &mut TicketContext,
        limit: u32,
        status: &mut TicketStatus,
    ) -> Result<()> {
        let name = &context.ticket.name;
        let cancel = &self.options.cancel;
        let workspace_lock =
            WorkspaceLock::new(&self.options.state_directory, &context.case.goal.workspace);
        let state = context.row.position.state.clone();
        let _exclusive_lock = (context.state.concurrent == Some(false))
            .then(|| workspace_lock.lock_exclusive(&format!("state {state}"), cancel))
            .transpose()?;
        let _worker_lock = workspace_lock.lock_for_worker(cancel)?;
        let goal = self.goals.get(&context.row.goal)?;
        if goal.status != GoalStatus::Active {
            return Ok(());
        }
        if let Some(reason) = goal.describe_exhausted_budget() {
            return self.goals.block_by(&goal.id, BlockedBy::Budget, Some(reason)).map(drop);
        }

        let worker = &self.workers[state.as_str()];
        let mut env = context.build_environment(&self.options.state_directory);
        for (placeholder, variable, value) in worker.list_variables() {
            context.variables.set(placeholder, value);
            env.push((variable.to_owned(), value.clone()));
        }
        let prompt = prompt::build_prompt(context, status.report.as_ref(), limit)?;
        let mut launch =
            worker.build_launch(&context.variables, &goal.workspace, &context.root, env, prompt)?;
        let time_left = goal
            .budget
            .time
            .map(|budget| budget.0.saturating_sub(goal.time_used()).max(Duration::from_millis(1)));
        launch.timeout =
            time_left.map_or(launch.timeout, |remaining| launch.timeout.min(TimeLimit(remaining)));

        let previous_row = context.row.clone();
        let moves = previous_row.position.moves;
        let attempt = previous_row.position.get_next_attempt();
        let plain_state: String =
            state.chars().take(40).map(|c| if c.is_alphanumeric() { c } else { '-' }).collect();
        let path = goal::get_run_directory(&self.options.state_directory, &goal.id)
            .join(format!("{moves}-{plain_state}-{attempt}.log"));
        let mut log = Log::create(&self.options.state_directory, &path)
            .map_err(|error| convert_write_error(&path, error))?;
        let export = context.get_provided_exports().first().map(|export| &export.path);
        for directory in
            export.into_iter().chain([&context.result]).filter_map(|file| file.parent())
        {
            fs::create_dir_all(directory)
                .or_fault(format_args!("cannot create {}", directory.display()))?;
        }
        let worker = format_one_line(&launch.name, 400);
        let started = format_timestamp(get_unix_millis());
        let running = Spawn {
            state,
            moves,
            attempt,
            worker,
            log: path,
            started,
            duration_ms: None,
            exit: WorkerExit::Killed,
        };
        context.row.position.begin_spawn(running.clone(), &context.result);
        self.goals.ledger().write(|db| goal::save_ticket(db, &context.row))?;

        let remaining = limit - previous_row.position.visit.used_attempts;
        (self.on_event)(
            name,
            Event::Spawning {
                spawn: &running,
                last_attempt: attempt.saturating_add(remaining - 1),
                report: status.report.as_ref(),
            },
        );
        status.report = None;
        let start_time = Instant::now();
        let exit =
            spawn::run_worker(&mut self.host, &goal.workspace, &launch, cancel, &mut |bytes| {
                log.push(bytes);
                (self.on_event)(name, Event::Output(bytes));
            });
        if exit.is_err() {
            let _ = fs::remove_file(&running.log);
            self.goals.ledger().write(|db| goal::save_ticket(db, &previous_row))?;
        }
        if let Err(cause) = log.finish() {
            (self.on_event)(
                name,
                Event::Notice(&format!("the log {} is truncated: {cause}", running.log.display())),
            );
        }
        self.record_spawn(
            context,
            Spawn {
                exit: exit?,
                duration_ms: Some(start_time.elapsed().as_millis() as f64),
                ..running
            },
        )?;
        status.spawn_count += 1;
        Ok(())
    }

    pub fn record_spawn(&self, context: &mut TicketContext, spawn: Spawn) -> Result<()> {
        context.row.position.end_spawn(spawn.clone());
        self.goals.ledger().write(|db| {
            let mut detail = json!(spawn);
            detail["charged"] = json!(spawn.is_charged());
            goal::append_event(db, &context.row.goal, "spawn", detail)?;
            self.goals.change_in(db, &context.row.goal, |goal| {
                goal.turns_used += u64::from(spawn.is_charged());
                Ok(())
            })?;
            goal::save_ticket(db, &context.row)
        })?;
        (self.on_event)(&context.ticket.name, Event::Ended(&spawn));
        Ok(())
    }
}
