//! A sandbox, which runs one job at a time.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use crate::capabilities::Tier;
use crate::denial::{self, Denial, DenialContext};
use crate::jail::{SharedDirectory, WriteBaseline, WriteStorage, Writes};
use crate::job::{Job, Outcome, Progress, Termination};
use crate::read_set::ReadSet;
use crate::spec::SandboxSpec;
use crate::supervisor::{self, JobContext, WorkerPool};

/// Runs a sequence of checks over one scratch layer. Dropping it discards the layer.
pub struct Sandbox {
    pub(crate) context: JobContext,
}

impl Sandbox {
    pub(crate) fn new(
        spec: SandboxSpec,
        state_directory: &Path,
        pool: Arc<WorkerPool>,
    ) -> io::Result<Self> {
        Ok(Self { context: JobContext::new(spec, state_directory, pool)? })
    }

    pub fn run_job(&mut self, job: Job<'_>, on_progress: &mut dyn FnMut(Progress<'_>)) -> Outcome {
        supervisor::run_job(&mut self.context, job, on_progress)
    }

    /// Starts the jail now. If no tier is available, the error gives the last tier's reason.
    pub fn start_jail(&mut self) -> Result<(), Termination> {
        self.context.try_start_jail()?;
        match self.context.unavailable_tiers.last() {
            Some((_, reason)) => Err(Termination::InternalError(reason.clone())),
            None => Ok(()),
        }
    }

    /// Opens the regular file at the absolute `path`, as the next check would.
    pub fn open_file(&mut self, path: &Path) -> io::Result<File> {
        if self.context.spec.capabilities.relocates_paths() {
            self.context.try_start_jail().or(Err(io::ErrorKind::Unsupported))?;
        }
        let view = self.context.get_view()?;
        let resolved = view.find(&self.context.map_path(path), true)?;
        if resolved.file_type() == rustix::fs::FileType::Directory {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        Ok(view.open(&resolved)?.into())
    }

    /// Whether the capability set lets checks read the host's content at the absolute `path`.
    pub fn can_read(&self, path: &Path) -> bool {
        let JobContext { spec, layout_inputs: grants, .. } = &self.context;
        let canonical_path = path.canonicalize().unwrap_or_else(|_| path.into());
        spec.capabilities.sandbox == Some(Tier::None)
            || grants
                .build_layout()
                .get_access(&canonical_path)
                .is_some_and(|access| access.is_visible())
    }

    /// Removes the workspace-relative `path` from the scratch layer. Fails with `Unsupported` if
    /// there is no such layer, and never modifies the real workspace.
    pub fn remove_path(&mut self, path: &Path) -> io::Result<()> {
        let jail = self.context.try_start_jail().ok().flatten();
        jail.and_then(|jail| jail.layer.as_ref()).ok_or(io::ErrorKind::Unsupported)?.remove(path)
    }

    /// The workspace-relative files that checks have added, removed or modified in the scratch
    /// layer. Excludes writes that went through to the real workspace.
    pub fn list_changes(&self) -> io::Result<Vec<PathBuf>> {
        let layer = self.context.jail.as_ref().and_then(|jail| jail.layer.as_ref());
        layer.map_or(Ok(Vec::new()), |layer| layer.list_changes())
    }

    /// Marks the start of the writes that [`Sandbox::export_writes`] returns.
    pub fn record_writes(&mut self) {
        let roots = self.context.jail.as_ref().map(|jail| jail.list_writable_roots());
        self.context.write_baseline =
            Some(WriteBaseline::capture(&roots.unwrap_or_default(), false));
    }

    /// Copies out every write that dropping the sandbox would discard, in the workspace or not.
    pub fn export_writes(&mut self, storage: &WriteStorage) -> Result<Writes, Termination> {
        match self.context.write_baseline.take().filter(|_| self.context.jail.is_some()) {
            Some(baseline) => {
                self.context.create_write_transfer()?.export_writes(&baseline, storage)
            }
            None => Ok(Writes::default()),
        }
    }

    /// Applies the writes of another sandbox with the same spec. Starts the jail if there are any.
    pub fn import_writes(&mut self, writes: &Writes) -> Result<(), Termination> {
        if writes.is_empty() {
            return Ok(());
        }
        self.context.create_write_transfer()?.import_writes(writes)
    }

    /// Starts the jail if necessary. Fails with `Unsupported` if there is none.
    pub fn create_shared_directory(&mut self) -> io::Result<SharedDirectory> {
        let state_directory = self.context.state_directory.clone();
        let jail = self.context.try_start_jail().ok().flatten();
        jail.ok_or(io::ErrorKind::Unsupported)?.create_shared_directory(&state_directory)
    }

    /// The path at which checks access `host_path`.
    pub fn map_path(&self, host_path: &Path) -> PathBuf {
        self.context.map_path(host_path)
    }

    /// The variables that every check receives.
    pub fn environment(&self) -> &BTreeMap<String, String> {
        self.context.get_environment()
    }

    /// Identifies the capability set, the variables, and which host paths checks can see. A
    /// [`ReadSet`] applies to one such configuration.
    pub fn digest_configuration(&self) -> [u8; 32] {
        let spec = &self.context.spec;
        let mut layout = self.context.layout_inputs.build_layout();
        let mut variables = self.context.get_host_environment().clone();
        // The base's directory differs in each evaluation.
        layout.rules.retain(|path, _| Some(path) != spec.base_directory.as_ref());
        variables.extend(spec.base_variables.iter().map(|(name, _)| (name.clone(), String::new())));
        let description = format!(
            "{:?}",
            (layout.rules, layout.links, variables, &spec.capabilities, &spec.cache)
        );
        Sha256::digest(description).into()
    }

    /// The tier that the jobs so far have required.
    pub fn tier(&self) -> Tier {
        self.context.get_tier()
    }

    /// Whether a jail has started, with an overlay as its scratch layer.
    pub fn has_overlay(&self) -> bool {
        let layer = self.context.jail.as_ref().and_then(|jail| jail.layer.as_ref());
        layer.is_some_and(|layer| layer.is_overlay())
    }

    /// Whether a jail has started with the `cache` directories of an earlier evaluation.
    pub fn has_restored_cache(&self) -> bool {
        let layer = self.context.jail.as_ref().and_then(|jail| jail.layer.as_ref());
        layer.is_some_and(|layer| layer.has_restored_cache())
    }

    /// The restrictions that the current tier cannot enforce.
    pub fn list_unenforced(&self) -> Vec<String> {
        match &self.context.jail {
            Some(jail) => jail.unenforced.clone(),
            None if self.tier() == Tier::None => Tier::list_unconfined_limitations(),
            None => Vec::new(),
        }
    }

    /// Creates a sandbox with the same capabilities and a new scratch layer, for `timeout`.
    pub fn create_sibling(&self, timeout: Duration) -> io::Result<Self> {
        let JobContext { spec, state_directory, pool, .. } = &self.context;
        let deadline = spec.deadline.into_iter().chain([Instant::now() + timeout]).min();
        let spec =
            SandboxSpec { cache: Vec::new(), tool_cache_key: None, deadline, ..spec.clone() };
        Self::new(spec, state_directory, Arc::clone(pool))
    }

    /// Finds what the sandbox denied the failed `command`. `read_set` is of the run that gave
    /// `outcome`, or of a repetition of it.
    pub fn find_denial(
        &self,
        command: &str,
        outcome: &Outcome,
        read_set: &ReadSet,
    ) -> Option<Denial> {
        let JobContext { spec, layout_inputs: grants, state_directory, .. } = &self.context;
        let context = DenialContext {
            capabilities: &spec.capabilities,
            layout_inputs: grants,
            env: self.environment(),
            state_directory,
            workspace: &spec.workspace,
            tier: self.tier(),
            has_overlay: self.has_overlay(),
        };
        denial::find_denial(&context, command, outcome, read_set)
    }
}
