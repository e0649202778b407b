//! Predicates on paths, and the search of `PATH`.

use std::env;
use std::path::{Component, Path, PathBuf};

/// Returns whether `path` is relative and names a descendant of its base directory.
pub fn is_contained_relative_path(path: &Path) -> bool {
    let is_plain = |component| matches!(component, Component::Normal(_) | Component::CurDir);
    path.file_name().is_some() && path.components().all(is_plain)
}

/// The absolute path of `program`, as a shell resolves it.
pub fn find_on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .map(|directory| directory.join(program))
        .find(|file| file.is_absolute() && file.is_file())
}
