//! The paths that a check can access. The jail's mounts, its Landlock rules and the guests' view
//! all derive from this table, so a path has the same access on every route.

#[cfg(target_os = "linux")]
mod private_files;
mod relocation;
pub mod system;
#[cfg(test)]
mod tests;
pub mod toolchains;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use donegate_fs::is_under_any;
#[cfg(target_os = "linux")]
pub use private_files::find_private_paths;
use serde::{Deserialize, Serialize};

use self::relocation::Relocation;
use crate::capabilities::Capabilities;
pub use crate::capabilities::KERNEL_DIRECTORIES;
use crate::image::CachedImage;
use crate::spec::SandboxSpec;

const SYSTEM_DIRECTORIES: [&str; 11] = [
    "/usr",
    "/etc",
    "/opt",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/snap",
    "/var/cache/fontconfig",
];
/// Only root can read these.
const SYSTEM_SECRETS: [&str; 8] = [
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssl/private",
    "/etc/ssh/ssh_host_rsa_key",
    "/etc/ssh/ssh_host_ecdsa_key",
    "/etc/ssh/ssh_host_ed25519_key",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    /// Read-only, and made by an installer, so there are no sockets in it.
    Installed,
    /// As `Installed`, for root: only the permission bits for "other" apply.
    System,
    /// Read-only.
    Read,
    /// Real content; writes are discarded.
    Scratch,
    /// Writes reach the real files.
    Write,
    /// Starts empty; writes are discarded.
    Private,
    /// Masked with an empty file or directory.
    Masked,
    /// Opening it fails, so that a search cannot mistake it for having no match.
    Denied,
}

impl Access {
    /// Whether the real content is readable.
    pub fn is_visible(self) -> bool {
        matches!(self, Self::Installed | Self::System | Self::Read | Self::Scratch | Self::Write)
    }
}

/// The inputs of a [`Layout`]. Building the layout takes about a hundred system calls, so it is
/// deferred until a check accesses a path outside the workspace.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LayoutInputs {
    pub workspace: PathBuf,
    /// Each granted path, and its canonical form.
    read: Vec<(PathBuf, PathBuf)>,
    write: Vec<(PathBuf, PathBuf)>,
    deny_read: Vec<PathBuf>,
    deny_write: Vec<PathBuf>,
    read_within: Option<Vec<PathBuf>>,
    state_directory: PathBuf,
    bundles: Vec<PathBuf>,
    git_directories: Vec<(PathBuf, PathBuf)>,
    net: bool,
    /// donegate's own values of the variables that name toolchain directories.
    variables: BTreeMap<String, String>,
    relocation: Option<Box<Relocation>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Layout {
    /// Canonical paths, parents first. The rule with the longest prefix applies.
    pub rules: BTreeMap<PathBuf, Access>,
    /// Symbolic links that lead to a rule from outside any, such as `/bin`.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// Contains the indexes of private files for `System` rules.
    pub state_directory: PathBuf,
    /// Go's build cache, if the writes to it go to the scratch directory so that they can persist.
    pub go_cache: Option<PathBuf>,
    /// The host's path for each rule whose path in the jail differs from it.
    pub sources: BTreeMap<PathBuf, PathBuf>,
    /// If paths are relocated, the workspace's path on the host and in the jail.
    pub relocated_workspace: Option<Box<(PathBuf, PathBuf)>>,
}

impl LayoutInputs {
    pub fn new(spec: &SandboxSpec, state: &Path, image: Option<&CachedImage>) -> io::Result<Self> {
        let SandboxSpec { workspace, capabilities, .. } = spec;
        let Capabilities { allow_read, allow_write, deny_read, deny_write, read_within, .. } =
            capabilities;
        let existing = |paths: &[PathBuf]| {
            paths.iter().filter_map(|path| path.canonicalize().ok()).collect::<Vec<_>>()
        };
        let readable = allow_read.iter().filter(|path| path.exists());
        let mut grants = Self {
            read: readable.map(|path| resolve_grant(path, workspace)).collect::<io::Result<_>>()?,
            write: allow_write
                .iter()
                .map(|path| resolve_grant(path, workspace))
                .collect::<io::Result<_>>()?,
            deny_read: existing(deny_read),
            deny_write: existing(deny_write),
            read_within: read_within.as_deref().map(existing),
            state_directory: state.into(),
            bundles: spec.bundles.iter().chain(&spec.base_directory).cloned().collect(),
            git_directories: spec.git_directories.clone(),
            net: capabilities.allow_net,
            variables: crate::environment::toolchains::read_variables(),
            workspace: workspace.clone(),
            relocation: None,
        };
        // A missing path cannot be a mount point, so a check could create it.
        if let Some(missing) =
            deny_write.iter().find(|path| !path.exists() && is_under_any(path, allow_write))
        {
            return Err(io::Error::other(format!(
                "cannot deny writing {}, since it does not exist; create it, or grant less",
                missing.display()
            )));
        }
        if !grants.may_read(workspace) {
            let workspace = workspace.display();
            return Err(io::Error::other(format!(
                "the capability set denies reading the workspace {workspace}; deny a narrower path"
            )));
        }
        if capabilities.relocates_paths() {
            grants.relocation = Some(Relocation::new(&grants, capabilities, image)?.into());
        }
        Ok(grants)
    }

    /// Whether everything under the workspace is readable.
    pub fn is_workspace_fully_readable(&self) -> bool {
        let mut hidden = self.deny_read.iter().cloned().chain(self.list_state_directories());
        !hidden.any(|path| path.starts_with(&self.workspace))
    }

    pub fn has_read_denials(&self) -> bool {
        !self.deny_read.is_empty()
    }

    fn get_home(&self) -> Option<&Path> {
        self.variables
            .get("HOME")
            .map(Path::new)
            .filter(|home| home.is_absolute() && home.parent().is_some())
    }

    fn list_state_directories(&self) -> impl Iterator<Item = PathBuf> {
        // The code cache may be a link to a directory that several state directories share.
        [
            self.state_directory.clone(),
            donegate_fs::StateDirectory::new(&self.state_directory)
                .get_path(donegate_fs::Subdirectory::Code),
            donegate_fs::StateDirectory::get_fallback_scratch_path(),
        ]
        .into_iter()
        .filter_map(|directory| directory.canonicalize().ok())
    }

    fn may_read(&self, path: &Path) -> bool {
        !is_under_any(path, &self.deny_read)
            && self.read_within.as_ref().is_none_or(|roots| is_under_any(path, roots))
    }

    /// The layout in the host's paths. It omits the root and the mounts.
    pub fn build_layout(&self) -> Layout {
        let mut layout = Layout::default();
        let mut system_directories = Vec::new();
        if self.relocation.as_deref().is_some_and(Relocation::has_root) {
            layout.rules.insert("/dev/shm".into(), Access::Private);
        } else {
            system_directories = self.add_host_directories(&mut layout);
        }
        self.add_git_directories(&mut layout);
        layout.rules.insert(self.workspace.clone(), Access::Scratch);
        self.add_grants(&mut layout);
        self.add_denials(&mut layout);
        for bundle in &self.bundles {
            layout.add_existing(bundle, Access::Installed);
        }
        if rustix::process::geteuid().is_root() {
            system::restrict_root(&mut layout, &system_directories, &self.bundles);
            layout.state_directory = self.state_directory.clone();
        }
        layout.drop_redundant(&self.workspace);
        layout
    }

    /// Adds what a root would replace. Returns the system's directories.
    fn add_host_directories(&self, layout: &mut Layout) -> Vec<PathBuf> {
        for directory in SYSTEM_DIRECTORIES {
            layout.add_existing(Path::new(directory), Access::Installed);
        }
        let system_directories: Vec<PathBuf> = layout.rules.keys().cloned().collect();
        if self.net {
            layout.add_resolver();
        }
        for directory in
            ["/tmp", "/var/tmp", "/dev/shm"].map(Path::new).into_iter().chain(self.get_home())
        {
            layout.add(
                directory,
                directory.canonicalize().unwrap_or_else(|_| directory.into()),
                Access::Private,
            );
        }
        let tools = toolchains::list_default_directories(&self.variables)
            .into_iter()
            .filter_map(|(path, access)| Some((path.canonicalize().ok()?, path, access)));
        self.add_tools(layout, tools);
        system_directories
    }

    fn add_git_directories(&self, layout: &mut Layout) {
        // A directory may have been replaced by a link since it was verified.
        let git = self
            .git_directories
            .iter()
            .filter(|(_, real)| real.canonicalize().is_ok_and(|current| current == *real))
            .map(|(path, real)| (real.clone(), path.clone(), Access::Scratch));
        self.add_tools(layout, git);
    }

    /// Each of `tools` is a canonical path, the path as it was given, and its access.
    fn add_tools(
        &self,
        layout: &mut Layout,
        tools: impl Iterator<Item = (PathBuf, PathBuf, Access)>,
    ) {
        for (real, path, access) in tools {
            // A link in the workspace, such as `.venv/bin`, must not choose what becomes visible.
            if real.starts_with(&self.workspace)
                || path != real && follows_link_in(&self.workspace, &path)
            {
                continue;
            }
            let exposes_private = layout
                .rules
                .iter()
                .any(|(rule, access)| *access == Access::Private && rule.starts_with(&real));
            if exposes_private || is_under_any(&real, &KERNEL_DIRECTORIES) || !self.may_read(&real)
            {
                continue;
            }
            let visible_access = layout.get_access(&real).filter(|access| access.is_visible());
            let access = visible_access.filter(|_| access != Access::Scratch).unwrap_or(access);
            layout.add(&path, real, access);
        }
    }

    fn add_grants(&self, layout: &mut Layout) {
        let reads = self.read.iter().map(|grant| (grant, Access::Read));
        for ((given, real), access) in
            reads.chain(self.write.iter().map(|grant| (grant, Access::Write)))
        {
            if given != real {
                layout.links.insert(given.clone(), real.clone());
            }
            for root in self.list_grantable_roots(real) {
                let access =
                    if is_under_any(&root, &self.deny_write) { Access::Read } else { access };
                layout.grant(root, access);
            }
        }
    }

    /// `/` is granted as its children, since the jail's root is its own.
    fn list_grantable_roots(&self, real: &Path) -> Vec<PathBuf> {
        let mut parts = vec![real.to_owned()];
        if let Some(roots) = &self.read_within {
            parts = crate::capabilities::intersect_paths(&parts, roots);
        }
        if parts.iter().any(|part| part.parent().is_none()) {
            let children = fs::read_dir("/").into_iter().flatten().flatten();
            parts = children
                .map(|entry| entry.path())
                .filter(|path| !path.is_symlink() && path.to_str().is_some())
                .collect();
        }
        parts.retain(|part| {
            !KERNEL_DIRECTORIES.iter().any(|directory| part == Path::new(directory))
                && !part.starts_with("/proc")
        });
        parts
    }

    fn add_denials(&self, layout: &mut Layout) {
        for path in &self.deny_write {
            if layout.get_access(path) == Some(Access::Write) {
                layout.rules.insert(path.clone(), Access::Read);
            }
        }
        let is_root = rustix::process::geteuid().is_root();
        let secrets = SYSTEM_SECRETS
            .iter()
            .map(PathBuf::from)
            .filter(|path| is_root && path.exists())
            .chain(toolchains::find_credential_files(&self.variables, &self.workspace));
        let secrets = secrets
            .filter(|secret| !self.read.iter().chain(&self.write).any(|(_, real)| real == secret));
        let emptied =
            secrets.chain(self.list_state_directories()).map(|path| (path, Access::Masked));
        for (path, access) in
            emptied.chain(self.deny_read.iter().map(|path| (path.clone(), Access::Denied)))
        {
            layout.rules.retain(|rule, kind| {
                !rule.starts_with(&path)
                    || *kind == Access::Private
                    || rule.starts_with(&self.workspace) && self.workspace.starts_with(&path)
            });
            if layout.get_access(&path).is_some_and(Access::is_visible) {
                layout.rules.insert(path, access);
            }
        }
    }
}

/// Returns `given` and its canonical form. Fails if a symlink in the workspace redirects it.
fn resolve_grant(given: &Path, workspace: &Path) -> io::Result<(PathBuf, PathBuf)> {
    let real = given.canonicalize().map_err(|error| {
        io::Error::other(format!(
            "cannot grant {}: {error}; create it first, or drop the grant",
            given.display()
        ))
    })?;
    if given != real && follows_link_in(workspace, given) {
        return Err(io::Error::other(format!(
            "cannot grant {}: a symbolic link in the workspace leads it to {}; grant that path if you mean it",
            given.display(),
            real.display()
        )));
    }
    Ok((given.into(), real))
}

/// Whether resolving the existing `path` follows a symlink in `workspace`.
fn follows_link_in(workspace: &Path, path: &Path) -> bool {
    path.ancestors().any(|ancestor| {
        let (Ok(target), Some(Ok(parent))) =
            (fs::read_link(ancestor), ancestor.parent().map(Path::canonicalize))
        else {
            return false;
        };
        parent.starts_with(workspace) || follows_link_in(workspace, &parent.join(target))
    })
}

impl Layout {
    pub fn unconfined() -> Self {
        Self { rules: [("/".into(), Access::Write)].into(), ..Self::default() }
    }

    /// The access to the canonical `path`, or `None` if it does not exist in the sandbox.
    pub fn get_access(&self, path: &Path) -> Option<Access> {
        path.ancestors().find_map(|ancestor| self.rules.get(ancestor)).copied()
    }

    /// The rules strictly under `path`.
    pub fn list_rules_under<'a>(
        &'a self,
        path: &'a Path,
    ) -> impl Iterator<Item = (&'a PathBuf, Access)> {
        let after = (std::ops::Bound::Excluded(path), std::ops::Bound::Unbounded);
        self.rules
            .range::<Path, _>(after)
            .take_while(move |(rule, _)| rule.starts_with(path))
            .map(|(rule, access)| (rule, *access))
    }

    /// Whether a check can change a real file in one of the system's directories.
    pub fn has_system_writes(&self) -> bool {
        let mut writable = self.rules.iter().filter(|(_, access)| **access == Access::Write);
        writable.any(|(path, _)| {
            let source = self.get_source(path);
            let overlaps = |system: &Path| source.starts_with(system) || system.starts_with(source);
            SYSTEM_DIRECTORIES.iter().map(Path::new).any(overlaps)
        })
    }

    pub fn has_denials(&self) -> bool {
        self.rules.values().any(|access| *access == Access::Denied)
    }

    fn add(&mut self, given: &Path, real: PathBuf, access: Access) {
        if given != real {
            self.links.insert(donegate_fs::normalize(given), real.clone());
        }
        self.rules.insert(real, access);
    }

    fn add_existing(&mut self, path: &Path, access: Access) {
        if let Ok(real) = path.canonicalize() {
            self.add(path, real, access);
        }
    }

    /// `resolv.conf` is often a link into `/run`, which is otherwise hidden.
    fn add_resolver(&mut self) {
        let link = Path::new("/etc/resolv.conf");
        if let Ok(target) = fs::read_link(link) {
            self.add_existing(
                &donegate_fs::normalize(&Path::new("/etc").join(target)),
                Access::Installed,
            );
        }
    }

    /// A grant only ever widens what is at or under its path.
    fn grant(&mut self, root: PathBuf, granted: Access) {
        let widen = |current: Access| match (granted, current) {
            (Access::Write, _) => Access::Write,
            (_, Access::Private) => Access::Scratch,
            (_, current) => current,
        };
        let own = match self
            .rules
            .get(&root)
            .copied()
            .or(self.get_access(&root).filter(|access| access.is_visible()))
        {
            Some(current) => widen(current),
            None => granted,
        };
        for (_, access) in self.rules.iter_mut().filter(|(rule, _)| {
            rule.starts_with(&root) && (root.starts_with("/dev") || !rule.starts_with("/dev"))
        }) {
            *access = widen(*access);
        }
        self.rules.insert(root, own);
    }

    /// Each rule costs a mount.
    fn drop_redundant(&mut self, workspace: &Path) {
        let all = std::mem::take(&mut self.rules);
        for (path, access) in all {
            if path == workspace
                || access == Access::Private
                || self.get_access(&path) != Some(access)
            {
                self.rules.insert(path, access);
            }
        }
        let links = std::mem::take(&mut self.links);
        for (link, real) in links {
            let is_covered = self.get_access(&link).is_some_and(|access| access != Access::Private);
            if !is_covered
                && self.get_access(&real).is_some()
                && !self.links.keys().any(|outer| link.starts_with(outer))
            {
                self.links.insert(link, real);
            }
        }
    }
}
