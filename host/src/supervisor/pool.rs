//! The helper processes that outlive a sandbox.

use std::collections::HashSet;
use std::io;
use std::os::fd::AsFd;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::helper::{Helper, Launcher, Role};
use crate::jail::JailTemplate;
use crate::scratch::ScratchDirectory;
use crate::sys::poll::poll_readable;
use crate::worker::protocol::ToWorker;

/// A worker that has loaded this many modules is replaced, which bounds its memory.
const MAX_LOADED_MODULES: usize = 32;

/// The file system view that a worker has open.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ViewKind {
    Host,
    Jail,
}

/// The supervisor's handle to a worker process.
pub struct Worker {
    pub(super) process: Helper,
    pub(super) loaded_digests: HashSet<String>,
    pub(super) view: Option<ViewKind>,
}

impl Worker {
    pub(super) fn start(launcher: &Launcher, role: Role) -> io::Result<Self> {
        Ok(Self { process: launcher.start(role)?, loaded_digests: HashSet::new(), view: None })
    }

    fn is_reusable(&self) -> bool {
        // Between jobs, the channel is readable only if the worker has exited.
        self.loaded_digests.len() < MAX_LOADED_MODULES
            && poll_readable([Some(self.process.channel.as_fd())], Duration::ZERO) == [false]
    }
}

/// Idle workers for the built-in guests. A sandbox uses one worker exclusively until it is
/// dropped, so the pool never exceeds the peak number of concurrent sandboxes.
pub struct WorkerPool {
    idle_workers: Mutex<Vec<Worker>>,
    /// The last jail's init: exiting, but not reaped while the kernel releases its mounts.
    exiting_init: Mutex<Option<Helper>>,
    idle_templates: Mutex<Vec<JailTemplate>>,
    scratch_removal: Mutex<Option<JoinHandle<()>>>,
    pub launcher: Launcher,
}

impl WorkerPool {
    pub fn new(launcher: Launcher) -> Self {
        Self {
            idle_workers: Mutex::default(),
            exiting_init: Mutex::default(),
            idle_templates: Mutex::default(),
            scratch_removal: Mutex::default(),
            launcher,
        }
    }

    /// Returns `current`, or else an idle worker, if it is reusable. Otherwise starts a worker.
    pub fn acquire_worker(&self, current: Option<Worker>) -> io::Result<Worker> {
        let candidate = current.or_else(|| lock(&self.idle_workers).pop());
        candidate
            .filter(Worker::is_reusable)
            .map_or_else(|| Worker::start(&self.launcher, Role::Worker), Ok)
    }

    pub fn release_worker(&self, mut worker: Worker) {
        // Its descriptor of the jail's root would prevent the release of the mounts.
        if worker.view.take() == Some(ViewKind::Jail) {
            let _ = worker.process.channel.send(&ToWorker::CloseView);
        }
        lock(&self.idle_workers).push(worker);
    }

    pub(super) fn acquire_template(&self) -> Option<JailTemplate> {
        lock(&self.idle_templates).pop()
    }

    /// Removes `scratch` during the next evaluation of the series, since that waits for the disk.
    pub(super) fn release_template(
        &self,
        template: JailTemplate,
        scratch: Option<ScratchDirectory>,
    ) {
        lock(&self.idle_templates).push(template);
        self.wait_for_removal(thread::Builder::new().spawn(|| drop(scratch)).ok());
    }

    pub(super) fn discard_templates(&self) {
        lock(&self.idle_templates).clear();
    }

    fn wait_for_removal(&self, next: Option<JoinHandle<()>>) {
        let previous = std::mem::replace(&mut *lock(&self.scratch_removal), next);
        drop(previous.map(JoinHandle::join));
    }

    /// Reaps `init` when the next jail closes, so that the caller does not wait for the unmount.
    pub(super) fn reap_later(&self, init: Helper) {
        let previous = lock(&self.exiting_init).replace(init);
        // Reaping blocks, so it happens after the lock is released.
        drop(previous);
    }
}

impl Drop for WorkerPool {
    fn drop(&mut self) {
        // Kill every worker before reaping any helper, so that they exit concurrently.
        lock(&self.idle_workers).iter().for_each(|worker| worker.process.kill());
        self.wait_for_removal(None);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
