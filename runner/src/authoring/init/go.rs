//! Checks for a Go module.

use std::env;
use std::path::{Path, PathBuf};

use donegate_fs::normalize;

use super::Context;
use super::directory::Directory;
use super::project::{Installation, Project};

const MANIFEST: &str = "go.mod";

/// Each module has its own checks, since `./...` excludes nested modules.
pub(super) fn detect_project(directory: Directory, _: Context) -> Option<Project> {
    directory.find_first_file(&[MANIFEST])?;
    let nested: Vec<_> =
        directory.list_files().filter_map(|it| it.strip_suffix("/go.mod")).collect();
    let mut sources = directory.list_files().filter(|file| {
        file.ends_with(".go") && !nested.iter().any(|module| Path::new(file).starts_with(module))
    });
    // `go vet` fails where there is no package, as in a module that only pins tools.
    let has_package = sources.clone().any(|file| file != "tools.go");
    if !has_package && (!directory.is_start() || !nested.is_empty()) {
        return None;
    }
    let has_tests = sources.any(|file| file.ends_with("_test.go"));
    let is_workspace_member = find_workspace_membership(directory);
    let go = if is_workspace_member == Some(false) { "GOWORK=off go" } else { "go" };

    let mut project = Project::default();
    project.add_check(directory, "go-vet", format!("{go} vet ./..."), MANIFEST);
    if has_tests || directory.is_start() {
        project
            .add_test_check(directory, "go-test", format!("{go} test ./..."), MANIFEST)
            .allows_no_tests = !has_tests;
    }
    if is_workspace_member == Some(true) || has_dependencies(directory) {
        project.installation = Installation::Present;
    }
    Some(project)
}

/// Whether the nearest `go.work` uses `module`, or `None` if there is no such file.
fn find_workspace_membership(module: Directory) -> Option<bool> {
    let root = module.list_ancestors().find(|directory| directory.has_file("go.work"))?;
    let used = parse_directives(&root.read_text("go.work"), "use");
    Some(used.iter().any(|words| normalize(&root.path.join(&words[0])) == module.path))
}

/// Whether each direct requirement is vendored, replaced or in the module cache.
fn has_dependencies(directory: Directory) -> bool {
    let get_variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    let cache = get_variable("GOMODCACHE").map(PathBuf::from).or_else(|| {
        let gopath = get_variable("GOPATH").and_then(|paths| env::split_paths(&paths).next());
        Some(gopath.or_else(|| Some(env::home_dir()?.join("go")))?.join("pkg/mod"))
    });
    let manifest = directory.read_text(MANIFEST);
    let replaced = parse_directives(&manifest, "replace");
    let is_available = |words: &Vec<String>| match words.as_slice() {
        [module, version] if !replaced.iter().any(|words| words[0] == *module) => {
            let name = escape_module_path(&format!("{module}@{version}"));
            cache.as_ref().is_some_and(|cache| cache.join(name).exists())
        }
        _ => true,
    };
    directory.has_file("vendor") || parse_directives(&manifest, "require").iter().all(is_available)
}

/// The module cache spells an upper-case letter as `!` and the lower-case letter.
fn escape_module_path(path: &str) -> String {
    let escape = |letter: char| {
        letter.is_ascii_uppercase().then_some('!').into_iter().chain([letter.to_ascii_lowercase()])
    };
    path.chars().flat_map(escape).collect()
}

/// The non-empty argument lists of `keyword`, on one line or in a block, except indirect ones.
fn parse_directives(text: &str, keyword: &str) -> Vec<Vec<String>> {
    let mut directives = Vec::new();
    let mut is_in_block = false;
    for line in text.lines().filter(|line| !line.contains("// indirect")) {
        let code = line.split("//").next().unwrap_or_default().replace('(', " (");
        let words = shlex::split(&code).unwrap_or_default();
        match words.as_slice() {
            [first, second] if second == "(" => is_in_block = first == keyword,
            [first] if first == ")" => is_in_block = false,
            [_, ..] if is_in_block => directives.push(words),
            [first, arguments @ ..] if first == keyword && !arguments.is_empty() => {
                directives.push(arguments.to_vec());
            }
            _ => {}
        }
    }
    directives
}
