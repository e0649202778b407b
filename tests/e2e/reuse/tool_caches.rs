//! Tools' own caches persist between evaluations, and hide no edit.

use super::run_check;
use crate::support::{Project, find_installed, has_tools};

/// Replaces `41` with `replacement` in `path`, and preserves its size and mtime.
fn overwrite_preserving_stat(project: &Project, path: &str, replacement: &str) {
    let script = format!(
        "cp -p {path} ../old && sed 's/41/{replacement}/' ../old > {path} && touch -r ../old {path}"
    );
    project.sh(&script).expect_code(0);
}

#[test]
fn mypy_and_ruff_caches_stay_warm_and_hide_no_edit() {
    let Some(bin) = find_installed("python/bin") else { return };
    let project = Project::new();
    project.write("app/value.py", "VALUE: int = 41\n");
    let tools = bin.display();
    project.write_criteria(&format!(
        "[[check]]\nrun = '{tools}/ruff check -v value.py'\ncwd = 'app'\nreuse = false\n\
         [[check]]\nrun = '{tools}/mypy -v value.py'\ncwd = 'app'\nreuse = false"
    ));
    let prefix = bin.parent().unwrap().to_str().unwrap();
    let args = ["--allow-read", prefix];
    let [cold_ruff, warm_mypy] = ["Checking: ", "Metadata fresh for value"];
    run_check(&project, &args).expect_code(0).expect_text(cold_ruff).expect_no_text(warm_mypy);
    run_check(&project, &args).expect_code(0).expect_no_text(cold_ruff).expect_text(warm_mypy);
    assert!(!project.path("app/.mypy_cache").exists());

    overwrite_preserving_stat(&project, "app/value.py", "\"\"");
    run_check(&project, &args).expect_statuses(&["pass", "fail"]);
}

#[test]
fn go_cache_stays_warm_and_hides_no_edit() {
    if !has_tools(&["go"]) {
        return;
    }
    for (project, has_host_cache) in [(Project::new(), false), (Project::unprivileged(), true)] {
        if has_host_cache {
            project.write(project.home.join(".cache/go-build/README"), "");
        }
        project.write("go.mod", "module value\n");
        project.write("value.go", "package value\n\nconst Value int = 41\n");
        project.write_criteria("[[check]]\nrun = 'go build -v .'\nreuse = false");
        let get_built = |args| run_check(&project, args).json()["checks"][0]["stderr"].clone();
        assert_eq!(get_built(&[]), "value\n");
        assert_eq!(get_built(&[]), "");
        assert_eq!(get_built(&["--fresh"]), "value\n");
        overwrite_preserving_stat(&project, "value.go", "\"\"");
        run_check(&project, &[]).expect_code(1);
    }
}

#[test]
fn tool_cache_persists_only_if_it_is_untracked_and_complete() {
    for (path, extra_command, expected) in [
        ("node_modules/.vite/deps/index.js", "true", true),
        ("app/tsconfig.tsbuildinfo", "true", true),
        ("app/tsconfig.tsbuildinfo", "touch app/main.js", false),
        ("created/.ruff_cache/entry", "true", false),
        ("tracked/.ruff_cache/entry", "true", false),
    ] {
        let project = Project::new();
        for file in ["node_modules/package/index.js", "app/main.ts", "tracked/.ruff_cache/file"] {
            project.write(file, "");
        }
        let script = format!(
            "mkdir -p $(dirname {path}) && echo run >> {path} && {extra_command} && cat {path}"
        );
        project.write_criteria(&format!("[[check]]\nrun = '{script}'\nreuse = false")).commit();
        let is_warm = || run_check(&project, &[]).expect_code(0).stdout.contains(r"run\nrun");
        assert_eq!([is_warm(), is_warm()], [false, expected], "{script}");
    }
}

#[test]
fn backdated_edit_is_rebuilt_after_an_evaluation_that_skipped_the_build() {
    if !has_tools(&["make"]) {
        return;
    }
    let project = Project::new();
    project.write(".gitignore", "/out\n").write("source", "41\n").write("switch", "on");
    project.write("Makefile", "out/product: source\n\tmkdir -p out && cp source $@\n");
    project.write_criteria(
        "cache = ['out']\n[[check]]\nrun = 'env test -s switch'\n\
         [[check]]\nrun = 'make -s && grep -q 41 out/product'",
    );
    run_check(&project, &[]).expect_code(0);
    overwrite_preserving_stat(&project, "source", "43");
    project.write("switch", "");
    run_check(&project, &["--fail-fast"]).expect_statuses(&["fail", "skipped"]);
    project.write("switch", "on");
    run_check(&project, &[]).expect_statuses(&["pass", "fail"]);
}
