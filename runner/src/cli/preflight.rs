//! `donegate preflight`

use std::path::PathBuf;

use donegate_core::criteria::Argument;
use donegate_core::report::Verdict;
use donegate_core::support::error::{Exit, Result};

use super::batch::create_batch;
use super::flags::{CapabilityFlags, TimeFlags, parse_parameter};
use super::global::Global;
use super::interrupt::Interrupt;
use super::output::{print, print_json};
use crate::batch::{Batch, Preflight};
use crate::render::terminal::TextFormat;

const EXAMPLES: &str = "\
Examples:
  donegate preflight task.toml --base base --solution solution.patch
  donegate preflight task.toml --base base --solution solved --root image.tar

Exit codes: 0 the base is incomplete and the solution is complete, 1 otherwise, 2 bad criteria or usage, 3 could not evaluate.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The task's criteria, or a .gate bundle
    file: PathBuf,
    /// The directory where rollouts start
    #[arg(long, value_name = "DIR")]
    base: String,
    /// The solved workspace, or a file with a unified diff against the base
    #[arg(long, value_name = "DIR|PATCH")]
    solution: String,
    /// Set a parameter of the criteria; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_parameter)]
    param: Vec<(String, Argument)>,
    #[command(flatten)]
    time: TimeFlags,
    #[command(flatten)]
    capabilities: CapabilityFlags,
}

pub fn run(args: Args, global: &Global) -> Result<Exit> {
    let interrupt = Interrupt::watch()?;
    let batch = Batch {
        criteria: Some(args.file),
        ..create_batch(&args.time, &args.capabilities, &interrupt)?
    };
    let params = args.param.into_iter().collect();
    let preflight = batch.run_preflight(&args.base, &args.solution, &params)?;
    if global.json {
        print_json(&preflight)?;
    } else {
        let format = TextFormat::for_stdout(false);
        print(&format!(
            "The base, which must be incomplete:\n{}\nThe solution, which must be complete:\n{}\n{}\n",
            format.format_report(&preflight.base),
            format.format_report(&preflight.solution),
            describe_result(&preflight)
        ))?;
    }
    Ok(preflight.get_exit_code())
}

fn describe_result(preflight: &Preflight) -> &'static str {
    match (preflight.base.verdict, preflight.solution.verdict) {
        (Verdict::Incomplete, Verdict::Complete) => {
            "valid task: the base fails and the solution passes"
        }
        (Verdict::Error, _) | (_, Verdict::Error) => "invalid task: it cannot be evaluated",
        (Verdict::Complete, _) => {
            "invalid task: the base passes, so a rollout that does nothing is rewarded"
        }
        _ => "invalid task: the solution fails",
    }
}
