//! The configuration of one evaluation's sandbox.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use crate::capabilities::{Capabilities, Tier};
use crate::helper::Helper;
use crate::job::Cancel;

/// Returns the workspace-relative files that git tracks, or `None` on an error.
type TrackedFileLister = fn(&Path) -> Option<Vec<PathBuf>>;

#[derive(Clone, Debug, Default)]
pub struct SandboxSpec {
    /// An absolute path with no symbolic links in it.
    pub workspace: PathBuf,
    pub capabilities: Capabilities,
    /// The only tier to try if a job needs a jail and `capabilities` selects none.
    pub jail_tier: Option<Tier>,
    pub inject: Vec<Inject>,
    /// Workspace-relative directories whose scratch writes persist across evaluations.
    pub cache: Vec<PathBuf>,
    /// Distinguishes the caches of the sandboxes that run concurrently in one evaluation.
    pub cache_name: String,
    /// Whether this sandbox neither restores nor stores `cache`.
    pub skips_cache: bool,
    /// If set, tools' own caches persist across the evaluations that have this key.
    pub tool_cache_key: Option<String>,
    /// Whether Go's build cache is one of them.
    pub retains_go_cache: bool,
    /// Called with the workspace, and only if there is a cache. Without it, nothing persists.
    pub list_tracked_files: Option<TrackedFileLister>,
    /// Directories that checks may read although they are in the state directory.
    pub bundles: Vec<PathBuf>,
    /// Like `bundles`, for the base's files. Its path differs in each evaluation.
    pub base_directory: Option<PathBuf>,
    /// The variables that name paths in `base_directory`.
    pub base_variables: Vec<(String, String)>,
    /// The verified git directories and alternates outside the workspace: each path as git spells
    /// it, and its canonical form.
    pub git_directories: Vec<(PathBuf, PathBuf)>,
    /// Whether the user's `safe.directory` allows a repository that another user owns.
    pub is_safe_directory: bool,
    /// The loopback that it shares with other sandboxes. By default it has its own.
    pub network: Option<Arc<SharedNetwork>>,
    /// Whether it runs a server. In a root, an ordinary user's server is `nobody` instead of user 0.
    pub is_service: bool,
    /// When the evaluation was requested, if it is one of a series. Its jail may then use the
    /// host's mounts and system directories as a template has seen them since that time.
    pub submission_time: Option<Instant>,
    /// When any running job or setup step terminates with a timeout.
    pub deadline: Option<Instant>,
    pub cancel: Cancel,
}

/// A private loopback on which the commands of several sandboxes reach each other's servers.
#[derive(Debug, Default)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub struct SharedNetwork {
    /// The process in the network namespace, from the start of the first jail.
    pub(crate) launcher: Mutex<Option<Helper>>,
    /// In the `landlock` tier, the epoll instance in which each jail registers its servers.
    pub(crate) server_registry: OnceLock<OwnedFd>,
}

/// A file or directory that is replaced in the scratch layer before any check.
#[derive(Clone, Debug)]
pub struct Inject {
    /// Relative to the workspace. An existing entry is removed first.
    pub path: PathBuf,
    pub files: Vec<InjectedFile>,
}

#[derive(Clone, Debug)]
pub struct InjectedFile {
    /// Relative to the workspace: [`Inject::path`] itself, or a descendant.
    pub path: PathBuf,
    pub bytes: Arc<[u8]>,
    pub executable: bool,
    /// Whether `bytes` is the target of a symlink.
    pub is_symlink: bool,
}
