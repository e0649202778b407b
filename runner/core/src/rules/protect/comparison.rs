//! Compares the protected files with a base, where no goal has a snapshot of them.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use donegate_fs::{StateDirectory, Subdirectory};
use donegate_tree::{BaseTree, Change, ChangeKind, EntryKind, IncludeFilter, Repository, Tree};
use sha2::{Digest, Sha256};

use super::base_files::BaseFiles;
use super::defaults::DefaultProtection;
use super::files::{ProjectFiles, WorkspaceFiles};
use super::inspection::ProtectionInput;
use super::links::find_link_targets;
use super::scope::Scope;
use super::sections::{FileSection, RuleVersion};
use super::snapshot::list_definitions;
use super::typos::reject_mistyped_patterns;
use crate::gate::{BYTECODE_DIRECTORY, Gate};
use crate::rules::base::Base;
use crate::support::error::{Error, Result};

/// Directories whose code runs in place of a test runner or a source file.
const INSTALLED_DIRECTORIES: [&str; 5] =
    [".venv", BYTECODE_DIRECTORY, "node_modules", "site-packages", "venv"];

/// The workspace's differences from the base, in the sections that `scope` protects.
pub(super) struct Comparison {
    pub scope: Scope<'static>,
    pub tree: Tree,
    pub changes: Vec<(Change, FileSection)>,
}

/// What `gate` protects in the workspace at `root`, given its `base`.
pub(super) fn build_base_scope(
    gate: &Gate,
    base: &BaseFiles,
    root: &Path,
    has_defaults: bool,
) -> Result<Scope<'static>> {
    let mut scope = Scope::new(gate, root, base.classify_directories(), RuleVersion::LATEST);
    reject_mistyped_patterns(gate, base, &scope.excluded)?;
    scope.link_targets = find_link_targets(&scope, base);
    if has_defaults {
        let defaults = DefaultProtection::find(gate, root, base, &scope.excluded);
        scope.defaults = Some(Cow::Owned(defaults));
    }
    Ok(scope)
}

/// The defaults apply only to an explicit base, since `HEAD` may predate the user's own edits.
pub(super) fn compare_with_base(
    gate: &Gate,
    base: &BaseFiles,
    input: ProtectionInput,
    state: &Path,
) -> Result<Comparison> {
    let root = input.workspace;
    let scope = build_base_scope(gate, base, root, input.base.is_explicit())?;
    let scan = |is_exclusive| {
        let filter = ScanFilter { scope: &scope, is_exclusive };
        let tree = if is_exclusive {
            Tree::scan_only(root, state, &filter)
        } else {
            Tree::scan(root, state, &[&filter])
        };
        let tree = tree.map_err(Error::refused)?;
        Ok::<_, Error>((compare_definitions(&scope, base, &tree), tree))
    };
    // A batch hashes only the protected files, and caches nothing.
    let (mut definitions, mut tree) = scan(input.fresh)?;
    // That scan also enters ignored output directories, whose configuration no runner loads.
    if input.fresh && definitions.iter().any(|(change, _)| change.kind == ChangeKind::Added) {
        (definitions, tree) = scan(false)?;
    }
    let files = compare_files(gate, &scope, base.tree, &tree, input, state);
    definitions.retain(|(change, _)| !files.iter().any(|file| file.path == change.path));
    let mut changes: Vec<_> = files.into_iter().map(|it| (it, FileSection::Whole)).collect();
    changes.extend(definitions);
    // What the base cannot show always differs, whatever the workspace has.
    let is_opaque =
        |path: &&Path| base.tree.get_file(path).is_some_and(|it| it.kind == EntryKind::Opaque);
    if matches!(input.base, Base::Directory(_))
        && let Some(path) = changes.iter().flat_map(|it| it.0.path.ancestors()).find(is_opaque)
    {
        let path = path.display();
        return Err(Error::fault(format!(
            "{path} is unreadable, special or over 4 GiB in the base"
        )));
    }
    // A rollout can write these without git, and an honest one may stage them with `git add -A`.
    if input.base.is_explicit() && !input.is_rollout {
        let added = list_committed_installations(&scope, base.tree)?.into_iter();
        changes.extend(
            added.map(|path| (Change { path, kind: ChangeKind::Added }, FileSection::Whole)),
        );
    }
    base.ensure_reads_succeeded()?;
    Ok(Comparison { scope, tree, changes })
}

/// The `INSTALLED_DIRECTORIES` that git tracks and `base` lacks. Their content is otherwise
/// trusted, so a pull request could replace the test runner by committing one.
fn list_committed_installations(scope: &Scope, base: &BaseTree) -> Result<Vec<PathBuf>> {
    let Some(repository) = Repository::open(&scope.root).map_err(Error::refused)? else {
        return Ok(Vec::new());
    };
    let tracked = repository.read_tracked_paths(b"").map_err(Error::refused)?;
    let paths = tracked.list().into_iter().map(|path| Path::new(OsStr::from_bytes(path)));
    let added = paths.filter(|path| base.get_file(path).is_none() && !scope.globs.excludes(path));
    let is_installed = |path: &&Path| INSTALLED_DIRECTORIES.iter().any(|name| path.ends_with(name));
    let mut directories: BTreeSet<_> =
        added.filter_map(|path| path.ancestors().filter(is_installed).last()).collect();
    directories
        .retain(|directory| !base.files().iter().any(|file| file.path().starts_with(directory)));
    Ok(directories.into_iter().map(Path::to_owned).collect())
}

/// Selects everything that a scope protects.
struct ScanFilter<'a> {
    scope: &'a Scope<'a>,
    /// Whether the scan reads only this filter's matches, and not the whole tree as well.
    is_exclusive: bool,
}

impl IncludeFilter for ScanFilter<'_> {
    fn may_contain_matches(&self, directory: &Path) -> bool {
        self.scope.may_contain_matches(directory)
            || self.is_exclusive && self.scope.may_contain_config(directory)
            || self.scope.list_referenced_sections().any(|(path, _)| path.starts_with(directory))
    }

    fn matches(&self, file: &Path) -> bool {
        let may_link_to_config = || {
            self.scope.defaults.is_some()
                && self.scope.root.join(file).is_symlink()
                && self.scope.may_contain_config(file)
        };
        self.scope.matches(file)
            || self.scope.list_referenced_sections().any(|(path, _)| path == file)
            || may_link_to_config()
    }
}

fn compare_files(
    gate: &Gate,
    scope: &Scope,
    base: &BaseTree,
    tree: &Tree,
    input: ProtectionInput,
    state: &Path,
) -> Vec<Change> {
    if scope.globs.is_empty() {
        return Vec::new();
    }
    let entries: Vec<_> = (tree.entries().iter())
        .filter(|entry| scope.covers(entry.path(), entry.kind == EntryKind::Symlink))
        .collect();

    // Git's object ids differ from the tree's digests, so comparing may read every file. A match is
    // cached.
    let lists: Vec<_> = gate.criteria().list_protect_lists().collect();
    let mut cache_key = Sha256::new_with_prefix(format!(
        "3 {} {:?}",
        base.get_id(),
        (input.base, input.is_rollout, gate.start(), lists)
    ));
    for entry in &entries {
        cache_key.update(entry.path().as_os_str().as_encoded_bytes());
        cache_key.update([0, entry.kind as u8]);
        cache_key.update(entry.sha256);
    }
    let cache_key = cache_key.finalize();
    let state = StateDirectory::new(state);
    let cache_path =
        state.get_entry_path(Subdirectory::LatestTrees, input.workspace).with_extension("base");
    if fs::read(&cache_path).is_ok_and(|cached| cached == *cache_key) {
        return Vec::new();
    }
    let files = (base.files().iter())
        .filter(|file| scope.covers(file.path(), file.kind == EntryKind::Symlink));
    let mut changes = base.compare(files, entries);
    // Setting the executable bit cannot disable a test. Clearing it can.
    changes.retain(|Change { path, .. }| {
        !base.get_file(path).zip(tree.get(path)).is_some_and(|(file, entry)| {
            (file.kind, entry.kind) == (EntryKind::File, EntryKind::Executable)
                && base.has_same_content(file, entry)
        })
    });
    if changes.is_empty() && !input.fresh {
        // A failed cache write only slows the next run.
        let _ = state.write_file(&cache_path, |file| file.write_all(&cache_key));
    }
    changes
}

fn compare_definitions(scope: &Scope, base: &BaseFiles, tree: &Tree) -> Vec<(Change, FileSection)> {
    if scope.defaults.is_none() {
        return Vec::new();
    }
    let workspace = WorkspaceFiles { root: &scope.root, tree };
    let mut definitions = BTreeSet::from_iter(list_definitions(scope, base));
    definitions.extend(list_definitions(scope, &workspace));
    let compare = |(path, section): (PathBuf, FileSection)| {
        if is_unchanged(&path, base, &workspace) {
            return None;
        }
        let extract = |bytes: Vec<u8>| section.extract_from(&path, &bytes, scope.version);
        let after = match workspace.read_file(&path) {
            // Too large, unreadable, or a link that leaves the workspace.
            None if scope.root.join(&path).exists() => Some(Vec::new()),
            content => content.and_then(extract),
        };
        let kind = classify_change(base.read_file(&path).and_then(extract), after)?;
        Some((Change { path, kind }, section))
    };
    definitions.into_iter().filter_map(compare).collect()
}

/// `None` stands for absent content, and is returned if nothing changed.
pub(super) fn classify_change<T: PartialEq>(
    before: Option<T>,
    after: Option<T>,
) -> Option<ChangeKind> {
    match (before, after) {
        (before, after) if before == after => None,
        (None, _) => Some(ChangeKind::Added),
        (_, None) => Some(ChangeKind::Removed),
        _ => Some(ChangeKind::Modified),
    }
}

/// Whether `path` is the same file as in the base, or leaves the workspace by the same link.
fn is_unchanged(path: &Path, base: &BaseFiles, workspace: &WorkspaceFiles) -> bool {
    if base.resolve_links(workspace.root, path).is_none() {
        return path.ancestors().all(|it| base.read_link(it) == workspace.read_link(it))
            && workspace.resolve_links(workspace.root, path).is_none();
    }
    let (file, entry) = (base.tree.get_file(path), workspace.tree.get(path));
    entry.map_or(file.is_some(), |entry| entry.kind != EntryKind::Symlink)
        && base.tree.compare(file, entry).is_empty()
}
