use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning: no panic leaves the data behind a batch's mutexes inconsistent.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
