//! Overlayfs rejects two operations that a plain directory allows: renaming a lower directory, and
//! modifying another user's file. An evaluation that fails on either is repeated on a copy.

use std::time::Duration;

use donegate_host::ScratchMode;

use super::request::Request;
use crate::report::{Report, Verdict};
use crate::support::time_limit::TimeLimit;

/// Returns the request that repeats `request` on a copy, if the overlay caused `report` to fail.
pub(super) fn create_retry_request(
    request: &Request,
    report: &Report,
    elapsed: Duration,
) -> Option<Request> {
    let mut denials = report.checks.iter().filter_map(|check| check.denied.as_ref());
    let should_retry = report.verdict == Verdict::Incomplete
        && request.capabilities.scratch.is_none()
        && !request.capabilities.has_side_effects()
        && denials.any(|denial| denial.is_caused_by_overlay());
    should_retry.then(|| {
        let mut retry = request.clone();
        retry.capabilities.scratch = Some(ScratchMode::Copy);
        retry.deadline = request.deadline.map(|limit| TimeLimit(limit.0.saturating_sub(elapsed)));
        retry
    })
}
