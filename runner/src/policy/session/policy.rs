//! The sandbox policy of a session's shell tool, independent of its harness.

use std::env;
use std::path::{Path, PathBuf};

use donegate_core::support::error::{Context, Result};
use donegate_core::support::path_pattern::{
    Pattern, expand_patterns, list_search_roots, resolve_path,
};
use donegate_host::{Capabilities, Tier};

/// The default limits nothing.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Policy {
    pub files: Option<FilePolicy>,
    /// If the network is disabled, the host's loopback ports that are still allowed.
    pub allowed_ports: Option<Vec<u16>>,
    /// Variables of this process that the shell tool is not given.
    pub withheld_variables: Vec<String>,
}

/// The default reads everything and writes nothing.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct FilePolicy {
    /// If set, only these paths and the system directories are readable.
    pub readable_roots: Option<Vec<PathBuf>>,
    pub writable: Vec<PathBuf>,
    pub read_only: Vec<Pattern>,
    /// Unreadable, with no exceptions.
    pub always_denied: Vec<Pattern>,
    /// Unreadable, except for descendants in `read_exceptions` or `writable`.
    pub denied_by_default: Vec<Pattern>,
    pub read_exceptions: Vec<PathBuf>,
}

impl Policy {
    /// Intersects `granted` with this policy, for checks of the workspace at `root`.
    pub fn restrict_capabilities(
        &self,
        granted: &Capabilities,
        root: &Path,
    ) -> Result<Capabilities> {
        let mut limit =
            Capabilities { deny_env: self.withheld_variables.clone(), ..granted.clone() };
        limit.allow_env.retain(|name| !self.withheld_variables.contains(name));
        if let Some(ports) = &self.allowed_ports {
            limit.allow_net = false;
            limit.allow_port.clone_from(ports);
        }
        if let Some(files) = &self.files {
            files.restrict_limit(&mut limit, root)?;
        }
        // `Tier::None` would enforce none of these restrictions.
        if granted.sandbox == Some(Tier::None)
            && (self.files.is_some() || self.allowed_ports.is_some())
        {
            limit.sandbox = None;
        }
        Ok(granted.intersect(&limit))
    }

    /// Whether the session is sandboxed and can still write under `directory`.
    pub fn can_write_under(&self, directory: &Path) -> bool {
        let Some(files) = &self.files else {
            return false;
        };
        let directory = resolve_path(directory);
        let is_denied_below = |root: &Path| {
            let mut denied =
                files.read_only.iter().chain(&files.always_denied).filter_map(Pattern::as_path);
            denied.any(|denied| directory.starts_with(denied) && denied.starts_with(root))
        };
        files.writable.iter().any(|root| {
            root.starts_with(&directory) || (directory.starts_with(root) && !is_denied_below(root))
        })
    }
}

impl FilePolicy {
    fn restrict_limit(&self, limit: &mut Capabilities, root: &Path) -> Result<()> {
        let reachable = list_search_roots(limit, root);
        limit.read_within.clone_from(&self.readable_roots);
        limit.deny_read = expand_patterns(&self.always_denied, &reachable)?;
        for path in expand_patterns(&self.denied_by_default, &reachable)? {
            if !self.read_exceptions.contains(&path) {
                self.deny_subtree(path, &mut limit.deny_read)?;
            }
        }

        let grants = std::mem::take(&mut limit.allow_write);
        if !grants.is_empty() {
            limit.deny_write = expand_patterns(&self.read_only, &reachable)?;
        }
        let absent: Vec<_> = limit
            .deny_write
            .iter()
            .chain(&limit.deny_read)
            .filter(|path| !path.exists())
            .cloned()
            .collect();
        for subpath in grants.iter().flat_map(|grant| self.list_writable_subpaths(grant)) {
            grant_excluding_absent(subpath, &absent, &mut limit.allow_write)?;
        }
        limit.allow_read.extend(grants);
        limit.deny_read.retain(|path| path.exists());
        Ok(())
    }

    /// The subpaths of `grant` that the session may write, after resolving symlinks.
    fn list_writable_subpaths(&self, grant: &Path) -> Vec<PathBuf> {
        let resolved = resolve_path(grant);
        if self.writable.iter().any(|root| resolved.starts_with(root)) {
            return vec![grant.to_owned()];
        }
        self.writable
            .iter()
            .filter_map(|root| Some(grant.join(root.strip_prefix(&resolved).ok()?)))
            .collect()
    }

    /// A denial overrides every grant, so a directory that contains an exception is denied entry by entry.
    fn deny_subtree(&self, path: PathBuf, denied: &mut Vec<PathBuf>) -> Result<()> {
        let list_exceptions = || self.read_exceptions.iter().chain(&self.writable);
        if !path.is_dir()
            || !list_exceptions()
                .any(|exception| exception.starts_with(&path) && *exception != path)
        {
            denied.push(path);
            return Ok(());
        }
        for child in list_children(&path)? {
            // The jail mounts its own instances of these directories.
            let private = ["/dev", "/proc", "/tmp"].iter().any(|mount| child == Path::new(mount));
            if !private && !list_exceptions().any(|exception| *exception == child) {
                self.deny_subtree(child, denied)?;
            }
        }
        Ok(())
    }
}

/// A jail can protect only existing paths. A directory in which one of the `absent` paths, such as
/// `.codex`, could be created is therefore granted entry by entry, and accepts no new entries.
fn grant_excluding_absent(
    path: PathBuf,
    absent: &[PathBuf],
    granted: &mut Vec<PathBuf>,
) -> Result<()> {
    let resolved = resolve_path(&path);
    if !absent.iter().any(|denied| denied.starts_with(&resolved) || resolved.starts_with(denied)) {
        granted.push(path);
    } else if path.is_dir() {
        list_children(&path)?
            .into_iter()
            .try_for_each(|child| grant_excluding_absent(child, absent, granted))?;
    }
    Ok(())
}

/// Omits symlinks, since access to one depends on its target.
fn list_children(directory: &Path) -> Result<Vec<PathBuf>> {
    let listed = directory
        .read_dir()
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>());
    let listed = listed.or_fault(format_args!(
        "cannot list {}, which the session may use only in part",
        directory.display()
    ))?;
    Ok(listed.into_iter().filter(|path| !path.is_symlink()).collect())
}

/// The names of this process's variables for which `is_withheld(name, value)` is true.
pub fn list_withheld_variables(is_withheld: impl Fn(&str, &str) -> bool) -> Vec<String> {
    env::vars_os()
        .filter_map(|(name, value)| {
            name.into_string().ok().filter(|name| is_withheld(name, &value.to_string_lossy()))
        })
        .collect()
}
