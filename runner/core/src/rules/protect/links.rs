//! Extends globs to the targets of the symlinks that they match.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use donegate_tree::EntryKind;
use serde::{Deserialize, Serialize};

use super::files::ProjectFiles;
use super::scope::Scope;

/// A file or directory in the project that a matched symlink leads to or through.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct LinkTarget {
    /// The path by which a glob reaches it.
    pub link: PathBuf,
    pub target: PathBuf,
    /// Whether `link` resolves to a directory.
    pub is_directory: bool,
}

impl LinkTarget {
    /// The path of `path` through the link, if it is the target or under it.
    pub fn map_path(&self, path: &Path) -> Option<PathBuf> {
        let rest = path.strip_prefix(&self.target).ok()?;
        Some(self.link.components().chain(rest.components()).collect())
    }
}

/// The targets of the symlinks in `files` that `scope` covers, and of those in the targets.
pub(super) fn find_link_targets(scope: &Scope, files: &dyn ProjectFiles) -> Vec<LinkTarget> {
    if scope.globs.is_empty() {
        return Vec::new();
    }
    let listed = files.list_files();
    let mut links: BTreeSet<_> =
        listed.iter().filter(|(_, kind)| *kind == EntryKind::Symlink).map(|it| it.0).collect();
    if links.is_empty() {
        return Vec::new();
    }
    let paths: BTreeSet<_> = listed.iter().map(|(path, _)| *path).collect();
    let is_covered = |path: &Path| {
        scope.globs.matches(path, &scope.excluded)
            || scope.globs.may_match_through(path, &scope.excluded)
    };
    let mut pending: Vec<_> =
        links.extract_if(.., |link| is_covered(link)).map(|link| (link, link.to_owned())).collect();
    let mut found = Vec::new();
    while let Some((real_link, link)) = pending.pop() {
        let Some((target, followed)) = files.resolve_links(&scope.root, real_link) else {
            continue;
        };
        let exists =
            paths.range(target.as_path()..).next().is_some_and(|it| it.starts_with(&target));
        // A link to its own ancestor would protect the code under test too.
        if !exists || real_link.starts_with(&target) || !scope.excluded.is_project_file(&target) {
            continue;
        }
        let is_directory = !paths.contains(target.as_path());
        let last = LinkTarget { link, target, is_directory };
        let inner = links.extract_if(.., |it| last.map_path(it).is_some_and(|it| is_covered(&it)));
        pending.extend(inner.filter_map(|inner| Some((inner, last.map_path(inner)?))));
        let intermediate = followed.into_iter().filter(|it| it != real_link);
        found.extend(intermediate.map(|target| LinkTarget { target, ..last.clone() }));
        found.push(last);
    }
    // The ledger stores paths as text.
    found.retain(|it| it.link.to_str().and(it.target.to_str()).is_some());
    found
}
