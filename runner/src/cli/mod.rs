//! The command line. Each command is a thin caller of the library.

mod allow;
mod base_criteria;
mod batch;
mod bundle;
mod check;
mod compile;
mod completions;
mod doctor;
mod exec;
mod explain;
mod flags;
mod global;
mod goal;
mod hook;
mod init;
mod interrupt;
mod r#loop;
mod mcp;
mod modules;
mod output;
mod preflight;
mod probe;
mod receipt;
mod reports;
mod schema;
mod verify;

use std::panic;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use donegate_core::support::error::{Context, Exit, Result};

use self::global::Global;

const AFTER_HELP: &str = "\
Example:
  donegate init && donegate check

Exit codes: 0 complete, 1 not complete, 2 bad criteria or usage, 3 could not evaluate.";

/// Decides whether a goal is done by running its checks in a sandbox.
#[derive(Parser)]
#[command(name = "donegate", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

// `defer` builds the flags of only the command that is run. It also lets a doc comment on an
// `Args` struct replace its command's summary, so those structs take plain comments.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Write a donegate.toml from what the project already uses
    Init(init::Args),
    /// Evaluate criteria once, with no goal
    Check(check::Args),
    /// Run one command in the sandbox, passing its output and exit status through
    Exec(exec::Args),
    /// Show how each check would run and what is wrong with it; run nothing
    Explain(explain::Args),
    /// Write compiled checks as one standalone WASI module
    Compile(compile::Args),
    /// Create and manage goals that complete only when their checks pass
    Goal(goal::Args),
    /// Run a worker until the goal is complete or its budget is exhausted
    Loop(r#loop::Args),
    /// Gate an agent's stop on the checks
    Hook(hook::Args),
    /// Serve the goal tools over MCP, on standard input and output
    Mcp(mcp::Args),
    /// Pack, inspect, sign and publish portable criteria
    Bundle(bundle::Args),
    /// Verify a receipt against the current tree
    Verify(verify::Args),
    /// Evaluate many workspaces: reads JSON Lines, writes one report per line
    Batch(batch::Args),
    /// Prove a task for RL: its base must fail and its solution must pass
    Preflight(preflight::Args),
    /// Store, list or revoke capability flags for this workspace
    Allow(allow::Args),
    /// Show which sandboxes this machine supports, and how to enable the others
    Doctor(doctor::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Print the JSON Schema of donegate.toml
    Schema(schema::Args),
}

/// Runs the `donegate` command line.
pub fn main() -> ExitCode {
    let Cli { global, command } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() && exec::is_invoked() => {
            let _ = error.print();
            return exec::OWN_ERROR.into();
        }
        Err(error) if error.use_stderr() => {
            check::remove_stale_outputs();
            return hook::handle_usage_error(&error).unwrap_or_else(|| error.exit());
        }
        Err(error) => error.exit(),
    };
    let is_exec = matches!(command, Command::Exec(_));
    let exit = match panic::catch_unwind(panic::AssertUnwindSafe(|| run(command, &global))) {
        Ok(Ok(code)) => return code,
        Ok(Err(error)) => {
            if let Some(code) = hook::handle_usage_error(&error) {
                return code;
            }
            output::report_error(&error, global.json);
            error.get_exit_code()
        }
        Err(_panic) => Exit::Fault,
    };
    if is_exec { exec::OWN_ERROR.into() } else { exit.into() }
}

fn run(command: Command, global: &Global) -> Result<ExitCode> {
    if let Some(directory) = &global.directory {
        std::env::set_current_dir(directory)
            .inspect_err(|_| check::remove_stale_outputs())
            .or_invalid(format_args!("-C {}", directory.display()))?;
    }
    let exit = match command {
        Command::Init(args) => init::run(args, global),
        Command::Verify(args) => verify::run(args, global),
        Command::Bundle(args) => bundle::run(args, global),
        Command::Check(args) => check::run(args, global),
        Command::Exec(args) => return exec::run(args, global),
        Command::Compile(args) => compile::run(args, global),
        Command::Explain(args) => explain::run(args, global),
        Command::Loop(args) => r#loop::run(args, global),
        Command::Goal(args) => goal::run(args, global),
        Command::Hook(args) => return hook::run(args, global),
        Command::Mcp(args) => mcp::run(args, global),
        Command::Batch(args) => batch::run(args, global),
        Command::Preflight(args) => preflight::run(args, global),
        Command::Allow(args) => allow::run(args, global),
        Command::Doctor(args) => doctor::run(args, global),
        Command::Completions(args) => completions::run(args),
        Command::Schema(args) => schema::run(args),
    };
    exit.map(ExitCode::from)
}
