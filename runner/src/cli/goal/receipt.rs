//! `donegate goal receipt`

use std::path::PathBuf;

use donegate_core::signing::Signer;
use donegate_core::support::error::{Exit, Result};

use super::GoalSelector;
use crate::cli::global::Global;
use crate::cli::output::print;
use crate::goal::Goals;

const EXAMPLES: &str = "\
Examples:
  donegate goal receipt -o receipt.json --key ~/.ssh/id_ed25519
  donegate goal receipt 3fa9 --receipt-output | jq .predicate";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    which: GoalSelector,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Sign it with this OpenSSH Ed25519 key, or with the one in ssh-agent that has this public key
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Include the checks' output, not only its digests
    #[arg(long)]
    receipt_output: bool,
}

pub fn run(args: Args, goals: &Goals, global: &Global) -> Result<Exit> {
    let goal = args.which.resolve_goal(goals, global)?;
    let statement = goals.build_statement(&goal, args.receipt_output)?;
    let signer = args.key.as_deref().map(Signer::load).transpose()?;
    match &args.output {
        Some(path) => statement.write(path, signer.as_ref())?,
        None => print(&statement.to_receipt(signer.as_ref())?)?,
    }
    Ok(Exit::Complete)
}
