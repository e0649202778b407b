//! Recognizes test files by the naming conventions of common languages.

use std::ffi::OsStr;
use std::path::Path;

pub(super) fn has_test_name(path: &Path) -> bool {
    let stem = get_stem(path);
    let suffixes = ["_test", "_tests", ".test", "-test", "_spec", ".spec", "Test", "Tests"];
    stem.starts_with("test_")
        || matches!(stem, "conftest" | "test" | "tests")
        || suffixes.iter().any(|suffix| stem.ends_with(suffix))
}

pub(super) fn is_in_test_directory(path: &Path) -> bool {
    let names = ["test", "tests", "__tests__", "__snapshots__", "testdata", "spec", "e2e"];
    path.iter().filter_map(OsStr::to_str).any(|component| names.contains(&component))
}

pub(super) fn get_stem(path: &Path) -> &str {
    path.file_stem().and_then(OsStr::to_str).unwrap_or_default()
}
