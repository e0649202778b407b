//! Selects ignored paths to include in a scan.

use std::path::{Path, PathBuf};

/// Paths that belong to the tree even where git ignores them. All are relative to the workspace.
pub trait IncludeFilter: Sync {
    /// Whether the ignored `directory` may contain a matching file.
    fn may_contain_matches(&self, directory: &Path) -> bool;
    fn matches(&self, file: &Path) -> bool;
}

/// These files, and everything in these directories.
impl IncludeFilter for Vec<PathBuf> {
    fn may_contain_matches(&self, directory: &Path) -> bool {
        self.iter().any(|path| path.starts_with(directory)) || self.matches(directory)
    }

    fn matches(&self, file: &Path) -> bool {
        self.iter().any(|path| file.starts_with(path))
    }
}
