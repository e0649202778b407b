//! Advisory file locks, which the kernel releases when the owning process terminates.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use donegate_core::support::digest::Digest;
use donegate_core::support::error::{Context, Error, Result};
use donegate_fs::{StateDirectory, Subdirectory};
use donegate_host::Cancel;

const POLL_INTERVAL: Duration = Duration::from_millis(25);
// Processes of different versions exclude each other only if these suffixes match.
const TURNSTILE_SUFFIX: &str = "door";
const WORKERS_SUFFIX: &str = "floor";

/// Unlocks on drop.
pub struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing the file would leave the lock with any process forked since it was acquired.
        let _ = self.0.unlock();
    }
}

#[derive(Clone, Copy)]
enum Mode {
    Shared,
    Exclusive,
}

fn try_lock(state_directory: &Path, path: &Path, mode: Mode) -> Result<Option<Lock>> {
    let failed = || format!("cannot lock {}", path.display());
    let file = StateDirectory::new(state_directory).open_file(path).or_fault(failed())?;
    let locked = match mode {
        Mode::Shared => file.try_lock_shared(),
        Mode::Exclusive => file.try_lock(),
    };
    match locked {
        Ok(()) => Ok(Some(Lock(file))),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(cause)) => Err(cause).or_fault(failed()),
    }
}

fn acquire_lock(state_directory: &Path, path: &Path, mode: Mode, cancel: &Cancel) -> Result<Lock> {
    while !cancel.is_cancelled() {
        if let Some(lock) = try_lock(state_directory, path, mode)? {
            return Ok(lock);
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    Err(Error::refused("interrupted"))
}

/// Returns the directory of a goal's logs.
pub fn get_run_directory(state_directory: &Path, goal: &str) -> PathBuf {
    StateDirectory::new(state_directory).get_path(Subdirectory::Runs).join(goal)
}

/// Acquires the owner lock of `goal`. Returns `None` if another loop or command owns it.
pub fn try_lock_goal(state_directory: &Path, goal: &str) -> Result<Option<Lock>> {
    let path = get_run_directory(state_directory, goal).join("owner.lock");
    // `is_owned` acquires the lock briefly, in shared mode: retry if that caused the conflict.
    loop {
        if let Some(lock) = try_lock(state_directory, &path, Mode::Exclusive)? {
            return Ok(Some(lock));
        }
        if is_goal_locked(state_directory, goal)? {
            return Ok(None);
        }
        std::thread::yield_now();
    }
}

pub fn is_goal_locked(state_directory: &Path, goal: &str) -> Result<bool> {
    let path = get_run_directory(state_directory, goal).join("owner.lock");
    Ok(path.exists() && try_lock(state_directory, &path, Mode::Shared)?.is_none())
}

/// A cross-process lock that lets an evaluation exclude all workers from a workspace.
pub struct WorkspaceLock {
    state_directory: PathBuf,
    stem: PathBuf,
}

impl WorkspaceLock {
    pub fn new(state_directory: &Path, workspace: &Path) -> Self {
        Self {
            state_directory: state_directory.to_owned(),
            stem: StateDirectory::new(state_directory)
                .get_entry_path(Subdirectory::Runs, workspace),
        }
    }

    /// Acquires the shared lock, which the caller retains while its worker runs.
    pub fn lock_for_worker(&self, cancel: &Cancel) -> Result<Lock> {
        let _turnstile = acquire_lock(
            &self.state_directory,
            &self.stem.with_extension(TURNSTILE_SUFFIX),
            Mode::Shared,
            cancel,
        )?;
        acquire_lock(
            &self.state_directory,
            &self.stem.with_extension(WORKERS_SUFFIX),
            Mode::Shared,
            cancel,
        )
    }

    /// Blocks new workers until the returned lock is dropped.
    pub fn block_new_workers(&self, cancel: &Cancel) -> Result<Lock> {
        acquire_lock(
            &self.state_directory,
            &self.stem.with_extension(TURNSTILE_SUFFIX),
            Mode::Exclusive,
            cancel,
        )
    }

    /// Waits up to `timeout` for the running workers to exit. Returns whether they did.
    pub fn wait_until_idle(&self, timeout: Duration, cancel: &Cancel) -> Result<bool> {
        let started = Instant::now();
        while try_lock(
            &self.state_directory,
            &self.stem.with_extension(WORKERS_SUFFIX),
            Mode::Exclusive,
        )?
        .is_none()
        {
            if started.elapsed() >= timeout || cancel.is_cancelled() {
                return Ok(false);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(true)
    }

    /// Acquires the workspace's exclusive lock for `key`.
    pub fn lock_exclusive(&self, key: &str, cancel: &Cancel) -> Result<Lock> {
        acquire_lock(
            &self.state_directory,
            &self.stem.with_extension(&Digest::from_content(key).to_hex()[..16]),
            Mode::Exclusive,
            cancel,
        )
    }
}
