//! Scans a workspace, reusing cached file digests.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::error::TreeError;
use crate::filter::IncludeFilter;
use crate::snapshot::Tree;
use crate::store;
use crate::walk::{self, Selection};

impl Tree {
    /// Reads the tree of `workspace`. Digests are cached in the state directory `state`, where that
    /// can be written.
    pub fn scan(
        workspace: &Path,
        state: &Path,
        filters: &[&dyn IncludeFilter],
    ) -> Result<Tree, TreeError> {
        store::load_cache(workspace, state).rescan(workspace, state, filters)
    }

    /// Reads only what `filter` names, and caches nothing.
    pub fn scan_only(
        workspace: &Path,
        state: &Path,
        filter: &dyn IncludeFilter,
    ) -> Result<Tree, TreeError> {
        walk::walk(workspace, state, &[filter], &[], Selection::FilterMatches)
    }

    /// Reads those of the relative `paths` that belong to the tree, and caches nothing.
    pub fn scan_paths(workspace: &Path, paths: &[&Path]) -> Result<Tree, TreeError> {
        let mut paths: Vec<_> = paths.iter().map(|path| path.as_os_str().as_bytes()).collect();
        paths.sort_unstable();
        walk::walk(workspace, Path::new(""), &[], &[], Selection::Paths(&paths))
    }

    /// Reads the files of the tree that have one of `names`, at most `max_depth` directories deep
    /// and outside nested repositories. Caches nothing.
    pub fn scan_names(
        workspace: &Path,
        names: &[&str],
        max_depth: usize,
    ) -> Result<Tree, TreeError> {
        let selection = Selection::Names { names, max_depth };
        let mut tree = walk::walk(workspace, Path::new(""), &[], &[], selection)?;
        // An unreadable directory is an entry too.
        tree.retain(|entry| names.iter().any(|name| entry.path().ends_with(name)));
        Ok(tree)
    }

    /// [`Tree::scan`], without loading the cache: `self` serves as that.
    pub fn rescan(
        &self,
        workspace: &Path,
        state: &Path,
        filters: &[&dyn IncludeFilter],
    ) -> Result<Tree, TreeError> {
        let tree = walk::walk(workspace, state, filters, &self.entries, Selection::All)?;
        if tree.entries != self.entries {
            store::write_cache(&tree, workspace, state);
        }
        Ok(tree)
    }
}
