//! Creates sandboxes, which share its helper processes.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::compiler::CompileError;
use crate::deadline::Deadline;
use crate::helper::Launcher;
use crate::job::{Cancel, Program, Termination};
use crate::sandbox::Sandbox;
use crate::spec::SandboxSpec;
use crate::supervisor::WorkerPool;
use crate::{code_cache, entry};

/// Reuses workers between sandboxes. Its sandboxes can run concurrently, and can outlive it.
pub struct Host {
    state_directory: PathBuf,
    pool: Arc<WorkerPool>,
}

impl Host {
    /// Starts no process and accesses no file.
    pub fn new(state_directory: &Path) -> Self {
        let pool = WorkerPool::new(Launcher::new(entry::run_role));
        Self { state_directory: state_directory.into(), pool: Arc::new(pool) }
    }

    /// Starts a worker now, so that it initializes concurrently with the caller.
    pub fn warm_up(&self) {
        match self.pool.acquire_worker(None) {
            Ok(worker) => self.pool.release_worker(worker),
            Err(error) => tracing::warn!(%error, "cannot start a worker in advance"),
        }
    }

    /// Compiles `program` into the code cache, after calling `on_compile`, unless it is there.
    /// If it is not a WASI command, returns the predicate of a sentence that says why.
    pub fn find_program_error(
        &self,
        program: &Program,
        on_compile: &mut dyn FnMut(),
    ) -> io::Result<Option<String>> {
        if code_cache::open_entry(&self.state_directory, program).is_some() {
            return Ok(None);
        }
        on_compile();
        let deadline = Deadline::new(None, Cancel::default());
        match code_cache::build_entry(
            &self.state_directory,
            program,
            false,
            &self.pool.launcher,
            &deadline,
        ) {
            Err(CompileError::Invalid(reason)) => Ok(Some(reason)),
            Err(CompileError::Interrupted(Termination::InternalError(reason))) => {
                Err(io::Error::other(reason))
            }
            _ => Ok(None),
        }
    }

    /// The error names the unusable grant in `spec`, and the remedy.
    pub fn create_sandbox(&self, spec: SandboxSpec) -> io::Result<Sandbox> {
        donegate_fs::StateDirectory::new(&self.state_directory).restrict_access();
        Sandbox::new(spec, &self.state_directory, Arc::clone(&self.pool))
    }
}
