//! The hook's command-line options.

use std::path::PathBuf;

use donegate_core::support::error::Result;
use donegate_core::support::time_limit::TimeLimit;

use crate::policy::grants::Grants;

pub struct Options<'a> {
    /// The directory to evaluate. It overrides the directories in the payload.
    pub directory: Option<PathBuf>,
    pub timeout: Option<TimeLimit>,
    pub deadline: Option<TimeLimit>,
    /// Distinguishes this hook from another registration that receives the same stop.
    pub registration: String,
    /// Called only if a workspace is gated.
    pub grants: &'a dyn Fn() -> Result<Grants>,
}
