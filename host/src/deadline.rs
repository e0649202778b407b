//! A deadline that also expires on cancellation.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use crate::job::{Cancel, Termination};
use crate::sys::poll::poll_readable;

/// The interval at which a wait checks for cancellation.
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Debug)]
pub struct Deadline {
    deadline: Option<Instant>,
    cancel: Cancel,
}

impl Deadline {
    pub fn new(deadline: Option<Instant>, cancel: Cancel) -> Self {
        Self { deadline, cancel }
    }

    /// The earlier of this deadline and `timeout` from now.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        let deadline = self.deadline.into_iter().chain(Instant::now().checked_add(timeout)).min();
        Self { deadline, cancel: self.cancel.clone() }
    }

    pub fn get_remaining_time(&self) -> Duration {
        self.deadline
            .map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()))
    }

    pub fn ensure_not_expired(&self) -> Result<(), Termination> {
        match (self.cancel.is_cancelled(), self.get_remaining_time()) {
            (true, _) => Err(Termination::Cancelled),
            (_, Duration::ZERO) => Err(Termination::TimedOut),
            _ => Ok(()),
        }
    }

    /// Waits until `source` is readable.
    pub fn wait_until_readable(&self, source: BorrowedFd<'_>) -> Result<(), Termination> {
        loop {
            self.ensure_not_expired()?;
            if poll_readable([Some(source)], self.get_remaining_time().min(POLL_INTERVAL)) == [true]
            {
                return Ok(());
            }
        }
    }
}
