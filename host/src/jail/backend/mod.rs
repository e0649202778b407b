//! The jail back ends, one for each tier that runs native commands, and their common setup steps.

mod landlock;
mod namespaces;
mod unconfined;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Instant;

use cap_std::fs::Dir;

pub use self::namespaces::NamespacesBackend;
use super::Jail;
use super::layer::{LayerBacking, ScratchLayer};
use super::protocol::{IsolationMode, Ready, Setup, SetupError};
use crate::capabilities::{Capabilities, Tier};
use crate::deadline::Deadline;
use crate::helper::{Helper, Launcher, Role};
use crate::job::Termination;
use crate::layout::{Access, Layout, LayoutInputs};
use crate::scratch::ScratchDirectory;
use crate::scratch::build_cache::BuildCache;
use crate::scratch::copy::WorkspaceCopy;
use crate::spec::SandboxSpec;

const INIT_WITHOUT_NAMESPACES: Role = Role::Init { namespaces: 0, private_network: false };

pub trait JailBackend {
    /// Returns the parts of `capabilities` that the back end cannot enforce on this kernel, or an
    /// error if it cannot run. Starts no process, so `start` can still find it unavailable.
    fn probe(&self, capabilities: &Capabilities) -> io::Result<Vec<String>>;

    /// Starts jail init and creates the scratch layer. `unenforced` is the result of `probe`.
    fn start(
        &self,
        builder: &mut JailBuilder<'_>,
        unenforced: Vec<String>,
    ) -> Result<Jail, StartError>;
}

pub fn get_backend(tier: Tier) -> Option<&'static dyn JailBackend> {
    match tier {
        Tier::Namespaces => Some(&NamespacesBackend),
        Tier::Landlock => Some(&landlock::LandlockBackend),
        Tier::None => Some(&unconfined::UnconfinedBackend),
        Tier::Wasi => None,
    }
}

pub enum StartError {
    /// This machine does not support the back end, but may support another.
    Unavailable(SetupError),
    Fatal(Termination),
}

impl StartError {
    pub fn unavailable(error: io::Error) -> Self {
        Self::Unavailable(error.into())
    }
}

impl From<Termination> for StartError {
    fn from(termination: Termination) -> Self {
        Self::Fatal(termination)
    }
}

impl From<io::Error> for StartError {
    fn from(error: io::Error) -> Self {
        Self::Fatal(error.into())
    }
}

/// The inputs from which a back end starts a jail.
pub struct JailBuilder<'a> {
    pub spec: &'a SandboxSpec,
    pub grants: &'a LayoutInputs,
    pub env: &'a BTreeMap<String, String>,
    pub state_directory: &'a Path,
    pub launcher: &'a Launcher,
    pub clock: &'a Deadline,
    /// A template whose last jail has no process left. The back end may replace it.
    pub template: &'a mut Option<JailTemplate>,
}

/// A process from which jails start, one at a time.
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub struct JailTemplate {
    pub(super) process: Helper,
    pub(super) creation_time: Instant,
    /// Whether it has a private network, and whether an ordinary user has id 0 in it.
    pub(super) kind: (bool, bool),
    pub(super) staging: ScratchDirectory,
}

impl JailBuilder<'_> {
    fn needs_scratch_layer(&self, layout: &Layout) -> io::Result<bool> {
        let is_scratch = layout.get_access(&self.spec.workspace) == Some(Access::Scratch);
        if !is_scratch && !self.spec.inject.is_empty() {
            return Err(io::Error::other(
                "`inject` would replace real files, since the workspace is written through; drop that --allow-write",
            ));
        }
        Ok(is_scratch)
    }

    /// Sends [`Setup`] to `init`, and returns its response with the attached descriptors.
    fn configure_init(
        &self,
        init: &Helper,
        isolation: IsolationMode,
        layout: &Layout,
        workspace: &Path,
    ) -> Result<(Ready, Vec<OwnedFd>), StartError> {
        let capabilities = &self.spec.capabilities;
        let server_registry = match (&isolation, &self.spec.network) {
            #[cfg(target_os = "linux")]
            (IsolationMode::Landlock { .. }, Some(network)) => {
                Some(super::network::get_server_registry(network)?)
            }
            _ => None,
        };
        let setup = Setup {
            isolation,
            layout: layout.clone(),
            workspace: workspace.into(),
            allow_net: capabilities.allow_net,
            allow_port: capabilities.allow_port.clone(),
            limits: capabilities.limits,
            // A server that starts as user 0 exits, or switches to an id that is not mapped.
            runs_as_nobody: self.spec.is_service
                && layout.has_root()
                && !rustix::process::geteuid().is_root(),
        };
        init.channel.send_with(&setup, server_registry.as_slice())?;
        self.clock.wait_until_readable(init.channel.as_fd())?;
        let (response, descriptors): (Result<Ready, SetupError>, _) =
            init.channel.receive_with().map_err(|_| {
                StartError::unavailable(io::Error::other("jail init exited during setup"))
            })?;
        Ok((response.map_err(StartError::Unavailable)?, descriptors))
    }

    /// Copies the workspace to `root` for a jail without mounts. Also returns the size in bytes.
    fn create_copy_layer(
        &self,
        root: &Path,
        layout: &Layout,
    ) -> Result<(ScratchLayer, u64), Termination> {
        let copy =
            WorkspaceCopy::create(&self.spec.workspace, root.into(), layout, false, self.clock)?;
        let copied_bytes = copy.bytes;
        Ok((self.open_layer(root, LayerBacking::Copy(copy), None, layout)?, copied_bytes))
    }

    fn open_layer(
        &self,
        root: &Path,
        backing: LayerBacking,
        build_cache: Option<BuildCache>,
        layout: &Layout,
    ) -> Result<ScratchLayer, Termination> {
        let workspace = &layout.to_jail_path(&self.spec.workspace);
        let excluded_paths: Vec<PathBuf> = layout
            .list_rules_under(workspace)
            .filter_map(|(path, _)| Some(path.strip_prefix(workspace).ok()?.into()))
            .collect();
        let root = Dir::open_ambient_dir(root, cap_std::ambient_authority())?;
        ScratchLayer::new(self.spec, root, backing, build_cache, excluded_paths)
    }
}
