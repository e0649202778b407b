//! Polls descriptors for input.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};

/// Which of `sources` are readable or closed within `timeout`. A signal interrupts the wait.
pub fn poll_readable<const N: usize>(
    sources: [Option<BorrowedFd<'_>>; N],
    timeout: Duration,
) -> [bool; N] {
    let mut polled: Vec<_> =
        sources.iter().flatten().map(|source| PollFd::new(source, PollFlags::IN)).collect();
    let timeout = Timespec::try_from(timeout.min(Duration::from_secs(3600))).ok();
    let _ = rustix::event::poll(&mut polled, timeout.as_ref());
    let mut results = polled.iter().map(|source| !source.revents().is_empty());
    sources.map(|source| source.is_some() && results.next() == Some(true))
}
