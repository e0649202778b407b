//! The progress of an evaluation.

use donegate_host::Stream;

use super::{CheckReport, Engine};
use crate::criteria::Check;

/// The progress of an evaluation. Every check ends with `CheckFinished`, in the written order, even
/// if it never started. The other events of checks that run in parallel are interleaved.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// A check starts. Sent again for a retry, or if a compiled check falls back to bash, which
    /// invalidates its earlier output.
    CheckStarted {
        /// The index of `check` in the criteria.
        index: usize,
        /// The check's definition.
        check: &'a Check,
        /// The route of this run.
        engine: Engine,
    },
    /// The named guest is being compiled to native code, which happens once.
    Compiling(&'a str),
    /// A chunk of a running check's output.
    Output {
        /// The index of the check in the criteria.
        index: usize,
        /// The stream that the check wrote to.
        stream: Stream,
        /// The chunk, masked and never truncated.
        bytes: &'a [u8],
    },
    /// A check is no longer running. Its `CheckFinished` waits for those of earlier checks.
    CheckStopped {
        /// The index of the check in the criteria.
        index: usize,
    },
    /// The final result of a check.
    CheckFinished(&'a CheckReport),
    /// All checks run again, for the given reason.
    Repeating(&'a str),
}
