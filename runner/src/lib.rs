//! donegate decides whether a goal is done by running its checks in a sandbox.
//!
//! Criteria are read into a [`Draft`], frozen into a [`Gate`], and evaluated by an [`Evaluator`]:
//!
//! ```no_run
//! use donegate::{Draft, Evaluator, Request, Verdict, Workspace};
//!
//! # fn main() -> donegate::Result<()> {
//! let workspace = Workspace::at("project".as_ref())?;
//! let gate = Draft::load(&workspace, None, &[])?.freeze_measurable()?;
//! let mut evaluator = Evaluator::new(&donegate::state_dir()?);
//! let report = evaluator.evaluate(&gate, &Request::new(workspace.root), &mut |_| {});
//! assert_eq!(report.verdict, Verdict::Complete, "{:?}", report.owed);
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]

mod agent;
mod authoring;
mod batch;
#[doc(hidden)]
pub mod cli;
mod flow;
pub mod goal;
#[cfg(test)]
mod golden;
mod image;
mod policy;
mod receipt;
mod registry;
mod render;

/// The capabilities and trusted signers that the caller grants.
pub mod grants {
    pub use donegate_core::signing::TrustedKeys;

    pub use crate::policy::grants::Grants;
}

pub use donegate_core::criteria::{Check, Criteria};
pub use donegate_core::evaluate::{Evaluator, Request, SnapshotEvaluation, WorkerResult};
pub use donegate_core::gate::{Draft, Gate};
pub use donegate_core::report::{
    CheckReport, Engine, Event, Report, Status, Verdict, Violation, ViolationCode, Warning,
};
pub use donegate_core::rules::base::Base;
pub use donegate_core::rules::submission::{ExecutorMetadata, Submission};
pub use donegate_core::support::error::{Cause, Error, Result};
pub use donegate_core::support::state::state_dir;
pub use donegate_core::support::time_limit::TimeLimit;
pub use donegate_core::support::workspace::Workspace;
pub use donegate_host::{
    Cancel, Capabilities, Limits, Mount, MountTarget, ScratchMode, Stream, Tier,
};

pub use self::goal::Goals;
