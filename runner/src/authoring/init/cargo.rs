//! Checks for a Cargo package or workspace.

use super::Context;
use super::directory::Directory;
use super::project::{Installation, Project};

const MANIFEST: &str = "Cargo.toml";

/// A workspace gets one check: `cargo test -p` would select other features for each member, and
/// build the shared dependencies again.
pub(super) fn detect_project(directory: Directory, _: Context) -> Option<Project> {
    directory.find_first_file(&[MANIFEST])?;
    let mut project = Project::default();
    // A code block in a comment is a doctest, and a macro's attribute can end with `test`.
    let markers = ["test]", "test(", "test_case", "test!", "```", "include_str!"];
    let has_tests = directory.contains_text(&[".rs"], &markers);
    project
        .add_test_check(directory, "cargo-test", "cargo test --workspace --offline", MANIFEST)
        .allows_no_tests = !has_tests;
    project.add_cache(directory, "target");
    project.add_nested_members(directory, &[MANIFEST]);
    if directory.has_file("target") {
        project.installation = Installation::Present;
    }
    Some(project)
}
