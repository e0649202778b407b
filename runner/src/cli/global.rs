//! The flags that every command accepts.

use std::path::PathBuf;

use clap::Args;
use donegate_core::support::error::Result;
use donegate_core::support::workspace::Workspace;

#[derive(Args)]
pub struct Global {
    /// Run as if started in DIR
    #[arg(short = 'C', value_name = "DIR", global = true, display_order = 900)]
    pub directory: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true, display_order = 900)]
    pub json: bool,
}

impl Global {
    /// Discovers the workspace from the current directory, which `-C` has already set.
    pub fn discover_workspace(&self) -> Result<Workspace> {
        Workspace::discover(".".as_ref(), self.directory.is_some())
    }
}
