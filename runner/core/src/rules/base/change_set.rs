//! The change from a base to the workspace, without the paths that checks are denied reading.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use donegate_host::{Capabilities, Inject, InjectedFile};
use donegate_tree::{BaseError, BaseFile, BaseTree, Change, EntryKind, IncludeFilter, Tree};
use sha2::{Digest, Sha256};

use super::denied::DeniedPaths;
use super::{Base, Patch};
use crate::gate::BYTECODE_DIRECTORY;
use crate::support::error::{Context, Error, Result};

const MAX_OVERLAY_BYTES: usize = 1 << 30;
const MAX_EXPORT_BYTES: usize = 4 << 30;
/// After this long, the diff is no longer minimized.
const DIFF_TIMEOUT: Duration = Duration::from_secs(5);

/// An open base, and how the workspace differs from it.
pub struct ChangeSet {
    /// Sorted by the bytes of the paths. Excludes the paths that checks are denied reading.
    pub changes: Vec<Change>,
    /// The scan of the workspace that `changes` is from. Empty for a patch.
    pub tree: Tree,
    patch: Option<Arc<Patch>>,
    base: Base,
    base_tree: BaseTree,
    workspace: PathBuf,
    denied: DeniedPaths,
}

impl ChangeSet {
    /// Opens `base`, scans `workspace`, and compares them. `state` is the state directory.
    pub fn load(
        base: &Base,
        workspace: &Path,
        state: &Path,
        capabilities: &Capabilities,
        is_rollout: bool,
    ) -> Result<Self> {
        let base_tree = base.open(workspace, state, is_rollout, &[])?;
        Self::compare(base, base_tree, workspace, state, capabilities, &[])
    }

    /// Compares `workspace`, including the ignored files that `filters` match, with `base_tree`.
    pub(crate) fn compare(
        base: &Base,
        base_tree: BaseTree,
        workspace: &Path,
        state: &Path,
        capabilities: &Capabilities,
        filters: &[&dyn IncludeFilter],
    ) -> Result<Self> {
        let denied = DeniedPaths::new(capabilities, workspace)?;
        base_tree
            .ensure_readable(&|path| denied.contains(path))
            .map_err(|error| base.convert_error(error))?;
        let tree = base_tree.scan_workspace(state, filters).map_err(Error::refused)?;
        let mut changes = base_tree.compare(base_tree.files(), tree.entries());
        let mut change_set = Self {
            changes: Vec::new(),
            tree,
            patch: None,
            base: base.clone(),
            base_tree,
            workspace: workspace.into(),
            denied,
        };
        changes.retain(|change| !change_set.is_denied(&change.path));
        change_set.changes = changes;
        Ok(change_set)
    }

    /// The change that `patch` makes to its base. It scans no directory.
    pub fn from_patch(patch: &Arc<Patch>, capabilities: &Capabilities) -> Result<Self> {
        let root = &patch.base.root;
        Ok(Self {
            changes: patch.list_changes(),
            tree: Tree::default(),
            patch: Some(Arc::clone(patch)),
            base: Base::Directory(root.clone()),
            base_tree: patch.base.to_base_tree(),
            workspace: root.clone(),
            denied: DeniedPaths::new(capabilities, root)?,
        })
    }

    /// The kind of the workspace's file at the relative `path`, if it has one.
    pub fn get_file_kind(&self, path: &Path) -> Option<EntryKind> {
        match self.patch.as_ref().map(|patch| patch.files.get(path)) {
            None => self.tree.get(path).map(|entry| entry.kind),
            Some(Some(file)) => file.as_ref().map(|file| file.kind),
            Some(None) => self.base_tree.get_file(path).map(|file| file.kind),
        }
    }

    /// The content of the workspace's file at the relative `path`, if it is still as scanned.
    pub fn read_file(&self, path: &Path) -> Option<Vec<u8>> {
        match self.patch.as_ref().map(|patch| patch.files.get(path)) {
            None => self.tree.get(path)?.read_content(&self.workspace),
            Some(Some(file)) => Some(file.as_ref()?.content.to_vec()),
            Some(None) => self.base_tree.read_file(self.base_tree.get_file(path)?).ok(),
        }
    }

    /// The SHA-256 digest of the workspace's file at `path`, which is one of `changes`.
    pub fn get_changed_digest(&self, path: &Path) -> Option<[u8; 32]> {
        match &self.patch {
            Some(patch) => Some(Sha256::digest(&patch.files.get(path)?.as_ref()?.content).into()),
            None => self.tree.get(path).map(|entry| entry.sha256),
        }
    }

    /// Whether the base or the workspace has a file at the relative `path`.
    pub fn is_known_path(&self, path: &Path) -> bool {
        self.get_file_kind(path).is_some()
            || self.base_tree.get_file(path).is_some() && !self.is_denied(path)
    }

    /// The paths for which [`ChangeSet::is_known_path`] is true, possibly with duplicates.
    pub fn list_known_paths(&self) -> impl Iterator<Item = &Path> {
        (self.tree.entries().iter().map(|entry| entry.path()))
            .chain(self.changes.iter().map(|change| change.path.as_path()))
            .chain(self.list_base_files().map(BaseFile::path))
    }

    /// A hash that determines the base's files.
    pub fn get_base_id(&self) -> &str {
        self.base_tree.get_id()
    }

    /// The base's files and symlinks, sorted by the bytes of their paths.
    pub fn list_base_files(&self) -> impl Iterator<Item = &BaseFile> {
        self.base_tree.files().iter().filter(|file| !self.is_denied(file.path()))
    }

    /// The kind and content of the workspace-relative `path` in the base, or `None` if the base
    /// has no such file. A symlink's content is its target.
    pub fn read_base_file(&self, path: &Path) -> Result<Option<(EntryKind, Vec<u8>)>> {
        if let Some(original) = self.patch.as_ref().and_then(|patch| patch.originals.get(path)) {
            return Ok(original.as_ref().map(|file| (file.kind, file.content.to_vec())));
        }
        let Some(file) = self.base_tree.get_file(path) else { return Ok(None) };
        if self.is_denied(path) {
            return Err(self.base.convert_error(BaseError::Denied(path.into())));
        }
        // The workspace's copy is cheaper, and has been through any smudge filter.
        let unchanged = self.tree.get(path).filter(|entry| {
            entry.kind == file.kind && self.base_tree.has_same_content(file, entry)
        });
        let content = match unchanged.and_then(|entry| entry.read_content(&self.workspace)) {
            Some(content) => content,
            None => self.base_tree.read_file(file).map_err(|it| self.base.convert_error(it))?,
        };
        Ok(Some((file.kind, content)))
    }

    /// Writes `changes` as a unified diff in git's format.
    pub fn write_diff(&self, output: &mut dyn Write) -> Result<()> {
        let deadline = Instant::now() + DIFF_TIMEOUT;
        for Change { path, .. } in &self.changes {
            let old = self.read_base_file(path)?;
            let new = self.get_file_kind(path).map(|kind| {
                let content = self.read_file(path).ok_or_else(|| {
                    let path = path.display();
                    Error::refused(format!(
                        "cannot diff {path}: it is unreadable, special, over 1 GiB or being written"
                    ))
                });
                content.map(|content| (kind, content))
            });
            let new = new.transpose()?;
            let [old, new] = [&old, &new].map(|it| it.as_ref().map(|it| (it.0, it.1.as_slice())));
            donegate_tree::write_diff(output, path, old, new, deadline)
                .or_fault("cannot write the diff")?;
        }
        Ok(())
    }

    /// The injections that make each path for which `is_from_base` is true as the base has it:
    /// restored if it was modified or removed, and removed if it was added.
    pub fn build_overlay(&self, is_from_base: &dyn Fn(&Path) -> bool) -> Result<Vec<Inject>> {
        if let Some(patch) = &self.patch {
            return Ok(patch.build_revert_overlay(is_from_base));
        }
        let mut removed = BTreeSet::new();
        let mut restored = Vec::new();
        let mut total_bytes = 0;
        for Change { path, .. } in self.changes.iter().filter(|it| is_from_base(&it.path)) {
            let Some((kind, content)) = self.read_base_file(path)? else {
                removed.insert(path.as_path());
                continue;
            };
            total_bytes += content.len();
            if total_bytes > MAX_OVERLAY_BYTES {
                return Err(Error::refused(BaseError::TooLarge("1 GiB of changed files")));
            }
            let file = InjectedFile {
                path: path.clone(),
                bytes: content.into(),
                executable: kind == EntryKind::Executable,
                is_symlink: kind == EntryKind::Symlink,
            };
            restored.push(Inject { path: path.clone(), files: vec![file] });
        }
        // An empty directory is still a Python package, so one that only the change added goes too.
        let base_directories: HashSet<_> =
            self.base_tree.files().iter().flat_map(|it| it.path().ancestors().skip(1)).collect();
        let directories: BTreeSet<_> =
            removed.iter().flat_map(|path| path.ancestors().skip(1)).collect();
        for directory in directories.into_iter().rev() {
            let is_removed = |entry: fs::DirEntry| {
                entry.file_name() == BYTECODE_DIRECTORY
                    || removed.contains(directory.join(entry.file_name()).as_path())
            };
            if directory.parent().is_some()
                && !base_directories.contains(directory)
                && fs::read_dir(self.workspace.join(directory))
                    .is_ok_and(|entries| entries.flatten().all(is_removed))
            {
                removed.insert(directory);
            }
        }
        // Removals are first, since a file may have replaced a directory.
        let removals = removed
            .iter()
            .filter(|path| !path.parent().is_some_and(|parent| removed.contains(parent)))
            .map(|path| Inject { path: path.into(), files: Vec::new() });
        Ok(removals.chain(restored).collect())
    }

    /// Writes the base's files under the new `directory`.
    pub fn export_base(&self, directory: &Path) -> Result<()> {
        let context = "cannot write the base's files";
        // Every directory is created before any symlink, so that no write follows one.
        let parents = self.list_base_files().filter_map(|file| file.path().parent());
        for parent in BTreeSet::from_iter(parents.chain([Path::new("")])) {
            fs::create_dir_all(directory.join(parent)).or_fault(context)?;
        }
        let mut total_bytes = 0;
        for file in self.list_base_files().filter(|file| file.kind != EntryKind::Opaque) {
            let Some((kind, content)) = self.read_base_file(file.path())? else { continue };
            total_bytes += content.len();
            if total_bytes > MAX_EXPORT_BYTES {
                return Err(self.base.convert_error(BaseError::TooLarge("4 GiB")));
            }
            let path = directory.join(file.path());
            let mode = if kind == EntryKind::Executable { 0o755 } else { 0o644 };
            let result = if kind == EntryKind::Symlink {
                symlink(OsStr::from_bytes(&content), path)
            } else {
                let created = File::options().write(true).create_new(true).mode(mode).open(path);
                created.and_then(|mut created| created.write_all(&content))
            };
            result.or_fault(context)?;
        }
        Ok(())
    }

    fn is_denied(&self, path: &Path) -> bool {
        self.denied.contains(&self.workspace.join(path))
            || matches!(&self.base, Base::Directory(root) if self.denied.contains(&root.join(path)))
    }
}
