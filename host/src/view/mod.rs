//! Resolves paths as in the jail, for code that runs outside it.

#[cfg(test)]
mod tests;

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use donegate_fs::is_under_any;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::layout::system::{OTHER_READ, OTHER_SEARCH};
use crate::layout::{Access, KERNEL_DIRECTORIES, Layout, LayoutInputs};
use crate::trace::MAX_LINKS;

#[derive(Debug, thiserror::Error)]
pub enum ViewError {
    /// The error that a native command would get.
    #[error(transparent)]
    Os(#[from] Errno),
    /// The result can be determined only in the jail.
    #[error("{0}")]
    Unsupported(String),
}

impl From<ViewError> for io::Error {
    fn from(error: ViewError) -> Self {
        match error {
            ViewError::Os(errno) => errno.into(),
            ViewError::Unsupported(reason) => Self::other(reason),
        }
    }
}

/// How a view relates to the files under its root.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ViewScope {
    /// No jail has started: the host's files, as a new jail would expose them.
    BeforeJail,
    /// The root is the jail's own.
    Mounts(Layout),
    /// The host's files, restricted to the layout's rules.
    Rules(Layout),
}

pub struct View {
    root: OwnedFd,
    layout_inputs: LayoutInputs,
    scope: ViewScope,
    /// The workspace's path in the view.
    workspace: PathBuf,
    /// Whether commands are root in their user namespace, and so ignore modes that this process
    /// cannot.
    is_root_in_jail_only: bool,
    is_workspace_fully_readable: bool,
    layout_before_jail: OnceLock<Layout>,
    /// Set by a lookup of anything but a visible path in the workspace.
    has_left_workspace: AtomicBool,
}

/// A canonical path, with its metadata and access level.
pub struct ResolvedPath {
    pub path: PathBuf,
    pub stat: Stat,
    pub access: Access,
}

impl ResolvedPath {
    pub fn file_type(&self) -> FileType {
        FileType::from_raw_mode(self.stat.st_mode)
    }

    /// Whether this is a system file that is missing one of `permission_bits` for "other".
    fn denies_others(&self, permission_bits: u32) -> bool {
        let mode = Mode::from_raw_mode(self.stat.st_mode);
        self.access == Access::System
            && !mode.contains(Mode::from_bits_truncate(permission_bits as _))
    }
}

impl View {
    /// `jail_root` is set only with [`ViewScope::Mounts`].
    pub fn new(
        grants: LayoutInputs,
        scope: ViewScope,
        jail_root: Option<OwnedFd>,
    ) -> io::Result<Self> {
        let root = jail_root.map_or_else(|| std::fs::File::open("/").map(OwnedFd::from), Ok)?;
        let workspace_is_whole =
            matches!(scope, ViewScope::BeforeJail) && grants.is_workspace_fully_readable();
        let (workspace, has_root) = match &scope {
            ViewScope::Mounts(layout) => {
                (layout.to_jail_path(&grants.workspace), layout.has_root())
            }
            _ => (grants.workspace.clone(), false),
        };
        Ok(Self {
            root,
            workspace,
            is_root_in_jail_only: has_root && !rustix::process::geteuid().is_root(),
            layout_inputs: grants,
            scope,
            is_workspace_fully_readable: workspace_is_whole,
            layout_before_jail: OnceLock::new(),
            has_left_workspace: AtomicBool::new(false),
        })
    }

    pub fn layout(&self) -> &Layout {
        match &self.scope {
            ViewScope::Mounts(layout) | ViewScope::Rules(layout) => layout,
            ViewScope::BeforeJail => {
                self.layout_before_jail.get_or_init(|| self.layout_inputs.build_layout())
            }
        }
    }

    pub fn get_workspace(&self) -> &Path {
        &self.workspace
    }

    /// Whether every lookup since the last call was of a visible path in the workspace.
    pub fn take_workspace_only_flag(&self) -> bool {
        !self.has_left_workspace.swap(false, Ordering::Relaxed)
    }

    pub fn has_denials(&self) -> bool {
        self.layout_inputs.has_read_denials() && self.layout().has_denials()
    }

    /// Whether writes through this view go to a scratch layer, where the layout specifies one.
    pub fn has_scratch(&self) -> bool {
        matches!(self.scope, ViewScope::Mounts(_))
    }

    pub fn clone_root(&self) -> io::Result<OwnedFd> {
        self.root.try_clone()
    }

    pub fn get_jail_root(&self) -> Option<BorrowedFd<'_>> {
        self.has_scratch().then(|| self.root.as_fd())
    }

    /// Whether the layout exposes `directory` and all of its descendants.
    /// Such a tree may be walked from its descriptor, as long as no link is followed.
    pub fn is_fully_visible(&self, directory: &ResolvedPath) -> bool {
        // Only the jail's mounts apply the permissions of a `System` rule to a walk.
        let is_walkable = |access: Access| {
            access.is_visible() && (access != Access::System || self.has_scratch())
        };
        self.is_in_readable_workspace(&directory.path)
            || is_walkable(directory.access)
                && !self.is_root_in_jail_only
                && directory.path.parent().is_some()
                && self
                    .layout()
                    .list_rules_under(&directory.path)
                    .all(|(_, access)| is_walkable(access))
    }

    fn is_in_readable_workspace(&self, path: &Path) -> bool {
        self.is_workspace_fully_readable && path.starts_with(&self.workspace)
    }

    /// Resolves the absolute `path` as the kernel would in the jail. `follow` applies to a symbolic
    /// link in the last component.
    pub fn find(&self, path: &Path, follow: bool) -> Result<ResolvedPath, ViewError> {
        let bytes = path.as_os_str().as_bytes();
        if bytes.len() >= libc::PATH_MAX as usize {
            return Err(Errno::NAMETOOLONG.into());
        }
        // The workspace's own path has no links, so the walk can start there.
        let workspace = self.workspace.as_os_str().as_bytes();
        let (mut current, rest) = match bytes.strip_prefix(workspace) {
            Some(rest) if matches!(rest.first(), None | Some(b'/')) => {
                (self.workspace.clone(), rest)
            }
            _ => (PathBuf::from("/"), bytes),
        };
        let mut pending = split_components(rest);
        let mut resolved = None;
        let mut links = 0;
        while let Some(component) = pending.pop() {
            let is_last = pending.is_empty();
            if component == "." || component == ".." {
                if component == ".." {
                    current.pop();
                }
                resolved = None;
                continue;
            }
            let next = current.join(component);
            let target = match self.look_up(next.clone())? {
                LookupStep::Link(target) => target,
                LookupStep::VirtualDirectory => {
                    current = next;
                    resolved = None;
                    continue;
                }
                LookupStep::Entry(entry)
                    if entry.file_type() == FileType::Symlink && (follow || !is_last) =>
                {
                    self.read_link(&entry)?
                }
                LookupStep::Entry(entry)
                    if !is_last && entry.file_type() != FileType::Directory =>
                {
                    return Err(Errno::NOTDIR.into());
                }
                LookupStep::Entry(entry) if !is_last && entry.denies_others(OTHER_SEARCH) => {
                    return Err(Errno::ACCESS.into());
                }
                LookupStep::Entry(entry) => {
                    current = next;
                    resolved = Some(entry);
                    continue;
                }
            };
            links += 1;
            if links > MAX_LINKS {
                return Err(Errno::LOOP.into());
            }
            if target.is_absolute() {
                current = "/".into();
            }
            pending.extend(split_components(target.as_os_str().as_bytes()));
            resolved = None;
        }
        match resolved
            .map_or_else(|| self.look_up(current), |entry| Ok(LookupStep::Entry(entry)))?
        {
            LookupStep::Entry(entry) => Ok(entry),
            _ => Err(build_unsupported_error(path, "is created by the jail")),
        }
    }

    /// Looks up `path`, whose parent must be canonical.
    fn look_up(&self, path: PathBuf) -> Result<LookupStep, ViewError> {
        let access = if self.is_in_readable_workspace(&path) {
            Some(Access::Scratch)
        } else {
            self.layout().get_access(&path)
        };
        if !access.is_some_and(Access::is_visible) || !path.starts_with(&self.workspace) {
            self.has_left_workspace.store(true, Ordering::Relaxed);
        }
        let access = match (access, &self.scope) {
            _ if is_under_any(&path, &KERNEL_DIRECTORIES) && !path.starts_with(&self.workspace) => {
                return Err(build_unsupported_error(&path, "differs from process to process"));
            }
            (Some(Access::Denied), _) if !self.layout().rules.contains_key(&path) => {
                return Err(Errno::ACCESS.into());
            }
            (Some(access), _) if access.is_visible() || access == Access::Denied => access,
            (access, ViewScope::Mounts(_)) => access.unwrap_or(Access::Masked),
            _ => return self.look_up_hidden(&path),
        };
        let mut stat = fs::statat(&self.root, to_root_relative(&path), AtFlags::SYMLINK_NOFOLLOW)?;
        if access == Access::Denied {
            stat.st_mode &= !0o7777;
            stat.st_size = 0;
        } else if self.is_root_in_jail_only {
            let mode = Mode::from_raw_mode(stat.st_mode);
            let is_executable = mode.intersects(Mode::XGRP | Mode::XOTH)
                || FileType::from_raw_mode(stat.st_mode) == FileType::Directory;
            if !mode.contains(Mode::RUSR) || is_executable && !mode.contains(Mode::XUSR) {
                return Err(build_unsupported_error(&path, "is accessible only to root"));
            }
        }
        Ok(LookupStep::Entry(ResolvedPath { path, stat, access }))
    }

    /// Looks up a `path` whose host content is hidden from checks.
    fn look_up_hidden(&self, path: &Path) -> Result<LookupStep, ViewError> {
        let layout = self.layout();
        if let Some(target) = layout.links.get(path) {
            return Ok(LookupStep::Link(target.clone()));
        }
        if layout
            .rules
            .keys()
            .chain(layout.links.keys())
            .any(|rule_path| rule_path.starts_with(path))
        {
            return Ok(LookupStep::VirtualDirectory);
        }
        Err(match self.scope {
            ViewScope::BeforeJail => Errno::NOENT.into(),
            _ => build_unsupported_error(path, "is outside the capability set"),
        })
    }

    pub fn read_link(&self, link: &ResolvedPath) -> Result<PathBuf, ViewError> {
        let target = fs::readlinkat(&self.root, to_root_relative(&link.path), Vec::new())?;
        Ok(OsString::from_vec(target.into_bytes()).into())
    }

    /// Opens a regular file or a directory for reading.
    pub fn open(&self, resolved: &ResolvedPath) -> Result<OwnedFd, ViewError> {
        if resolved.access == Access::Denied || resolved.denies_others(OTHER_READ) {
            return Err(Errno::ACCESS.into());
        }
        if !matches!(resolved.file_type(), FileType::RegularFile | FileType::Directory) {
            return Err(build_unsupported_error(&resolved.path, "is not a regular file"));
        }
        let flags =
            OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::NOFOLLOW;
        // Another process may have replaced a component with a symbolic link since it was resolved.
        #[cfg(target_os = "linux")]
        match fs::openat2(
            &self.root,
            to_root_relative(&resolved.path),
            flags,
            Mode::empty(),
            fs::ResolveFlags::NO_SYMLINKS,
        ) {
            Err(Errno::NOSYS) => {}
            opened => return Ok(opened?),
        }
        let mut names = to_root_relative(&resolved.path).iter();
        names.try_fold(fs::openat(&self.root, ".", flags, Mode::empty())?, |directory, name| {
            Ok(fs::openat(directory, name, flags, Mode::empty())?)
        })
    }

    /// Whether `access(2)` would succeed in the jail.
    pub fn is_access_permitted(&self, resolved: &ResolvedPath, requested: fs::Access) -> bool {
        let is_read_only = matches!(
            resolved.access,
            Access::Installed | Access::System | Access::Read | Access::Masked
        );
        resolved.access != Access::Denied
            // `R_OK` and `X_OK` have the values of the permission bits for "other".
            && !resolved.denies_others(requested.bits() as _)
            && !(is_read_only && requested.contains(fs::Access::WRITE_OK))
            && fs::accessat(&self.root, to_root_relative(&resolved.path), requested, AtFlags::EACCESS).is_ok()
    }
}

enum LookupStep {
    Entry(ResolvedPath),
    /// A symbolic link that the jail creates.
    Link(PathBuf),
    /// An ancestor of a mount point, which the jail creates.
    VirtualDirectory,
}

/// The components of `path`, reversed. A trailing slash counts as `/.`, which requires a directory.
fn split_components(path: &[u8]) -> Vec<OsString> {
    let trailing_dot = path.ends_with(b"/").then_some(b".".as_slice());
    let names = trailing_dot
        .into_iter()
        .chain(path.rsplit(|byte| *byte == b'/').filter(|name| !name.is_empty()));
    names.map(|name| OsStr::from_bytes(name).into()).collect()
}

fn to_root_relative(path: &Path) -> &Path {
    path.strip_prefix("/")
        .ok()
        .filter(|rest| !rest.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

fn build_unsupported_error(path: &Path, reason: &str) -> ViewError {
    ViewError::Unsupported(format!("{} {reason}", path.display()))
}
