//! The supervisor's handle to the jail. Each sandbox starts at most one, on first use.

mod backend;
mod cgroup;
mod command;
mod direct_command;
pub mod init;
mod layer;
mod monitor;
#[cfg(target_os = "linux")]
pub mod network;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod platform;
mod ports;
mod processes;
mod protocol;
mod remap;
mod shared_directory;
mod start;
#[cfg(target_os = "linux")]
pub mod template;
mod writes;

use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

pub use backend::{JailBuilder, JailTemplate};
pub use command::CommandRequest;
pub use platform::{Supervision, confine_observed_worker, confine_worker, enforce_file_modes};
pub use shared_directory::SharedDirectory;
pub use writes::{WriteBaseline, WriteStorage, WriteTransfer, Writes};

use crate::capabilities::Tier;
use crate::helper::Helper;
use crate::job::Termination;
use crate::layout::Layout;
use crate::scratch::ScratchDirectory;
use crate::view::ViewScope;

/// Linux's `MAX_ARG_STRLEN`, excluding the terminating NUL.
pub const MAX_COMMAND_BYTES: usize = (128 << 10) - 1;

/// The files and network access of a process that compiles or runs a user's module.
#[derive(Default)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub struct WorkerPolicy<'a> {
    pub files: WorkerFiles<'a>,
    pub allow_net: bool,
    pub allow_port: &'a [u16],
}

#[derive(Clone, Copy, Default)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub enum WorkerFiles<'a> {
    #[default]
    None,
    JailRoot(BorrowedFd<'a>),
    Layout(&'a Layout),
}

pub struct Jail {
    pub tier: Tier,
    pub unenforced: Vec<String>,
    pub scope: ViewScope,
    /// `Some` in the `namespaces` tier.
    pub root: Option<writes::JailRoot>,
    pub env: BTreeMap<String, String>,
    /// `None` if writes go to the real workspace.
    pub layer: Option<layer::ScratchLayer>,
    /// If set, the jail is unusable, and every later check terminates with this value.
    pub poisoned_by: Option<Termination>,
    workspace: PathBuf,
    /// The workspace's path as checks see it.
    workspace_inside: PathBuf,
    monitor: Option<monitor::ResourceMonitor>,
    _forwarders: Vec<ports::PortForwarder>,
    scratch: Option<ScratchDirectory>,
    init: Helper,
}

impl Jail {
    /// Translates a host path to the path that checks use.
    pub fn translate_path(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.workspace)
            .map_or(path.into(), |rest| self.workspace_inside.join(rest).components().collect())
    }

    /// Translates a path that checks use to a host path. Returns `None` if it stands for none.
    pub fn to_host_path(&self, path: &Path) -> Option<PathBuf> {
        match &self.scratch {
            Some(scratch) if self.root.is_none() && path.starts_with(&scratch.path) => {
                remap::PathRemapper::new(&scratch.path).restore_path(path)
            }
            _ => match &self.scope {
                ViewScope::Mounts(layout) => layout.to_host_path(path),
                _ => Some(path.into()),
            },
        }
    }

    /// Returns jail init, which exits but is not yet waited for, and the directory to remove.
    pub fn close(self) -> (Helper, Option<ScratchDirectory>) {
        if let (Some(layer), Some(scratch), None) =
            ({ self.layer }, &self.scratch, &self.poisoned_by)
        {
            // A lost build cache only causes a rebuild.
            let _ = layer.store_build_cache(&scratch.path);
        }
        // The process that drops the last reference pays for the unmount, so let it be jail init.
        drop(self.root);
        self.init.channel.close();
        (self.init, self.scratch)
    }
}
