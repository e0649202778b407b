//! The state that the jobs of one sandbox share.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::pool::{Worker, WorkerPool};
use crate::capabilities::{Capabilities, Tier};
use crate::deadline::Deadline;
use crate::environment;
use crate::image::CachedImage;
use crate::jail::{self, Jail, JailTemplate, WriteBaseline, WriteTransfer};
use crate::job::Termination;
use crate::layout::{Layout, LayoutInputs};
use crate::spec::SandboxSpec;
use crate::view::{View, ViewScope};

/// Starts the jail on first use. Dropping it discards the scratch layer and releases the worker.
pub struct JobContext {
    pub spec: SandboxSpec,
    pub layout_inputs: LayoutInputs,
    pub state_directory: PathBuf,
    pub jail: Option<Jail>,
    /// Each tier with the reason that it is unavailable. Empty until every tier has failed.
    pub unavailable_tiers: Vec<(Tier, String)>,
    /// `Some` while writes are recorded. It is empty until the jail starts.
    pub write_baseline: Option<WriteBaseline>,
    pub(super) deadline: Deadline,
    pub(super) worker: Option<Worker>,
    pub pool: Arc<WorkerPool>,
    env: BTreeMap<String, String>,
    view: OnceCell<View>,
    template: Option<JailTemplate>,
    _image: Option<CachedImage>,
}

fn describe_tiers(tiers: &[(Tier, String)]) -> String {
    tiers.iter().map(|(tier, reason)| format!("{tier}: {reason}")).collect::<Vec<_>>().join("; ")
}

fn open_image(capabilities: &Capabilities, state: &Path) -> io::Result<Option<CachedImage>> {
    let (Some(root), Some(digest)) = (&capabilities.root, &capabilities.root_digest) else {
        return Ok(None);
    };
    CachedImage::open(state, digest).map(Some).map_err(|error| {
        let root = root.display();
        io::Error::other(format!(
            "cannot open the cached image {digest} of {root}: {error}; pass it with --root again"
        ))
    })
}

impl JobContext {
    pub fn new(
        spec: SandboxSpec,
        state_directory: &Path,
        pool: Arc<WorkerPool>,
    ) -> io::Result<Self> {
        let image = open_image(&spec.capabilities, state_directory)?;
        Ok(Self {
            layout_inputs: LayoutInputs::new(&spec, state_directory, image.as_ref())?,
            state_directory: state_directory.into(),
            jail: None,
            unavailable_tiers: Vec::new(),
            write_baseline: None,
            deadline: Deadline::new(spec.deadline, spec.cancel.clone()),
            worker: None,
            pool,
            env: environment::build_check_environment(&spec, image.as_ref())
                .into_iter()
                .chain(spec.base_variables.clone())
                .collect(),
            view: OnceCell::new(),
            template: None,
            _image: image,
            spec,
        })
    }

    /// Starts the jail if necessary. Returns `None` if no jail tier is available.
    pub fn try_start_jail(&mut self) -> Result<Option<&mut Jail>, Termination> {
        if self.jail.is_none() && self.unavailable_tiers.is_empty() {
            self.template = self.template.take().or_else(|| self.pool.acquire_template());
            let mut builder = jail::JailBuilder {
                spec: &self.spec,
                grants: &self.layout_inputs,
                env: &self.env,
                state_directory: &self.state_directory,
                launcher: &self.pool.launcher,
                clock: &self.deadline,
                template: &mut self.template,
            };
            match builder.start()? {
                Ok(jail) => {
                    tracing::info!(tier = %jail.tier, "started the jail");
                    if let Some(baseline) = &mut self.write_baseline {
                        *baseline = WriteBaseline::capture(&jail.list_writable_roots(), true);
                    }
                    self.jail = Some(jail);
                }
                Err(tiers) => {
                    tracing::warn!(reason = describe_tiers(&tiers), "no jail is available");
                    self.unavailable_tiers = tiers;
                }
            }
            self.view.take();
        }
        match &mut self.jail {
            Some(Jail { poisoned_by: Some(termination), .. }) => Err(termination.clone()),
            jail => Ok(jail.as_mut()),
        }
    }

    /// `purpose` is the subject of the error message "... needs a jail".
    pub(super) fn require_jail(&mut self, purpose: &str) -> Result<&mut Jail, Termination> {
        self.try_start_jail()?;
        self.jail.as_mut().ok_or_else(|| {
            Termination::InternalError(format!(
                "{purpose} needs a jail, and there is none ({}). `donegate doctor` shows how to get one; \
                 where this machine is the sandbox already, pass --sandbox none",
                describe_tiers(&self.unavailable_tiers)
            ))
        })
    }

    /// Starts the jail if necessary.
    pub fn create_write_transfer(&mut self) -> Result<WriteTransfer<'_>, Termination> {
        let roots = self.require_jail("copying a check's writes")?.list_writable_roots();
        Ok(WriteTransfer {
            roots,
            prefix: self.jail.as_ref().and_then(Jail::get_path_prefix),
            state_directory: &self.state_directory,
            max_bytes: self.spec.capabilities.limits.disk(),
            deadline: &self.deadline,
        })
    }

    pub(super) fn get_scope(&self) -> ViewScope {
        match (&self.jail, self.spec.capabilities.sandbox) {
            (Some(jail), _) => jail.scope.clone(),
            (None, Some(Tier::None)) => ViewScope::Rules(Layout::unconfined()),
            (None, _) => ViewScope::BeforeJail,
        }
    }

    pub fn get_view(&self) -> io::Result<&View> {
        if let Some(view) = self.view.get() {
            return Ok(view);
        }
        let root = self.jail.as_ref().and_then(|jail| jail.root.as_ref());
        let root = root.map(|root| root.directory.try_clone()).transpose()?;
        let view = View::new(self.layout_inputs.clone(), self.get_scope(), root)?;
        Ok(self.view.get_or_init(|| view))
    }

    /// The path at which checks access `host_path`.
    pub fn map_path(&self, host_path: &Path) -> PathBuf {
        self.jail.as_ref().map_or(host_path.into(), |jail| jail.translate_path(host_path))
    }

    /// The variables before a jail remaps their paths.
    pub fn get_host_environment(&self) -> &BTreeMap<String, String> {
        &self.env
    }

    pub fn get_environment(&self) -> &BTreeMap<String, String> {
        self.jail.as_ref().map_or(&self.env, |jail| &jail.env)
    }

    pub fn get_tier(&self) -> Tier {
        let unconfined = self.spec.capabilities.sandbox.filter(|tier| *tier == Tier::None);
        self.jail.as_ref().map(|jail| jail.tier).or(unconfined).unwrap_or(Tier::Wasi)
    }
}

impl Drop for JobContext {
    fn drop(&mut self) {
        if let Some(worker) = self.worker.take() {
            self.pool.release_worker(worker);
        }
        self.view.take();
        if let Some(jail) = self.jail.take() {
            // A poisoned jail may still have processes in the template's network.
            let template = self.template.take().filter(|_| jail.poisoned_by.is_none());
            let has_system_writes =
                matches!(&jail.scope, ViewScope::Mounts(layout) if layout.has_system_writes());
            let (init, scratch) = jail.close();
            match template {
                Some(template) => self.pool.release_template(template, scratch),
                None => drop(scratch),
            }
            // A template's overlays may have cached the entries that this jail has changed.
            if has_system_writes {
                self.pool.discard_templates();
            }
            self.pool.reap_later(init);
        }
    }
}
