//! Reads the files of a workspace or a base, without following a symlink out of it.

use std::path::{Component, Path, PathBuf};

use donegate_tree::{EntryKind, Tree};

const MAX_LINK_COUNT: usize = 40;
pub(super) const MAX_DEFINITION_BYTES: u64 = 4 << 20;

/// One version of a project's files. Paths are relative to the workspace.
pub(super) trait ProjectFiles {
    /// Every file and symlink.
    fn list_files(&self) -> Vec<(&Path, EntryKind)>;

    /// The content of the regular file that `path` resolves to, if it is within the size limit.
    fn read_file(&self, path: &Path) -> Option<Vec<u8>>;

    /// The target of `path`, if it is a symlink.
    fn read_link(&self, path: &Path) -> Option<PathBuf>;

    /// Resolves `path` in the workspace at `root`. Returns the real path and each symlink that was
    /// followed, or `None` for a loop or a path that leaves the workspace.
    fn resolve_links(&self, root: &Path, path: &Path) -> Option<(PathBuf, Vec<PathBuf>)> {
        let mut links = Vec::new();
        let mut resolved = root.to_owned();
        let mut remaining = path.to_owned();
        loop {
            let mut components = remaining.components();
            match components.next() {
                None => return Some((resolved.strip_prefix(root).ok()?.to_owned(), links)),
                Some(Component::CurDir) => {}
                Some(Component::ParentDir) => drop(resolved.pop()),
                Some(component) => resolved.push(component),
            }
            remaining = components.as_path().to_owned();
            if let Ok(link) = resolved.strip_prefix(root)
                && let Some(target) = self.read_link(link)
            {
                if links.len() == MAX_LINK_COUNT {
                    return None;
                }
                links.push(link.to_owned());
                remaining = target.join(remaining);
                resolved.pop();
            }
        }
    }
}

/// The real workspace, and a scan of it.
pub(super) struct WorkspaceFiles<'a> {
    pub root: &'a Path,
    pub tree: &'a Tree,
}

impl ProjectFiles for WorkspaceFiles<'_> {
    fn list_files(&self) -> Vec<(&Path, EntryKind)> {
        self.tree.entries().iter().map(|entry| (entry.path(), entry.kind)).collect()
    }

    fn read_file(&self, path: &Path) -> Option<Vec<u8>> {
        read_workspace_file(self.root, path)
    }

    fn read_link(&self, path: &Path) -> Option<PathBuf> {
        self.root.join(path).read_link().ok()
    }
}

/// Reads a file of the real workspace. `None` if it exceeds the size limit or resolves outside
/// `root`.
pub(super) fn read_workspace_file(root: &Path, path: &Path) -> Option<Vec<u8>> {
    donegate_tree::read_regular_file(&resolve_workspace_file(root, path)?, MAX_DEFINITION_BYTES)
        .ok()
}

/// The regular file that `path` resolves to, if it is under `root`.
pub(super) fn resolve_workspace_file(root: &Path, path: &Path) -> Option<PathBuf> {
    root.join(path).canonicalize().ok().filter(|real| real.starts_with(root) && real.is_file())
}
