//! Applies read denials to a base's paths, which need not exist in the workspace.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use donegate_fs::is_under_any;
use donegate_host::Capabilities;
use globset::GlobMatcher;

use crate::support::error::Result;
use crate::support::path_pattern::{Pattern, find_matches, list_search_roots, resolve_path};

pub(super) struct DeniedPaths {
    paths: HashSet<PathBuf>,
    /// Each glob, with the directory that it is relative to.
    globs: Vec<(PathBuf, GlobMatcher)>,
    read_within: Option<Vec<PathBuf>>,
}

impl DeniedPaths {
    pub fn new(capabilities: &Capabilities, workspace: &Path) -> Result<Self> {
        let patterns = capabilities.deny_read.iter();
        let patterns: Vec<_> =
            patterns.flat_map(|entry| Pattern::parse_anchored(entry, workspace)).collect();
        let matches = find_matches(&patterns, &list_search_roots(capabilities, workspace))?;
        let resolve_all = |roots: &Vec<PathBuf>| roots.iter().map(|it| resolve_path(it)).collect();
        Ok(Self {
            paths: matches.into_iter().flatten().collect(),
            globs: patterns.iter().flat_map(Pattern::compile_matchers).collect(),
            read_within: capabilities.read_within.as_ref().map(resolve_all),
        })
    }

    /// `path` is absolute, with no symlink among its ancestors.
    pub fn contains(&self, path: &Path) -> bool {
        let is_matched = |path: &Path| {
            self.globs.iter().any(|(directory, glob)| {
                path != directory
                    && path.strip_prefix(directory).is_ok_and(|relative| glob.is_match(relative))
            })
        };
        self.read_within.as_ref().is_some_and(|roots| !is_under_any(path, roots))
            || path.ancestors().any(|path| self.paths.contains(path) || is_matched(path))
    }
}
