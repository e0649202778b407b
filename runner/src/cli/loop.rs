//! `donegate loop`

use std::num::NonZeroUsize;
use std::path::{self, PathBuf};

use donegate_core::support::error::{Context, Exit, Result};
use donegate_core::support::state::state_dir;
use donegate_core::support::time_limit::TimeLimit;

use super::flags::RequestFlags;
use super::global::Global;
use super::goal::require_person;
use super::interrupt::Interrupt;
use super::output::{print, print_json};
use crate::flow::{self, Options, ProgressReporter, Target, Verbosity, WorkerOptions};
use crate::render::terminal::TextFormat;

const EXAMPLES: &str = "\
Examples:
  donegate loop -- claude -p
  donegate loop --at-least-once -- codex exec 'Port the parser'
  donegate loop 3fa9 --worker-timeout 20m -- codex exec
  donegate loop --flow states.yaml --jobs 4

A worker gets its prompt on standard input, and DONEGATE_GOAL, DONEGATE_ATTEMPT and
DONEGATE_RESULT_PATH in its environment. It has your permissions; only checks are sandboxed.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A goal, or a ticket such as shop.2 [default: the active goal, else one made from donegate.toml]
    id: Option<String>,
    /// Move tickets through the states in FILE
    #[arg(long, value_name = "FILE")]
    flow: Option<PathBuf>,
    /// Take the tickets from this plan [default: the .rhei.md in the flow's directory, else the open goals]
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// The number of concurrent tickets
    #[arg(short, long, value_name = "N", default_value = "1")]
    jobs: NonZeroUsize,
    /// The timeout of each worker [default: the state's timeout, else 1h]
    #[arg(long, value_name = "TIME")]
    worker_timeout: Option<TimeLimit>,
    /// Halt a ticket after this many transitions in one run
    #[arg(long, value_name = "N", default_value = "100", value_parser = clap::value_parser!(u32).range(1..))]
    max_moves: u32,
    /// Run the worker even if the checks already pass
    #[arg(long, conflicts_with_all = ["flow", "plan"])]
    at_least_once: bool,
    /// Restart the plan with new goals
    #[arg(long)]
    restart: bool,
    /// Accept a flow that was edited while a loop ran
    #[arg(long)]
    amend: bool,
    /// Show the workers' output
    #[arg(short, long)]
    verbose: bool,
    /// The worker and its arguments; in a flow it replaces every agent
    #[arg(last = true)]
    worker: Vec<String>,
    #[command(flatten)]
    request: RequestFlags,
}

pub fn run(args: Args, global: &Global) -> Result<Exit> {
    if args.restart || args.amend {
        require_person("restart or amend a flow")?;
    }
    let interrupt = Interrupt::watch()?;
    let options = Options {
        state_directory: state_dir()?,
        workspace: global.discover_workspace()?,
        worker: WorkerOptions { command: args.worker, timeout: args.worker_timeout },
        jobs: args.jobs,
        max_moves: args.max_moves,
        at_least_once: args.at_least_once,
        restart: args.restart,
        amend: args.amend,
        result: args.request.result.map(path::absolute).transpose().or_invalid("--result")?,
        grants: args.request.capabilities.load_grants()?,
        timeout: args.request.time.timeout,
        deadline: args.request.time.deadline,
        cancel: interrupt.cancel.clone(),
    };
    let live = ProgressReporter::new(match (args.verbose, global.json) {
        (true, _) => Verbosity::Output,
        (false, false) => Verbosity::Steps,
        (false, true) => Verbosity::Notices,
    });
    let target =
        Target { id: args.id.as_deref(), states: args.flow.as_deref(), plan: args.plan.as_deref() };
    let summary = flow::run_loop(target, &options, &|ticket, event| live.on_event(ticket, event))?;
    if global.json {
        print_json(&summary.to_json())?;
    } else {
        print(&flow::render_summary(&summary, TextFormat::for_stdout(args.verbose)))?;
    }
    Ok(summary.get_exit())
}
