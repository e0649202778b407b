//! Checks for a CMake, Meson or Make build.

use std::collections::BTreeSet;

use donegate_core::support::paths::find_on_path;
use regex::Regex;

use super::Context;
use super::directory::Directory;
use super::project::{Installation, Project, quote_word};

const CMAKE_FILE: &str = "CMakeLists.txt";
const MESON_FILE: &str = "meson.build";
pub(super) const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
const SOURCE_SUFFIXES: [&str; 6] = [".c", ".cc", ".cpp", ".cxx", ".h", ".hpp"];

pub(super) fn detect_project(directory: Directory, context: Context) -> Option<Project> {
    let has_cmake = directory.has_file(CMAKE_FILE);
    let configured = has_cmake.then(|| find_build_directory(directory)).flatten();
    // Another ecosystem's build or Makefile nearly always wraps the native one.
    if configured.is_none() && (context.is_tested || context.is_nested) {
        return None;
    }
    let make = detect_makefile(directory).filter(|project| {
        let is_source = |file: &str| {
            SOURCE_SUFFIXES.iter().any(|suffix| file.ends_with(suffix))
                && file.split_once('/').is_none_or(|(top, _)| matches!(top, "src" | "lib"))
        };
        (project.is_tested || directory.is_start()) && directory.list_files().any(is_source)
    });
    let has_ctest = has_cmake
        && directory.contains_text(
            &[CMAKE_FILE, ".cmake"],
            &[
                "enable_testing",
                "ENABLE_TESTING(",
                "include(CTest",
                "INCLUDE(CTest",
                "include (CTest",
            ],
        );
    let can_use_cmake = configured.is_some() || find_on_path("cmake").is_some();
    let mut project = match make {
        Some(make) if !has_cmake || !can_use_cmake || make.is_tested && !has_ctest => make,
        _ if has_cmake => create_cmake_project(directory, configured, has_ctest),
        _ if directory.has_file(MESON_FILE) => create_meson_project(directory),
        _ => return None,
    };
    project.add_nested_members(directory, &[CMAKE_FILE, MESON_FILE, "Makefile"]);
    Some(project)
}

/// The directory that CMake has configured, which has the user's options and fetched dependencies.
fn find_build_directory(directory: Directory) -> Option<String> {
    let parents = ["", "build/", "out/build/"];
    let mut candidates = parents.into_iter().flat_map(|parent| {
        directory.list_names(parent).into_iter().map(move |name| format!("{parent}{name}"))
    });
    let source_line = format!("CMAKE_HOME_DIRECTORY:INTERNAL={}", directory.path.display());
    candidates.find(|path| {
        let cache = directory.read_text(&format!("{path}/CMakeCache.txt"));
        cache.lines().any(|line| line == source_line)
    })
}

fn create_cmake_project(
    directory: Directory,
    configured: Option<String>,
    has_ctest: bool,
) -> Project {
    let mut project = Project::default();
    let mut options = String::new();
    if let Some(path) = &configured {
        project.installation = Installation::Present;
        if directory.has_file(&format!("{path}/_deps")) {
            // FetchContent would contact the remote of each dependency that names a branch.
            options = " -DFETCHCONTENT_FULLY_DISCONNECTED=ON".into();
        }
    } else if has_ctest {
        options = format_test_options(&directory.read_text(CMAKE_FILE));
    }
    let default_path = if directory.has_file("build") { "cmake-build" } else { "build" };
    let path = configured.as_deref().unwrap_or(default_path);
    project.add_cache(directory, path);
    let path = quote_word(path);
    let run =
        format!("cmake -S . -B {path}{options} && cmake --build {path} --parallel \"$(nproc)\"");
    let build_id = project.add_check(directory, "cmake-build", run, CMAKE_FILE).id.clone();
    if has_ctest {
        let run = format!("ctest --test-dir {path} --output-on-failure");
        project.add_test_check(directory, "ctest", run, CMAKE_FILE).depends_on = vec![build_id];
    }
    project
}

/// The `-D` arguments for options, such as `FOO_BUILD_TESTS`, that disable the tests by default.
fn format_test_options(manifest: &str) -> String {
    let option = Regex::new(
        r#"(?im)^\s*option\s*\(\s*((?:[a-z0-9]+_)?(?:BUILD_|ENABLE_|WITH_)?(?:UNIT_)?TEST(?:S|ING)?)\s+"[^"]*"\s*(?:OFF|FALSE|NO|0)?\s*\)"#,
    )
    .expect("the pattern is valid");
    let names: BTreeSet<_> = option.captures_iter(manifest).map(|it| it[1].to_owned()).collect();
    names.iter().map(|name| format!(" -D{name}=ON")).collect()
}

fn create_meson_project(directory: Directory) -> Project {
    let mut names = directory.list_names("").into_iter();
    let configured = names.find(|name| directory.has_file(&format!("{name}/meson-info")));
    let path = configured.as_deref().unwrap_or("builddir");
    let mut project = Project::default();
    project.add_cache(directory, path);
    // `meson test` builds first, and `meson setup` accepts a configured directory.
    let path = quote_word(path);
    if directory.contains_text(&[MESON_FILE], &["test(", "test ("]) {
        let run = format!("meson setup {path} && meson test -C {path} --print-errorlogs");
        project.add_test_check(directory, "meson-test", run, MESON_FILE);
    } else {
        let run = format!("meson setup {path} && meson compile -C {path}");
        project.add_check(directory, "meson-build", run, MESON_FILE);
    }
    project
}

pub(super) fn detect_makefile(directory: Directory) -> Option<Project> {
    let name = directory.find_first_file(&MAKEFILES)?;
    let makefile = directory.read_text(name);
    let rules = makefile
        .lines()
        .filter(|line| !line.starts_with(['\t', '#']))
        .filter_map(|line| line.split_once(':'))
        .filter(|(targets, rest)| !targets.contains('=') && !rest.starts_with('='));
    let targets: Vec<&str> = rules.flat_map(|(targets, _)| targets.split_whitespace()).collect();
    let mut project = Project::default();
    match ["test", "check", "tests"].into_iter().find(|target| targets.contains(target)) {
        Some(target) => project.add_test_check(
            directory,
            &format!("make-{target}"),
            format!("make {target}"),
            name,
        ),
        None => project.add_check(directory, "make", "make", name),
    };
    Some(project)
}
