//! Guards every input file that the workspace can replace with a symbolic link. donegate reads
//! outside the sandbox, and the agent that wrote the link reads donegate's errors and reports.

use std::cell::RefCell;
use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use donegate_fs::is_under_any;

use super::error::{Context, Error, Result};
use super::path_pattern::{Pattern, find_matches};
use super::workspace::Workspace;

/// As in the Linux kernel's path resolution.
pub(super) const MAX_LINK_COUNT: usize = 40;

/// A symbolic link in a workspace, on the way to an input.
#[derive(PartialEq, Eq, Hash)]
struct WorkspaceLink {
    path: PathBuf,
    /// The canonical path of the input, if it exists in that workspace.
    input: Option<PathBuf>,
}

/// A file whose content donegate shows to the agent.
struct DisclosedFile {
    path: PathBuf,
    /// The criteria file that names it.
    criteria: Option<PathBuf>,
}

/// A policy and criteria are read before the capability set is known, and outputs are written last.
#[derive(Default)]
struct InputLog {
    /// The device and inode of each input.
    file_ids: HashSet<(u64, u64)>,
    /// The links followed since the last [`apply_denials`].
    pending_links: HashSet<WorkspaceLink>,
    /// The files disclosed since the last [`apply_denials`].
    pending_files: Vec<DisclosedFile>,
    /// The `deny_read` entries of the last [`apply_denials`], and their workspace.
    denials: (Vec<PathBuf>, PathBuf),
}

thread_local! {
    static INPUT_LOG: RefCell<InputLog> = RefCell::default();
}

/// Calls `read`, which reads and parses `path`, after [`validate_links`]. If the path has a
/// workspace link, an error of `read` is replaced, since it may quote a file that is denied later.
pub fn load<T>(
    path: &Path,
    workspace: Option<&Path>,
    read: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let link = find_workspace_link(path, workspace);
    link.iter().try_for_each(WorkspaceLink::validate)?;
    record_input(path);
    let Some(link) = link else { return read() };
    let value = read().map_err(|_| link.create_redacted_error())?;
    INPUT_LOG.with_borrow_mut(|log| log.pending_links.insert(link));
    Ok(value)
}

/// Fails if a link in a workspace leads `path` out of that workspace, or to a denied file. The
/// workspaces are `workspace`, that of the current directory, and the link's own git work tree.
pub fn validate_links(path: &Path, workspace: Option<&Path>) -> Result<()> {
    find_workspace_link(path, workspace).iter().try_for_each(WorkspaceLink::validate)
}

/// Fails, now or in the next [`apply_denials`], if the file at `path` is denied. Criteria that are
/// denied themselves may name such a file, since no agent wrote them.
pub fn validate_disclosure(path: &Path, criteria: Option<&Path>) -> Result<()> {
    let path = path.canonicalize().or_invalid(path.display())?;
    let file = DisclosedFile { path, criteria: criteria.map(Path::to_owned) };
    file.validate()?;
    INPUT_LOG.with_borrow_mut(|log| log.pending_files.push(file));
    Ok(())
}

/// Replaces the parse `error` of a file that may be linked anywhere, if `path` has a workspace link.
pub fn redact_if_linked(path: &Path, error: Error) -> Error {
    find_workspace_link(path, None).map_or(error, |link| link.create_redacted_error())
}

/// Applies `deny_read` to this thread's later inputs, and fails if an earlier one violates it.
pub fn apply_denials(deny_read: &[PathBuf], workspace: &Path) -> Result<()> {
    let (links, files) = INPUT_LOG.with_borrow_mut(|log| {
        log.denials = (deny_read.to_vec(), workspace.to_owned());
        (std::mem::take(&mut log.pending_links), std::mem::take(&mut log.pending_files))
    });
    files.iter().try_for_each(DisclosedFile::validate)?;
    links.iter().try_for_each(WorkspaceLink::validate)
}

/// Prevents this thread's output files from replacing the file at `path`.
pub fn record_input(path: &Path) {
    INPUT_LOG.with_borrow_mut(|log| log.file_ids.extend(get_file_id(path)));
}

pub(super) fn is_input(path: &Path) -> bool {
    get_file_id(path).is_some_and(|id| INPUT_LOG.with_borrow(|log| log.file_ids.contains(&id)))
}

fn get_file_id(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

impl WorkspaceLink {
    fn validate(&self) -> Result<()> {
        match &self.input {
            Some(input) if !is_denied(input)? => Ok(()),
            // One message for a missing, an external and a denied target, so that none can be probed.
            _ => Err(Error::invalid(format!(
                "{} is a symbolic link to nothing readable in the workspace; \
                 copy the file there, or pass its real path",
                self.path.display()
            ))),
        }
    }

    fn create_redacted_error(&self) -> Error {
        Error::invalid(format!(
            "{} is a symbolic link, and the file behind it is invalid; \
             pass its real path, or copy it there, to see the error",
            self.path.display()
        ))
    }
}

impl DisclosedFile {
    fn validate(&self) -> Result<()> {
        if !is_denied(&self.path)? || self.criteria.as_deref().map_or(Ok(false), is_denied)? {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the criteria would disclose {}, which deny_read covers; name another file",
            self.path.display()
        )))
    }
}

fn is_denied(path: &Path) -> Result<bool> {
    let (entries, workspace) = INPUT_LOG.with_borrow(|log| log.denials.clone());
    let patterns: Vec<_> =
        entries.iter().flat_map(|entry| Pattern::parse_anchored(entry, &workspace)).collect();
    Ok(is_under_any(path, &find_matches(&patterns, &[workspace])?.concat()))
}

/// The first link in a workspace that resolving `path` follows.
fn find_workspace_link(path: &Path, workspace: Option<&Path>) -> Option<WorkspaceLink> {
    let mut remaining = std::path::absolute(path).ok()?;
    for _ in 0..MAX_LINK_COUNT {
        let link = remaining.ancestors().filter(|ancestor| ancestor.is_symlink()).last()?;
        let directory = link.parent()?.canonicalize().ok()?;
        if let Some(root) = find_workspace_root(&directory, workspace) {
            let input = path.canonicalize().ok().filter(|input| input.starts_with(root));
            return Some(WorkspaceLink { path: link.to_owned(), input });
        }
        let rest = remaining.strip_prefix(link).ok()?;
        remaining = directory.join(link.read_link().ok()?).join(rest).components().collect();
    }
    None
}

/// The root of a workspace that contains the canonical `directory`.
fn find_workspace_root(directory: &Path, workspace: Option<&Path>) -> Option<PathBuf> {
    // `/dev/stdin` must also work where the workspace is `/`.
    if directory == "/dev" || directory.starts_with("/proc") {
        return None;
    }
    let discover = |start: &Path| Some(Workspace::discover(start, false).ok()?.root);
    let contains = |root: &PathBuf| directory.starts_with(root);
    let given = workspace.and_then(|root| root.canonicalize().ok()).filter(contains);
    given
        .or_else(|| discover(".".as_ref()).filter(contains))
        .or_else(|| discover(directory).filter(|root| root.join(".git").exists()))
}
