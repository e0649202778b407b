//! A workspace that exists only as changed files over a base directory.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use donegate_host::{Capabilities, Inject, InjectedFile};
use donegate_tree::{
    Change, ChangeKind, EntryKind, PatchError, PatchedFile, PatchedFiles, ScannedDirectory,
    apply_patch, is_emptied_directory,
};

use super::denied::DeniedPaths;
use crate::support::error::{Error, Result};

/// The files that a diff changes in `base`. No method's time depends on the base's size.
#[derive(Debug)]
pub struct Patch {
    pub base: Arc<ScannedDirectory>,
    /// The changed paths, as the base has them.
    pub originals: PatchedFiles,
    /// The same paths, as the patch leaves them.
    pub files: PatchedFiles,
}

impl Patch {
    /// Applies the unified diff `text`. If it does not apply, the error's cause is the workspace.
    pub fn apply(
        base: Arc<ScannedDirectory>,
        text: &[u8],
        capabilities: &Capabilities,
    ) -> Result<Self> {
        let denied = DeniedPaths::new(capabilities, &base.root)?;
        let (originals, files) = apply_patch(&base.root, text, &|path| denied.contains(path))
            .map_err(|error| match error {
                PatchError::Rejected(_) => {
                    Error::refused(error).with_context("the patch does not apply")
                }
                PatchError::UnreadableBase { .. } => Error::invalid(error),
            })?;
        Ok(Self { base, originals, files })
    }

    /// Sorted by the bytes of the paths.
    pub fn list_changes(&self) -> Vec<Change> {
        let changes = self.files.iter().map(|(path, file)| {
            let kind = match (&self.originals[path], file) {
                (None, _) => ChangeKind::Added,
                (_, None) => ChangeKind::Removed,
                _ => ChangeKind::Modified,
            };
            Change { path: path.clone(), kind }
        });
        let mut changes = Vec::from_iter(changes);
        changes.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        changes
    }

    /// The files that the patch leaves at or under `path`.
    pub fn list_files_under(&self, path: &Path) -> impl Iterator<Item = &Path> {
        let entries = self.files.range(path.to_owned()..);
        let entries = entries.take_while(move |(it, _)| it.starts_with(path));
        entries.filter_map(|(path, file)| file.as_ref().map(|_| path.as_path()))
    }

    /// Whether a file or directory is at `path`, which has no symlink in it.
    pub fn contains_path(&self, path: &Path) -> bool {
        self.list_files_under(path).next().is_some()
            || !path.ancestors().any(|ancestor| self.files.contains_key(ancestor))
                && self.base.root.join(path).exists()
                && !is_emptied_directory(&self.base.root, path, &self.files)
    }

    /// The replacements that turn a scratch layer over the base into the patched tree.
    pub fn build_overlay(&self) -> Vec<Inject> {
        // As in git, a directory is removed with its last file.
        let is_emptied = |path: &Path| is_emptied_directory(&self.base.root, path, &self.files);
        build_injections(self.files.iter(), &is_emptied)
    }

    /// The replacements that then make each path for which `is_from_base` is true as the base has it.
    pub fn build_revert_overlay(&self, is_from_base: &dyn Fn(&Path) -> bool) -> Vec<Inject> {
        let mut paths: BTreeSet<&Path> =
            self.files.keys().map(PathBuf::as_path).filter(|path| is_from_base(path)).collect();
        // A file or link that replaced a directory above a restored file is removed too.
        let restored = paths.iter().copied().filter(|path| self.originals[*path].is_some());
        let parents: Vec<_> = restored.flat_map(Path::ancestors).collect();
        paths.extend(parents);
        // An empty directory is still a Python package, so one that only the patch added goes too.
        let is_emptied = |directory: &Path| {
            !self.base.root.join(directory).is_dir()
                && self.list_files_under(directory).all(|path| paths.contains(path))
        };
        let files = self.originals.iter().filter(|(path, _)| paths.contains(path.as_path()));
        build_injections(files, &is_emptied)
    }
}

/// Writes or removes each of `files`, and removes each parent of a removed one that `is_emptied`.
fn build_injections<'a>(
    files: impl Iterator<Item = (&'a PathBuf, &'a Option<PatchedFile>)>,
    is_emptied: &dyn Fn(&Path) -> bool,
) -> Vec<Inject> {
    let mut removed = BTreeSet::new();
    let mut written = Vec::new();
    for (path, file) in files {
        let Some(file) = file else {
            removed.insert(path.as_path());
            continue;
        };
        let file = InjectedFile {
            path: path.clone(),
            bytes: Arc::clone(&file.content),
            executable: file.kind == EntryKind::Executable,
            is_symlink: file.kind == EntryKind::Symlink,
        };
        written.push(Inject { path: path.clone(), files: vec![file] });
    }
    let parents: BTreeSet<_> = removed.iter().flat_map(|it| it.ancestors().skip(1)).collect();
    removed.extend(parents.into_iter().filter(|it| !it.is_empty() && is_emptied(it)));
    // Removals are first, since a file may have replaced a directory.
    let removals = (removed.iter())
        .filter(|path| !path.parent().is_some_and(|parent| removed.contains(parent)))
        .map(|path| Inject { path: path.into(), files: Vec::new() });
    removals.chain(written).collect()
}
