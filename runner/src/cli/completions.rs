//! `donegate completions`

use clap::CommandFactory;
use clap_complete::Shell;
use donegate_core::support::error::{Exit, Result};

use super::Cli;
use super::output::print;

const EXAMPLES: &str = "\
Example:
  donegate completions bash > ~/.local/share/bash-completion/completions/donegate";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell to complete for
    shell: Shell,
}

pub fn run(args: Args) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "donegate", &mut script);
    print(&String::from_utf8_lossy(&script))?;
    Ok(Exit::Complete)
}
