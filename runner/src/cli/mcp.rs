//! `donegate mcp`

use donegate_core::support::error::{Exit, Result};

use super::flags::{CapabilityFlags, TimeFlags};
use super::global::Global;
use crate::agent::mcp::{self, Config};

const EXAMPLES: &str = "\
Examples:
  codex mcp add donegate -- donegate mcp
  claude mcp add donegate -- donegate mcp --deadline 10m";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The id of the agent's session [default: the one that Codex or Claude gives]
    #[arg(long, value_name = "ID")]
    session_id: Option<String>,
    #[command(flatten)]
    time: TimeFlags,
    #[command(flatten)]
    capabilities: CapabilityFlags,
}

pub fn run(args: Args, global: &Global) -> Result<Exit> {
    mcp::serve(Config {
        workspace: global.discover_workspace()?,
        grants: args.capabilities.load_grants()?,
        timeout: args.time.timeout,
        deadline: args.time.deadline,
        session: args.session_id,
    })?;
    Ok(Exit::Complete)
}
