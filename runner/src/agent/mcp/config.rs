//! The server's configuration.

use donegate_core::support::time_limit::TimeLimit;
use donegate_core::support::workspace::Workspace;

use crate::policy::grants::Grants;

/// The options of the command line that registers the server.
#[derive(Clone, Debug)]
pub struct Config {
    pub workspace: Workspace,
    pub grants: Grants,
    pub timeout: Option<TimeLimit>,
    pub deadline: Option<TimeLimit>,
    /// The id of the agent's session.
    pub session: Option<String>,
}
