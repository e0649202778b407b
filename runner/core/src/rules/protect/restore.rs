//! Builds the overlay that makes the matches of `restore` as the base has them.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use donegate_host::Inject;
use donegate_tree::{BaseTree, EntryKind};

use super::base_files::BaseFiles;
use super::inspection::ProtectionInput;
use super::links::find_link_targets;
use super::scope::Scope;
use crate::gate::{BYTECODE_DIRECTORY, Gate};
use crate::rules::base::ChangeSet;
use crate::support::error::Result;

/// Returns the overlay, and the bytecode caches that could override the restored source.
pub(super) fn build_restore_overlay(
    gate: &Gate,
    base_tree: BaseTree,
    input: ProtectionInput,
    state: &Path,
) -> Result<(Vec<Inject>, BTreeSet<PathBuf>)> {
    let root = input.workspace;
    let base = BaseFiles::new(input.base, &base_tree, root);
    let scope = build_restore_scope(gate, &base, root);
    base.ensure_reads_succeeded()?;
    let changes =
        ChangeSet::compare(input.base, base_tree, root, state, input.capabilities, &[&scope])?;

    let restored: Vec<_> = (changes.list_base_files())
        .filter(|file| scope.covers(file.path(), file.kind == EntryKind::Symlink))
        .map(|file| file.path())
        .collect();
    // A file or link that replaced a directory above a restored file is removed too.
    let ancestors: HashSet<_> = restored.iter().flat_map(|path| path.ancestors()).collect();
    let is_from_base = |path: &Path| {
        let is_link = changes.tree.get(path).is_some_and(|it| it.kind == EntryKind::Symlink);
        (ancestors.contains(path) || scope.covers(path, is_link)) && !input.is_change_allowed(path)
    };
    let caches = list_source_caches(restored.iter().copied());
    Ok((changes.build_overlay(&is_from_base)?, caches))
}

pub(super) fn build_restore_scope(gate: &Gate, base: &BaseFiles, root: &Path) -> Scope<'static> {
    let mut scope = Scope::from_restore(gate, root, base.classify_directories());
    scope.link_targets = find_link_targets(&scope, base);
    scope
}

/// The bytecode caches of those of `paths` that are Python source.
pub(super) fn list_source_caches<'a>(paths: impl Iterator<Item = &'a Path>) -> BTreeSet<PathBuf> {
    let sources = paths.filter(|path| path.extension().is_some_and(|it| it == "py"));
    sources.map(|path| path.with_file_name(BYTECODE_DIRECTORY)).collect()
}
