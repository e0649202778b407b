//! Detects a check that modifies files of the tree or protected files in the scratch layer, which
//! is discarded.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use donegate_fs::normalize;
use donegate_host::{Inject, Sandbox};
use donegate_tree::{Change, ChangeKind, EntryKind, PatchedFile, Repository, Tree};
use sha2::{Digest, Sha256};

use super::comparison::classify_change;
use super::files::{MAX_DEFINITION_BYTES, resolve_workspace_file};
use super::generated::is_generated_file;
use super::inspection::Inspection;
use super::scope::Scope;
use super::sections::{FileSection, RuleVersion};
use crate::criteria::Check;
use crate::gate::{BYTECODE_DIRECTORY, Gate, PathGlobs};
use crate::rules::base::Patch;

/// Only this many bytes are hashed, because a check can cheaply create a huge sparse file.
const MAX_COMPARED_BYTES: u64 = 4 << 30;

type ContentDigest = Option<[u8; 32]>;

/// Tracks the guarded files across the checks that run over one layer.
#[derive(Clone)]
pub struct ScratchWriteGuard<'a> {
    root: &'a Path,
    gate: &'a Gate,
    scope: Option<Arc<Scope<'a>>>,
    version: RuleVersion,
    caches: BTreeSet<PathBuf>,
    injected: Vec<Inject>,
    /// Its files count as the workspace's own.
    patch: Option<Arc<Patch>>,
    /// Loaded when a check first writes a file.
    tracked: Option<HashSet<PathBuf>>,
    /// The digests of each file and of its protected sections, after the last check that wrote it.
    last_digests: HashMap<(PathBuf, Vec<FileSection>), ContentDigest>,
    last_executable_bits: HashMap<PathBuf, u32>,
}

impl<'a> ScratchWriteGuard<'a> {
    pub fn new(
        gate: &'a Gate,
        root: &'a Path,
        inspection: &mut Inspection<'a>,
        injected: Vec<Inject>,
    ) -> Self {
        let mut caches = std::mem::take(&mut inspection.caches);
        let sources = injected
            .iter()
            .filter(|inject| inject.path.extension().is_some_and(|kind| kind == "py"));
        caches.extend(sources.map(|inject| inject.path.with_file_name(BYTECODE_DIRECTORY)));
        let scope = inspection.scope.take();
        let version = inspection.version;
        Self {
            root,
            gate,
            scope,
            version,
            caches,
            injected,
            patch: inspection.patch.take(),
            tracked: None,
            last_digests: HashMap::new(),
            last_executable_bits: HashMap::new(),
        }
    }

    /// Removes bytecode caches that could override guarded source. Call it before each native
    /// check. If a cache cannot be removed, returns the variable that makes Python ignore all
    /// caches.
    pub fn clear_bytecode(&self, sandbox: &mut Sandbox) -> Option<(String, String)> {
        let survives_removal =
            |cache: &PathBuf| sandbox.remove_path(cache).is_err() && self.root.join(cache).exists();
        self.caches
            .iter()
            .any(survives_removal)
            .then(|| ("PYTHONPYCACHEPREFIX".to_owned(), "/dev/null".to_owned()))
    }

    pub fn get_bytecode_caches(&self) -> &BTreeSet<PathBuf> {
        &self.caches
    }

    pub fn add_bytecode_caches<'p>(&mut self, caches: impl Iterator<Item = &'p PathBuf>) {
        self.caches.extend(caches.cloned());
    }

    /// Describes how each of `paths` that is guarded at all is guarded. The same change to a path
    /// with the same description is accepted or refused alike.
    pub fn describe_rules(&mut self, paths: &[PathBuf]) -> io::Result<Vec<String>> {
        let originals = self.scan_originals(paths)?;
        let mut rules = Vec::new();
        for path in paths {
            let (is_source, sections) = self.classify_path(path, &originals)?;
            if is_source || !sections.is_empty() {
                rules.push(format!("{:?}", (path, is_source, sections, self.version)));
            }
        }
        Ok(rules)
    }

    /// Whether `path` is source, and its protected sections.
    fn classify_path(
        &mut self,
        path: &Path,
        originals: &Tree,
    ) -> io::Result<(bool, Vec<FileSection>)> {
        let is_bytecode = path.iter().any(|part| part == BYTECODE_DIRECTORY);
        let is_source = originals
            .get(path)
            .is_some_and(|entry| entry.tracked || !self.may_regenerate(path))
            || matches!(self.get_patched_file(path), Some(Some(_))) && !self.may_regenerate(path)
            || !is_bytecode && self.is_tracked(path)?;
        Ok((is_source, if is_bytecode { Vec::new() } else { self.list_protected_sections(path) }))
    }

    /// The guarded files that `check` just changed, except `reports`, the absolute paths of its
    /// test reports, and the matches of `may_change` that are not protected.
    pub fn list_guarded_changes(
        &mut self,
        check: &Check,
        reports: &[PathBuf],
        sandbox: &mut Sandbox,
    ) -> io::Result<Vec<Change>> {
        let mut changes = Vec::new();
        let changed_paths = sandbox.list_changes()?;
        if changed_paths.is_empty() {
            return Ok(changes);
        }
        let originals = self.scan_originals(&changed_paths)?;
        let is_v1 = self.version == RuleVersion::V1;
        let allowed = PathGlobs::from_lists(self.gate.start(), [&*check.may_change], is_v1)
            .map_err(io::Error::other)?;
        for path in changed_paths {
            let (is_source, sections) = self.classify_path(&path, &originals)?;
            let is_whole = sections == [FileSection::Whole];
            let protected_change = self.compare_sections(&path, sections, sandbox);
            let source_change = match is_source {
                true if is_whole => protected_change,
                true => self.compare_sections(&path, vec![FileSection::Whole], sandbox),
                false => None,
            };
            let mode_change = is_source.then(|| self.compare_mode(&path, sandbox)).flatten();
            let kind = if allowed.matches_pattern(&path) {
                protected_change.filter(|_| !is_v1)
            } else {
                source_change.or(protected_change).or(mode_change)
            };
            let kind = kind.filter(|_| !reports.contains(&self.root.join(&path)));
            changes.extend(kind.map(|kind| Change { path, kind }));
        }
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(changes)
    }

    /// How `sections` of `path` changed since the last check.
    fn compare_sections(
        &mut self,
        path: &Path,
        sections: Vec<FileSection>,
        sandbox: &mut Sandbox,
    ) -> Option<ChangeKind> {
        if sections.is_empty() {
            return None;
        }
        let file = sandbox.open_file(&self.root.join(path)).ok();
        let after = file.and_then(|file| hash_sections(path, &sections, self.version, file));
        let before = (self.last_digests.insert((path.to_owned(), sections.clone()), after))
            .unwrap_or_else(|| self.hash_original(path, &sections));
        classify_change(before, after)
    }

    /// `None` unless a patch changes `path`, and `Some(None)` if it removes it.
    fn get_patched_file(&self, path: &Path) -> Option<Option<&PatchedFile>> {
        self.patch.as_ref()?.files.get(path).map(Option::as_ref)
    }

    /// Whether the executable bit of `path` changed since the last check.
    fn compare_mode(&mut self, path: &Path, sandbox: &mut Sandbox) -> Option<ChangeKind> {
        if self.injected.iter().any(|inject| path.starts_with(&inject.path)) {
            return None;
        }
        let absolute_path = self.root.join(path);
        let original_bit = match self.get_patched_file(path) {
            Some(file) => match file?.kind {
                EntryKind::File => 0,
                EntryKind::Executable => 0o100,
                _ => return None,
            },
            None => absolute_path.symlink_metadata().ok().filter(Metadata::is_file)?.mode() & 0o100,
        };
        let current_bit = sandbox.open_file(&absolute_path).ok()?.metadata().ok()?.mode() & 0o100;
        let previous_bit = self.last_executable_bits.insert(path.to_owned(), current_bit);
        (previous_bit.unwrap_or(original_bit) != current_bit).then_some(ChangeKind::Modified)
    }

    /// Returns those of `changed_paths` that are in the tree of the real workspace.
    fn scan_originals(&self, changed_paths: &[PathBuf]) -> io::Result<Tree> {
        let existing_paths: Vec<_> = changed_paths
            .iter()
            .map(PathBuf::as_path)
            .filter(|path| self.root.join(path).symlink_metadata().is_ok())
            .collect();
        if existing_paths.is_empty() {
            return Ok(Tree::default());
        }
        Tree::scan_paths(self.root, &existing_paths).map_err(io::Error::other)
    }

    /// Whether a check may rewrite the untracked `path`.
    fn may_regenerate(&self, path: &Path) -> bool {
        let absolute_path = self.root.join(path);
        let start_directory = self.root.join(self.gate.start());
        let is_listed_in = |entries: &[PathBuf]| {
            entries
                .iter()
                .any(|entry| absolute_path.starts_with(normalize(&start_directory.join(entry))))
        };
        let criteria = self.gate.criteria();
        is_listed_in(&criteria.cache)
            || !is_listed_in(&criteria.outputs) && is_generated_file(self.root, path)
    }

    fn is_tracked(&mut self, path: &Path) -> io::Result<bool> {
        if let Some(patch) = &self.patch {
            return Ok(patch.base.to_base_tree().get_file(path).is_some_and(|file| file.tracked));
        }
        let tracked = match &mut self.tracked {
            Some(tracked) => tracked,
            unloaded => unloaded.insert(list_tracked_files(self.root).map_err(io::Error::other)?),
        };
        Ok(tracked.contains(path))
    }

    /// The sections of `path` that `protect`, `restore`, `inject` or the defaults guard, whether or
    /// not it exists.
    fn list_protected_sections(&self, path: &Path) -> Vec<FileSection> {
        let is_injected =
            || self.injected.iter().flat_map(|inject| &inject.files).any(|file| file.path == path);
        let is_covered = |scope: &Scope| {
            scope.covers(path, false) || scope.restored.matches(path, &scope.excluded)
        };
        if self.scope.as_deref().is_some_and(is_covered) || is_injected() {
            return vec![FileSection::Whole];
        }
        self.scope.as_ref().map_or(Vec::new(), |scope| {
            let named = scope
                .list_referenced_sections()
                .filter(|(named, _)| named.as_os_str() == path.as_os_str());
            named.map(|(_, part)| part.clone()).chain(scope.list_config_sections(path)).collect()
        })
    }

    fn hash_original(&self, path: &Path, parts: &[FileSection]) -> ContentDigest {
        match self.injected.iter().rfind(|inject| path.starts_with(&inject.path)) {
            Some(inject) => hash_sections(
                path,
                parts,
                self.version,
                &*inject.files.iter().find(|file| file.path == path)?.bytes,
            ),
            None if let Some(file) = self.get_patched_file(path) => {
                hash_sections(path, parts, self.version, &*file?.content)
            }
            None => hash_sections(
                path,
                parts,
                self.version,
                File::open(resolve_workspace_file(self.root, path)?).ok()?,
            ),
        }
    }
}

fn list_tracked_files(root: &Path) -> Result<HashSet<PathBuf>, donegate_tree::TreeError> {
    let Some(repository) = Repository::open(root)? else {
        return Ok(HashSet::new());
    };
    Ok(repository
        .read_tracked_paths(b"")?
        .list()
        .into_iter()
        .map(|path| OsStr::from_bytes(path).into())
        .collect())
}

fn hash_sections(
    path: &Path,
    parts: &[FileSection],
    version: RuleVersion,
    file: impl Read,
) -> ContentDigest {
    let mut hash = Sha256::new();
    let mut file = file.take(MAX_COMPARED_BYTES);
    let mut bytes = Vec::new();
    if parts.contains(&FileSection::Whole) {
        while (&mut file).take(1 << 20).read_to_end(&mut bytes).ok()? > 0 {
            hash.update(std::mem::take(&mut bytes));
        }
    } else {
        file.take(MAX_DEFINITION_BYTES).read_to_end(&mut bytes).ok()?;
        let found: Vec<_> =
            parts.iter().filter_map(|part| part.extract_from(path, &bytes, version)).collect();
        hash.update(found.first().map(|_| found.concat())?);
    }
    Some(hash.finalize().into())
}
