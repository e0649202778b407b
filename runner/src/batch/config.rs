//! The settings of a batch.

use std::path::PathBuf;

use donegate_core::evaluate::Request;

use crate::policy::grants::Grants;

/// The settings that all lines of a batch share.
pub struct Batch {
    /// The number of concurrent evaluations, at least 1.
    pub jobs: usize,
    /// The default criteria file, for lines without `criteria`.
    pub criteria: Option<PathBuf>,
    pub grants: Grants,
    /// The limits and the cancellation of every evaluation.
    pub request: Request,
    pub state: PathBuf,
}
