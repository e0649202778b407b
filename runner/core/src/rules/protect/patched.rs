//! Applies the protections to a patch. The base is read once, and each patch costs only its own size.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use donegate_host::{Capabilities, Inject, Tier};
use donegate_tree::{Change, ChangeKind, EntryKind, ScannedDirectory};

use super::base_files::BaseFiles;
use super::comparison::{build_base_scope, classify_change};
use super::files::{MAX_DEFINITION_BYTES, ProjectFiles, read_workspace_file};
use super::inspection::{Inspection, list_bytecode_caches, list_violations, open_base};
use super::restore::{build_restore_scope, list_source_caches};
use super::scope::Scope;
use super::sections::{FileSection, RuleVersion};
use super::snapshot::list_definitions;
use crate::gate::Gate;
use crate::rules::base::{Base, Patch};
use crate::secrets::Secrets;
use crate::support::error::{Context, Error, Result};

/// Without a sandbox, checks get a copy of the base only if something is injected. Removing this
/// absent path keeps the checks of an empty patch from writing to the base.
const PLACEHOLDER_PATH: &str = ".donegate-patch";

/// What one gate protects in a base directory.
pub struct PatchBase {
    directory: Arc<ScannedDirectory>,
    scope: Arc<Scope<'static>>,
    restore_scope: Scope<'static>,
    /// The protected sections that a patch can change without naming their paths.
    indirect_definitions: Vec<(PathBuf, FileSection)>,
    caches: BTreeSet<PathBuf>,
    /// Finding them walks the base, so all patches share them.
    pub(crate) secrets: OnceLock<Secrets>,
}

/// A workspace that is a patch on a base.
#[derive(Clone)]
pub struct PatchedWorkspace {
    pub base: Arc<PatchBase>,
    pub patch: Arc<Patch>,
}

impl fmt::Debug for PatchedWorkspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.patch.files.keys()).finish()
    }
}

/// Fails unless this user can write a patch in `root` and in each directory above `files`. The
/// scratch layer keeps their owners and modes, and overlayfs cannot copy up a subdirectory whose
/// group the user namespace does not map.
fn validate_base_directories<'a>(root: &Path, files: impl Iterator<Item = &'a Path>) -> Result<()> {
    let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
    if user.is_root() {
        return Ok(());
    }
    let mut directories = BTreeSet::from([Path::new("")]);
    directories.extend(files.flat_map(|file| file.ancestors().skip(1)));
    for directory in directories {
        let path = root.join(directory);
        let metadata = path.metadata().or_invalid(path.display())?;
        let needs_group = cfg!(target_os = "linux") && !directory.is_empty();
        if metadata.uid() != user.as_raw()
            || metadata.mode() & 0o200 == 0
            || needs_group && metadata.gid() != group.as_raw()
        {
            return Err(Error::invalid(format!(
                "the base's directory {} must be yours, in your primary group, and have write permission, although it is never written; use a copy of the base, after `chmod -R u+w`",
                path.display()
            )));
        }
    }
    Ok(())
}

impl PatchBase {
    /// Scans the canonical directory `root`. `state` is the state directory.
    pub fn load(gate: &Gate, root: &Path, state: &Path) -> Result<Self> {
        let base = Base::Directory(root.into());
        let tree = open_base(gate, &base, root, true, state)?;
        validate_base_directories(root, tree.files().iter().map(|file| file.path()))?;
        let files = BaseFiles::new(&base, &tree, root);
        let scope = build_base_scope(gate, &files, root, true)?;
        let restore_scope = build_restore_scope(gate, &files, root);
        let mut indirect_definitions = list_definitions(&scope, &files);
        indirect_definitions.retain(|definition| {
            scope.list_referenced_sections().any(|referenced| referenced == definition)
                || files.resolve_links(root, &definition.0).is_none_or(|it| !it.1.is_empty())
        });
        let list_paths = || tree.files().iter().map(|file| file.path());
        let mut caches = list_bytecode_caches(&scope, list_paths());
        caches
            .extend(list_source_caches(list_paths().filter(|it| restore_scope.covers(it, false))));
        Ok(Self {
            directory: Arc::new(ScannedDirectory::new(root, &tree)),
            scope: Arc::new(scope),
            restore_scope,
            indirect_definitions,
            caches,
            secrets: OnceLock::new(),
        })
    }

    pub fn get_file_count(&self) -> usize {
        self.directory.get_file_count()
    }

    /// Applies the unified diff `text`. If it does not apply, the error's cause is the workspace.
    pub fn apply_patch(
        self: &Arc<Self>,
        text: &[u8],
        capabilities: &Capabilities,
    ) -> Result<PatchedWorkspace> {
        let root = &self.directory.root;
        let overlaps = |path: &&PathBuf| path.starts_with(root) || root.starts_with(path);
        if let Some(path) = capabilities.allow_write.iter().find(overlaps) {
            return Err(Error::invalid(format!(
                "allow_write {} would let a patch change its base for every other job; remove that grant",
                path.display()
            )));
        }
        let patch = Patch::apply(Arc::clone(&self.directory), text, capabilities)?;
        Ok(PatchedWorkspace { base: Arc::clone(self), patch: Arc::new(patch) })
    }
}

impl PatchedWorkspace {
    /// The replacements that turn a scratch layer over the base into the patched tree.
    pub fn build_overlay(&self, capabilities: &Capabilities) -> Vec<Inject> {
        if self.patch.files.is_empty() && capabilities.sandbox == Some(Tier::None) {
            return vec![Inject { path: PLACEHOLDER_PATH.into(), files: Vec::new() }];
        }
        self.patch.build_overlay()
    }

    /// Whether `path` resolves to a file or directory of the patched tree.
    pub fn contains_path(&self, path: &Path) -> bool {
        let resolved = self.patch.resolve_links(&self.patch.base.root, path);
        resolved.is_some_and(|(real_path, _)| self.patch.contains_path(&real_path))
    }

    pub(super) fn inspect_patch(&self) -> Inspection<'static> {
        let PatchBase { scope, restore_scope, caches, .. } = &*self.base;
        let mut caches = caches.clone();
        caches.extend(list_source_caches(self.patch.files.keys().map(PathBuf::as_path)));
        let mut changes = self.patch.list_changes();
        changes.retain(|Change { path, .. }| {
            self.is_covered(scope, path) && !self.only_sets_executable_bit(path)
        });
        let changed_paths: BTreeSet<_> = changes.iter().map(|it| it.path.clone()).collect();

        let mut definitions = BTreeSet::from_iter(list_definitions(scope, &*self.patch));
        definitions.extend(self.base.indirect_definitions.iter().cloned());
        for (path, section) in definitions {
            if !changed_paths.contains(&path)
                && let Some(kind) = self.compare_section(&path, &section)
            {
                let path = section.format_label(&path.to_string_lossy()).into();
                changes.push(Change { path, kind });
            }
        }
        Inspection {
            violations: list_violations(&changes),
            overlay: self.patch.build_revert_overlay(&|path| self.is_covered(restore_scope, path)),
            patch: Some(Arc::clone(&self.patch)),
            caches,
            scope: Some(Arc::clone(scope)),
            version: RuleVersion::LATEST,
            ..Inspection::default()
        }
    }

    /// Like [`Scope::covers`], which cannot see a symlink that the patch adds.
    fn is_covered(&self, scope: &Scope, path: &Path) -> bool {
        let may_link_to_directory = || {
            self.patch.resolve_links(&scope.root, path).is_none_or(|(target, _)| {
                !self.patch.files.contains_key(&target)
                    && (self.patch.list_files_under(&target).next().is_some()
                        || scope.root.join(target).is_dir())
            })
        };
        let was_link =
            self.patch.originals[path].as_ref().is_some_and(|it| it.kind == EntryKind::Symlink);
        scope.covers(path, was_link)
            || self.patch.read_link(path).is_some()
                && scope.globs.may_match_through(path, &scope.excluded)
                && may_link_to_directory()
    }

    /// Setting the bit cannot disable a test. Clearing it can.
    fn only_sets_executable_bit(&self, path: &Path) -> bool {
        let versions = self.patch.originals[path].as_ref().zip(self.patch.files[path].as_ref());
        versions.is_some_and(|(old, new)| {
            (old.kind, new.kind) == (EntryKind::File, EntryKind::Executable)
                && old.content == new.content
        })
    }

    fn compare_section(&self, path: &Path, section: &FileSection) -> Option<ChangeKind> {
        let (patch, root) = (&*self.patch, &self.patch.base.root);
        let unpatched = Patch {
            base: Arc::clone(&patch.base),
            originals: Default::default(),
            files: Default::default(),
        };
        let extract = |bytes: Vec<u8>| section.extract_from(path, &bytes, RuleVersion::LATEST);
        let resolved = patch.resolve_links(root, path);
        let is_patched = |path: &Path| path.ancestors().any(|it| patch.files.contains_key(it));
        if resolved == unpatched.resolve_links(root, path)
            && !is_patched(path)
            && !resolved.as_ref().is_some_and(|(real_path, _)| is_patched(real_path))
        {
            return None;
        }
        let after = match patch.read_file(path) {
            // Too large, or a link that leaves the workspace.
            None if resolved.is_none_or(|it| patch.contains_path(&it.0)) => Some(Vec::new()),
            content => content.and_then(extract),
        };
        classify_change(unpatched.read_file(path).and_then(extract), after)
    }
}

impl ProjectFiles for Patch {
    /// Only the changed paths, including the removed ones.
    fn list_files(&self) -> Vec<(&Path, EntryKind)> {
        let files = self.files.iter();
        files
            .map(|(path, file)| (&**path, file.as_ref().map_or(EntryKind::File, |it| it.kind)))
            .collect()
    }

    fn read_file(&self, path: &Path) -> Option<Vec<u8>> {
        let (real_path, _) = self.resolve_links(&self.base.root, path)?;
        match self.files.get(&real_path) {
            Some(file) => {
                let content = &file.as_ref()?.content;
                (content.len() as u64 <= MAX_DEFINITION_BYTES).then(|| content.to_vec())
            }
            None if self.contains_path(&real_path) => {
                read_workspace_file(&self.base.root, &real_path)
            }
            None => None,
        }
    }

    fn read_link(&self, path: &Path) -> Option<PathBuf> {
        match self.files.get(path) {
            Some(file) => (file.as_ref().filter(|file| file.kind == EntryKind::Symlink))
                .map(|link| OsStr::from_bytes(&link.content).into()),
            None if path.ancestors().any(|ancestor| self.files.contains_key(ancestor)) => None,
            None => self.base.root.join(path).read_link().ok(),
        }
    }
}
