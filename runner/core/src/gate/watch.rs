//! Applies a check's `strict` and expectations to the status analysis.

use donegate_shell::compile::Script;
use donegate_shell::status::{OutputUsage, StatusWatch, WatchOptions};

use crate::criteria::Check;

/// The commands of `script`, which is the `run` of `check`, whose status can fail it.
pub fn create_status_watch(check: &Check, script: Option<&Script>) -> StatusWatch {
    let Some(script) = script.filter(|_| check.is_strict()) else {
        return StatusWatch::default();
    };
    let expects_text = check.expect_line.is_some()
        || check.expect_stdout.as_ref().is_some_and(|text| !text.trim().is_empty());
    let output = if expects_text {
        OutputUsage::Expected
    } else if check.has_output_expectation() {
        OutputUsage::ExpectedAbsent
    } else {
        OutputUsage::Unread
    };
    let has_known_failures =
        check.tests.as_ref().is_some_and(|rules| !rules.known_failures.is_empty());
    StatusWatch::analyze(
        script,
        WatchOptions { output, expect_exit: check.expect_exit, has_known_failures },
    )
}
