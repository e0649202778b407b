//! `donegate goal pause`, `resume`, `block`, `cancel` and `prune`

use std::time::Duration;

use donegate_core::support::error::{Exit, Result};
use donegate_core::support::text::pluralize;
use donegate_core::support::time_limit::{ParseTimeLimitError, TimeLimit, parse_duration};
use serde_json::json;

use super::{BudgetFlags, GoalSelector, print_goal, report_refusal, require_person};
use crate::cli::global::Global;
use crate::cli::output::{print, print_json};
use crate::goal::{Budget, Goal, GoalStatus, Goals};

#[derive(clap::Args)]
pub struct StatusArgs {
    #[command(flatten)]
    which: GoalSelector,
    /// The reason to record in the log
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  donegate goal resume\n  donegate goal resume 3fa9 --max-turns 40"
)]
pub struct ResumeArgs {
    #[command(flatten)]
    which: GoalSelector,
    #[command(flatten)]
    budget: BudgetFlags,
}

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  donegate goal prune\n  donegate goal prune --older-than 0 --proofs"
)]
pub struct PruneArgs {
    /// Delete only output of at least this age, in all workspaces
    #[arg(long, value_name = "TIME", default_value = "30d", value_parser = parse_age)]
    older_than: Duration,
    /// Also delete the output in the proofs of completed goals
    #[arg(long)]
    proofs: bool,
}

pub fn change_status(
    args: StatusArgs,
    goals: &Goals,
    global: &Global,
    shift: fn(&Goals, &str, Option<String>) -> Result<Goal>,
) -> Result<Exit> {
    let id = args.which.resolve_goal(goals, global)?.id;
    match shift(goals, &id, args.reason) {
        Ok(goal) => print_goal(global, &goal, json!({}), ""),
        Err(error) => report_refusal(error, &id, goals, global),
    }
}

pub fn resume(args: ResumeArgs, goals: &Goals, global: &Global) -> Result<Exit> {
    let id = args
        .which
        .resolve_preferring(&[GoalStatus::Paused, GoalStatus::Blocked], goals, global)?
        .id;
    let resume = || {
        if args.budget.to_budget() != Budget::default() {
            require_person("change a budget")?;
            goals.set_budget(&id, args.budget.to_budget())?;
        }
        goals.resume(&id)
    };
    match resume() {
        Ok(goal) => print_goal(global, &goal, json!({}), ""),
        Err(error) => report_refusal(error, &id, goals, global),
    }
}

pub fn prune(args: PruneArgs, goals: &Goals, global: &Global) -> Result<Exit> {
    require_person("prune the ledger")?;
    let pruned = goals.prune(args.older_than, args.proofs)?;
    if global.json {
        print_json(&json!({"version": donegate_core::report::VERSION, "pruned": pruned}))?;
    } else {
        print(&format!(
            "pruned the output of {}: {} bytes\n",
            pluralize(pruned.evaluations, "evaluation"),
            pruned.bytes
        ))?;
    }
    Ok(Exit::Complete)
}

fn parse_age(text: &str) -> Result<Duration, ParseTimeLimitError> {
    if parse_duration(text) == Some(Duration::ZERO) {
        return Ok(Duration::ZERO);
    }
    text.parse().map(|TimeLimit(age)| age)
}
