//! The digests of protected files that a goal records when it is created.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use data_encoding::BASE64_NOPAD;
use donegate_tree::{Change, ChangeKind, Entry, EntryKind, Tree};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::defaults::DefaultProtection;
use super::files::{ProjectFiles, WorkspaceFiles, read_workspace_file};
use super::links::{LinkTarget, find_link_targets};
use super::scope::Scope;
use super::sections::{FileSection, RuleVersion};
use super::typos::reject_mistyped_patterns;
use crate::gate::{ExcludedDirectories, Gate};
use crate::rules::test_paths::{has_test_name, is_in_test_directory};
use crate::support::error::{Context, Result};
use crate::support::serde_helpers::is_default;
use crate::support::text::pluralize;

/// A digest for each path, or for each labelled section of a file.
pub(super) type DigestMap = BTreeMap<String, String>;

/// The digests of what a goal protects, from when the goal was created or amended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProtectionSnapshot {
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) version: RuleVersion,
    pub(super) defaults: DefaultProtection,
    #[serde(default, skip_serializing_if = "is_default")]
    link_targets: Vec<LinkTarget>,
    /// The files that `protect` matched.
    pub(super) files: DigestMap,
    /// The file sections that define the checks.
    pub(super) definitions: DigestMap,
    /// The other test files. A change to one is reported, but does not block completion.
    pub(super) tests: DigestMap,
}

/// A file or section that is not as a [`ProtectionSnapshot`] recorded it.
#[derive(Clone, Debug)]
pub struct ProtectedDifference {
    /// Its path is the label of the file or section.
    pub change: Change,
    /// The current digest, unless it was removed.
    pub digest: Option<String>,
    /// Whether only a default protection covers it, and not `protect`.
    pub is_default: bool,
}

impl ProtectionSnapshot {
    /// Records the digests of what `gate` protects in `workspace`. `state` is the state directory.
    pub fn capture(gate: &Gate, workspace: &Path, state: &Path) -> Result<Self> {
        let context = "cannot fingerprint the protected files";
        let first = if gate.criteria().reads_workspace() {
            Tree::scan(workspace, state, &[]).or_fault(context)?
        } else {
            return Ok(Self::default());
        };
        let skips = ExcludedDirectories::new(
            workspace,
            first.entries().iter().filter(|entry| entry.tracked).map(Entry::path),
        );
        let project = WorkspaceFiles { root: workspace, tree: &first };
        reject_mistyped_patterns(gate, &project, &skips)?;
        let defaults = DefaultProtection::find(gate, workspace, &project, &skips);
        let version = RuleVersion::LATEST;
        let mut scope = Scope::new(gate, workspace, skips, version);
        scope.defaults = Some(Cow::Borrowed(&defaults));
        scope.link_targets = find_link_targets(&scope, &project);
        let tree = first.rescan(workspace, state, &[&scope]).or_fault(context)?;
        let files = collect_file_digests(&scope, &tree);
        let definitions = collect_definition_digests(&scope, &tree);
        let tests = collect_test_digests(&scope, &tree);
        let link_targets = scope.link_targets;
        Ok(Self { version, defaults, link_targets, files, definitions, tests })
    }

    /// One line for each protected glob, file and ecosystem.
    pub fn describe(&self, gate: &Gate) -> Vec<String> {
        const MAX_LISTED_FILES: usize = 20;
        let globs = gate.criteria().list_protect_lists().collect::<Vec<_>>().concat();
        let matched = (!globs.is_empty())
            .then(|| format!("{} ({})", globs.join(", "), pluralize(self.files.len(), "file")));
        let files = self
            .files
            .keys()
            .filter(|_| self.files.len() <= MAX_LISTED_FILES)
            .chain(self.definitions.keys())
            .cloned();
        let families =
            self.defaults.ecosystems.iter().map(|ecosystem| ecosystem.describe().to_owned());
        let restored = gate.criteria().list_restore_lists().collect::<Vec<_>>().concat();
        let restored =
            (!restored.is_empty()).then(|| format!("{} (restored)", restored.join(", ")));
        matched.into_iter().chain(restored).chain(files).chain(families).collect()
    }

    /// How the protected files differ from those of `earlier`.
    pub fn list_changes_since(&self, earlier: &Self) -> Vec<Change> {
        [
            diff_digests(&earlier.files, &self.files),
            diff_digests(&earlier.definitions, &self.definitions),
        ]
        .concat()
    }

    /// The protected files and sections that differ in `tree`, which must come from a scan of `root`
    /// that includes this snapshot's files.
    pub fn list_differences(
        &self,
        gate: &Gate,
        root: &Path,
        tree: &Tree,
    ) -> Vec<ProtectedDifference> {
        self.compare_in_scope(&self.build_scope(gate, root), tree)
    }

    pub(super) fn compare_in_scope(&self, scope: &Scope, tree: &Tree) -> Vec<ProtectedDifference> {
        let mut differences: Vec<ProtectedDifference> = Vec::new();
        for (recorded, mut current, is_default) in [
            (&self.files, collect_file_digests(scope, tree), false),
            (&self.definitions, collect_definition_digests(scope, tree), true),
        ] {
            for change in diff_digests(recorded, &current) {
                if !is_default || differences.iter().all(|file| file.change.path != change.path) {
                    let digest = current.remove(&*change.path.to_string_lossy());
                    differences.push(ProtectedDifference { change, digest, is_default });
                }
            }
        }
        differences
    }

    /// Restores the record that `earlier` has of `label`, so that a change to it stays a violation.
    pub fn inherit_digest(&mut self, earlier: &Self, label: &str) {
        for (current, earlier) in
            [(&mut self.files, &earlier.files), (&mut self.definitions, &earlier.definitions)]
        {
            match earlier.get(label) {
                Some(digest) => current.insert(label.to_owned(), digest.clone()),
                None => current.remove(label),
            };
        }
    }

    /// Retains the test digests of `earlier`, so that an amendment hides no change from a reviewer.
    pub fn inherit_test_digests(&mut self, earlier: &Self) {
        let unprotected = earlier.tests.iter().filter(|(path, _)| !self.files.contains_key(*path));
        self.tests.extend(unprotected.map(|(path, print)| (path.clone(), print.clone())));
    }

    /// The directories of the recorded files stay in scope, even if they now look like build
    /// directories or virtualenvs.
    pub(super) fn build_scope(&self, gate: &Gate, root: &Path) -> Scope<'_> {
        let paths = [&self.files, &self.definitions, &self.tests]
            .into_iter()
            .flat_map(DigestMap::keys)
            .map(Path::new);
        Scope {
            defaults: Some(Cow::Borrowed(&self.defaults)),
            link_targets: self.link_targets.clone(),
            ..Scope::new(gate, root, ExcludedDirectories::new(root, paths), self.version)
        }
    }
}

pub(super) fn collect_file_digests(scope: &Scope, tree: &Tree) -> DigestMap {
    collect_digests(
        tree.entries()
            .iter()
            .filter(|entry| scope.covers(entry.path(), entry.kind == EntryKind::Symlink)),
    )
}

pub(super) fn collect_test_digests(scope: &Scope, tree: &Tree) -> DigestMap {
    let is_listed = |path: &Path| {
        !scope.globs.matches_pattern(path) && is_test(path) && scope.excluded.is_project_file(path)
    };
    collect_digests(tree.entries().iter().filter(|entry| is_listed(entry.path())))
}

/// The sections of `files` that the defaults protect, and the referenced ones that are absent.
pub(super) fn list_definitions(
    scope: &Scope,
    files: &dyn ProjectFiles,
) -> Vec<(PathBuf, FileSection)> {
    let mut parts: Vec<_> = scope.list_referenced_sections().cloned().collect();
    for (path, kind) in files.list_files() {
        let linked = (kind == EntryKind::Symlink).then(|| path.join("conftest.py"));
        for path in linked.as_deref().into_iter().chain([path]) {
            parts.extend(
                scope.list_config_sections(path).into_iter().map(|part| (path.to_owned(), part)),
            );
        }
    }
    parts
}

pub(super) fn collect_definition_digests(scope: &Scope, tree: &Tree) -> DigestMap {
    let parts = list_definitions(scope, &WorkspaceFiles { root: &scope.root, tree });
    let labelled = |(path, part): (PathBuf, FileSection)| {
        let digest = match read_workspace_file(&scope.root, &path) {
            Some(bytes) => BASE64_NOPAD.encode(&Sha256::digest(part.extract_from(
                &path,
                &bytes,
                scope.version,
            )?)),
            // Too large, unreadable, or a link that leaves the workspace.
            None if scope.root.join(&path).exists() => {
                tree.get(&path).map_or("unread".into(), format_digest)
            }
            None => return None,
        };
        Some((part.format_label(&format_path_key(&path)), digest))
    };
    parts.into_iter().filter_map(labelled).collect()
}

pub(super) fn diff_digests(before: &DigestMap, after: &DigestMap) -> Vec<Change> {
    if before == after {
        return Vec::new();
    }
    let changed = before.iter().filter_map(|(path, digest)| match after.get(path) {
        Some(found) => (found != digest).then_some((path, ChangeKind::Modified)),
        None => Some((path, ChangeKind::Removed)),
    });
    let added = after
        .keys()
        .filter(|path| !before.contains_key(*path))
        .map(|path| (path, ChangeKind::Added));
    changed.chain(added).map(|(path, how)| Change { path: path.into(), kind: how }).collect()
}

fn collect_digests<'a>(entries: impl Iterator<Item = &'a Entry>) -> DigestMap {
    entries.map(|entry| (format_path_key(entry.path()), format_digest(entry))).collect()
}

/// Ignores the executable bit.
fn format_digest(entry: &Entry) -> String {
    let mut print = BASE64_NOPAD.encode(&entry.sha256);
    print.push_str(match entry.kind {
        EntryKind::File | EntryKind::Executable => "",
        EntryKind::Symlink => " link",
        EntryKind::Opaque => " opaque",
    });
    print
}

fn format_path_key(path: &Path) -> String {
    path.to_str().map_or_else(
        || path.as_os_str().as_encoded_bytes().escape_ascii().to_string(),
        String::from,
    )
}

pub(super) fn is_test(path: &Path) -> bool {
    // Such as `.github/workflows/tests.yaml`.
    let is_hidden =
        path.parent().into_iter().flatten().any(|part| part.as_encoded_bytes().starts_with(b"."));
    !is_hidden && (has_test_name(path) || is_in_test_directory(path))
}
