//! Finds the new source files that a passing check read, and that a clone would lack.

use std::path::Path;
use std::time::SystemTime;

use donegate_fs::get_ctime;
use donegate_host::ReadSet;
use donegate_tree::{Repository, Tree};

use crate::gate::ExcludedDirectories;
use crate::report::Warning;
use crate::support::text::format_list;

pub(crate) const WARNING_CODE: &str = "ignored_source";
const SOURCE_EXTENSIONS: &[&str] = &[
    "bash", "c", "cc", "cjs", "clj", "cpp", "cs", "cts", "cxx", "dart", "erl", "ex", "exs", "go",
    "h", "hpp", "hs", "java", "js", "jsx", "kt", "lua", "mjs", "mts", "php", "pl", "pm", "proto",
    "py", "pyi", "rb", "rs", "scala", "sh", "sql", "svelte", "swift", "ts", "tsx", "vue", "zig",
];
/// Dependencies and build output, in addition to [`ExcludedDirectories`] and hidden directories.
const GENERATED_DIRECTORIES: &[&str] =
    &["_build", "bower_components", "coverage", "deps", "generated", "obj", "out", "vendor"];

/// A file is new if it changed after `work_start_time`, which defaults to the last move of `HEAD`.
pub(crate) fn find_warning(
    check_id: &str,
    read_set: &ReadSet,
    workspace: &Path,
    work_start_time: Option<SystemTime>,
) -> Option<Warning> {
    let repository = Repository::open(workspace).ok()??;
    let start_time = work_start_time
        .or_else(|| repository.git_dir.join("logs/HEAD").symlink_metadata().ok()?.modified().ok())
        .unwrap_or(SystemTime::UNIX_EPOCH);
    let is_new = |path: &Path| {
        let metadata = workspace.join(path).symlink_metadata();
        metadata.is_ok_and(|file| file.is_file() && get_ctime(&file) >= start_time)
    };
    let excluded_directories = ExcludedDirectories::new(workspace, []);
    let mut paths: Vec<&Path> = read_set
        .paths
        .iter()
        .filter(|(_, uses)| uses.content && !uses.write && !uses.is_private)
        .filter_map(|(path, _)| path.strip_prefix(workspace).ok())
        .filter(|path| is_source_name(path) && excluded_directories.is_project_file(path))
        .filter(|path| is_new(path) && !has_source_map(&workspace.join(path)))
        .collect();
    if paths.is_empty() {
        return None;
    }
    let tree = Tree::scan_paths(workspace, &paths).ok()?;
    paths.retain(|path| tree.get(path).is_none());
    let names: Vec<_> = paths.iter().map(|path| path.display()).collect();
    (!names.is_empty()).then(|| {
        Warning::new(
            WARNING_CODE,
            format_args!("check {check_id}"),
            format_args!(
                "it read {}, which git ignores and a clone would lack; change the ignore rule, or use `git add --force`",
                format_list(&names)
            ),
        )
    })
}

fn is_source_name(path: &Path) -> bool {
    let is_generated = |name: &str| name.starts_with('.') || GENERATED_DIRECTORIES.contains(&name);
    let mut directories = path.parent().into_iter().flatten();
    path.extension().is_some_and(|actual| SOURCE_EXTENSIONS.iter().any(|known| actual == *known))
        && !directories.any(|name| name.to_str().is_some_and(is_generated))
}

/// A compiler writes one next to its output.
fn has_source_map(path: &Path) -> bool {
    path.with_added_extension("map").exists()
}
