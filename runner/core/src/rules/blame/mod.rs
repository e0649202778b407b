//! Separates what a change broke from what already failed on its base.

mod diagnostics;
mod failures;
mod removals;
mod test_edits;
#[cfg(test)]
mod tests;

pub use self::diagnostics::list_diagnostics;
pub use self::failures::{compare_failures, compare_tests};
pub use self::removals::{TestRemovals, list_unmatched_passes, list_varying_names};
pub use self::test_edits::TestEdits;
