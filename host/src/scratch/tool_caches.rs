//! Recognizes the caches that tools maintain for themselves. A tool gives the same result without
//! its cache, so these persist with no `cache` entry in the criteria.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const DIRECTORIES: [&str; 3] = [".mypy_cache", ".ruff_cache", "node_modules/.vite"];
/// The caches and logs that tools write outside the workspace, other than Go's build cache.
const EXTERNAL_DIRECTORIES: [&str; 3] =
    ["node-compile-cache", ".npm/_logs", ".config/go/telemetry"];
const BUILD_INFO_EXTENSION: &str = "tsbuildinfo";
const EMITTED_SUFFIXES: [&str; 8] =
    [".js", ".jsx", ".mjs", ".cjs", ".map", ".d.ts", ".d.mts", ".d.cts"];

/// Whether `path` is a tool's cache in the workspace.
pub fn is_tool_cache(path: &Path) -> bool {
    is_build_info(path) || is_cache_directory(path)
}

/// Whether `path` is in a directory whose content changes no check's result.
pub fn is_in_disposable_directory(path: &Path) -> bool {
    let names = || DIRECTORIES.iter().chain(&EXTERNAL_DIRECTORIES);
    path.ancestors().any(|ancestor| names().any(|name| ancestor.ends_with(name)))
}

fn is_cache_directory(path: &Path) -> bool {
    DIRECTORIES.iter().any(|name| path.ends_with(name))
}

fn is_build_info(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == BUILD_INFO_EXTENSION)
}

/// The directory that Go uses as its build cache, given a check's `variables`.
pub fn find_go_cache(variables: &BTreeMap<String, String>) -> Option<PathBuf> {
    let get_default = || Some(Path::new(variables.get("HOME")?).join(".cache/go-build"));
    variables.get("GOCACHE").map(PathBuf::from).or_else(get_default).filter(|it| it.is_absolute())
}

/// The tools' caches in an overlay's `upper` directory, as relative paths, outside the relative
/// directories `excluded`.
pub(super) fn list_tool_caches(upper: &Path, excluded: &[PathBuf]) -> Vec<PathBuf> {
    let mut caches = Vec::new();
    let mut has_emitted_file = false;
    let mut walk = donegate_fs::walk_directory(upper);
    while let Some(entry) = walk.next() {
        let Ok(entry) = entry else { continue };
        let Ok(path) = entry.path().strip_prefix(upper) else { continue };
        if entry.file_type().is_dir() {
            if excluded.iter().any(|directory| directory == path) {
                walk.skip_current_dir();
            } else if is_cache_directory(path) {
                caches.push(path.to_owned());
                walk.skip_current_dir();
            }
        } else if entry.file_type().is_file() {
            caches.extend(is_build_info(path).then(|| path.to_owned()));
            let name = entry.file_name().to_string_lossy();
            has_emitted_file |= EMITTED_SUFFIXES.iter().any(|suffix| name.ends_with(suffix));
        }
    }
    // With its build information, tsc does not emit the discarded files again.
    caches.retain(|path| !(has_emitted_file && is_build_info(path)));
    caches
}
