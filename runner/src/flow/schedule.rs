//! Shares the ticket queue between threads.

use std::path::Path;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use donegate_host::Cancel;

use super::decision::queue::{Dispatch, Queue, SuspendReason};
use super::plan::Dependencies;

/// How often an idle thread checks for cancellation and for expired sleeps.
const POLL_INTERVAL: Duration = Duration::from_millis(25);

pub struct Scheduler<'a> {
    queue: Mutex<Queue>,
    changed: Condvar,
    cancel: &'a Cancel,
}

/// One thread's exclusive use of a ticket. Dropping it releases the ticket, also after a panic.
pub struct TicketLease<'a> {
    scheduler: &'a Scheduler<'a>,
    pub index: usize,
    pub suspend_reason: SuspendReason,
}

impl<'a> Scheduler<'a> {
    pub fn new(dependencies: &[Dependencies], cancel: &'a Cancel) -> Self {
        Self { queue: Mutex::new(Queue::new(dependencies)), changed: Condvar::new(), cancel }
    }

    /// Blocks until a ticket is ready. Returns `None` on cancellation, or if none can become ready.
    pub fn acquire_ticket(&'a self) -> Option<TicketLease<'a>> {
        let mut queue = self.lock_queue();
        while !self.cancel.is_cancelled() {
            match queue.dispatch_ticket(Instant::now(), Path::exists) {
                Dispatch::Run(index) => {
                    return Some(TicketLease {
                        scheduler: self,
                        index,
                        suspend_reason: SuspendReason::Halted,
                    });
                }
                Dispatch::Finish => break,
                Dispatch::Wait => {
                    let result = self.changed.wait_timeout(queue, POLL_INTERVAL);
                    queue = result.unwrap_or_else(PoisonError::into_inner).0;
                }
            }
        }
        None
    }

    fn lock_queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for TicketLease<'_> {
    fn drop(&mut self) {
        let reason = std::mem::replace(&mut self.suspend_reason, SuspendReason::Halted);
        self.scheduler.lock_queue().release_ticket(self.index, reason);
        self.scheduler.changed.notify_all();
    }
}
