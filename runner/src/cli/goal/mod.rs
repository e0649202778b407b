//! `donegate goal`

mod complete;
mod life;
mod log;
mod new;
mod receipt;
mod render;
mod show;
mod submit;
mod ticket;

use clap::Subcommand;
use donegate_core::support::error::{Error, Exit, Result};
use donegate_core::support::state::state_dir;
use donegate_core::support::text::format_one_line;
use donegate_core::support::time_limit::TimeLimit;
use serde_json::{Value, json};

use super::global::Global;
use super::output::{print, print_json, print_stderr};
use crate::agent::active_goals::{GOAL_VARIABLE, get_assigned_goal_id};
use crate::agent::session_gate::select_nearest_goal;
use crate::goal::{Budget, Goal, GoalStatus, Goals};

const EXAMPLES: &str = "\
Examples:
  donegate goal new 'Port the parser' --run 'cargo test'
  donegate goal complete
  donegate goal show";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Freeze criteria into a goal
    New(new::NewArgs),
    /// Request completion, which is granted only if the criteria are met
    #[command(
        after_help = "Examples:\n  donegate goal complete\n  donegate goal complete 3fa9 --allow-port 5432 --json"
    )]
    Complete(complete::Args),
    /// Evaluate a goal's frozen criteria without requesting completion
    #[command(after_help = "Example:\n  donegate goal check --fail-fast")]
    Check(complete::Args),
    /// Submit structured output; the first valid one is final until completion is refused
    Submit(submit::Args),
    /// Replace a goal's frozen criteria and grants, and show the difference
    Amend(new::AmendArgs),
    /// Grant more attempts to a goal that has exhausted them, or that a hook blocked
    Retry(ticket::RetryArgs),
    /// Move a ticket of a flow to another state, as a gating state needs
    Move(ticket::MoveArgs),
    /// Show a goal's criteria, its proof, and whether the tree has changed since
    Show(show::Args),
    /// Write the receipt of a completed goal: an in-toto statement, which `verify` checks
    Receipt(receipt::Args),
    /// List the workspace's goals
    List(log::ListArgs),
    /// Show a goal's event log
    Log(log::LogArgs),
    /// Pause a goal and its time budget; it cannot complete until it is resumed
    #[command(after_help = "Example:\n  donegate goal pause --reason 'waiting for review'")]
    Pause(life::StatusArgs),
    /// Resume a paused or blocked goal, optionally with a larger budget
    Resume(life::ResumeArgs),
    /// Mark a goal as blocked
    #[command(
        after_help = "Example:\n  donegate goal block --reason 'the staging database is down'"
    )]
    Block(life::StatusArgs),
    /// Cancel a goal permanently
    #[command(after_help = "Example:\n  donegate goal cancel 3fa9 --reason 'no longer needed'")]
    Cancel(life::StatusArgs),
    /// Delete old check output from the ledger; goals, logs and verdicts are retained
    Prune(life::PruneArgs),
}

pub fn run(args: Args, global: &Global) -> Result<Exit> {
    let goals = &mut Goals::open(&state_dir()?)?;
    match args.command {
        Command::New(args) => new::new(args, goals, global),
        Command::Complete(args) => complete::run(args, goals, global, true),
        Command::Check(args) => complete::run(args, goals, global, false),
        Command::Submit(args) => submit::run(args, goals, global),
        Command::Amend(args) => new::amend(args, goals, global),
        Command::Receipt(args) => receipt::run(args, goals, global),
        Command::Retry(args) => ticket::retry(args, goals, global),
        Command::Move(args) => ticket::move_to(args, goals, global),
        Command::Show(args) => show::run(args, goals, global),
        Command::List(args) => log::list(args, goals, global),
        Command::Log(args) => log::log(args, goals, global),
        Command::Pause(args) => life::change_status(args, goals, global, Goals::pause),
        Command::Resume(args) => life::resume(args, goals, global),
        Command::Block(args) => life::change_status(args, goals, global, Goals::block),
        Command::Cancel(args) => life::change_status(args, goals, global, Goals::cancel),
        Command::Prune(args) => life::prune(args, goals, global),
    }
}

#[derive(clap::Args)]
pub struct GoalSelector {
    /// A goal id, an id prefix, or a ticket such as shop.2 [default: $DONEGATE_GOAL, else the
    /// workspace's active goal]
    id: Option<String>,
}

impl GoalSelector {
    pub fn resolve_goal(&self, goals: &Goals, global: &Global) -> Result<Goal> {
        self.resolve_preferring(&[GoalStatus::Active], goals, global)
    }

    fn get_name(&self) -> Option<String> {
        self.id.clone().or_else(get_assigned_goal_id)
    }

    fn resolve_preferring(
        &self,
        statuses: &[GoalStatus],
        goals: &Goals,
        global: &Global,
    ) -> Result<Goal> {
        match self.get_name() {
            Some(id) => {
                crate::goal::resolve_goal(goals, || Ok(global.discover_workspace()?.root), &id)
            }
            None => {
                let workspace = global.discover_workspace()?;
                let goal = goals.find_default(&workspace.root, statuses)?;
                select_nearest_goal(goals, goal, &workspace)
            }
        }
    }
}

#[derive(clap::Args)]
pub struct BudgetFlags {
    /// Block the goal after this many turns of an agent, as hooks and `loop` count them
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_turns: Option<u64>,
    /// Block the goal once it has been active this long
    #[arg(long, value_name = "TIME")]
    max_time: Option<TimeLimit>,
}

impl BudgetFlags {
    pub fn to_budget(&self) -> Budget {
        Budget { turns: self.max_turns, time: self.max_time }
    }
}

/// Refuses `action` in a worker of `donegate loop`. This prevents accidents, and is not a security
/// boundary.
pub fn require_person(action: &str) -> Result<()> {
    match get_assigned_goal_id() {
        Some(_) => Err(Error::refused(format!(
            "only a person may {action}, and {GOAL_VARIABLE} marks this process as a worker"
        ))),
        None => Ok(()),
    }
}

/// Prints the goal with `fields` as JSON, or its headline and then `text`.
pub fn print_goal(global: &Global, goal: &Goal, mut fields: Value, text: &str) -> Result<Exit> {
    if global.json {
        fields["version"] = json!(donegate_core::report::VERSION);
        fields["goal"] = goal.to_json();
        print_json(&fields)?;
    } else {
        print(&format!("{}{text}", format_headline(goal)))?;
    }
    Ok(Exit::Complete)
}

/// Reports a refusal as an error. With `--json`, the output also includes the goal.
fn report_refusal(error: Error, id: &str, goals: &Goals, global: &Global) -> Result<Exit> {
    if error.get_exit_code() != Exit::Incomplete || !global.json {
        return Err(error);
    }
    print_stderr(&format!("error: {error}"));
    print_goal(global, &goals.get(id)?, json!({"error": error}), "")?;
    Ok(Exit::Incomplete)
}

fn format_headline(goal: &Goal) -> String {
    let reason = goal
        .reason
        .as_ref()
        .map_or(String::new(), |reason| format!(" ({})", format_one_line(reason, 400)));
    format!("goal {} {}{reason}: {}\n", goal.id, goal.status, format_one_line(&goal.objective, 200))
}
