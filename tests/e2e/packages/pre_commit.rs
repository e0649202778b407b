//! `.pre-commit-hooks.yaml`, under the real pre-commit.

use std::fs;

use super::build_search_path;
use crate::support::{Project, RunExt, find_installed, get_repository_root};

#[test]
fn pre_commit_hook_refuses_a_commit_until_the_staged_files_pass() {
    let Some(pre_commit) = find_installed("packages/python/bin/pre-commit") else { return };
    let hook_repository = Project::new();
    let definition = fs::read(get_repository_root().join(".pre-commit-hooks.yaml")).unwrap();
    hook_repository.write(".pre-commit-hooks.yaml", definition).commit();
    let revision = hook_repository.sh("git rev-parse HEAD").stdout;

    let project = Project::new();
    let config = format!(
        "repos: [{{repo: {}, rev: '{}', hooks: [{{id: donegate}}]}}]",
        hook_repository.root.display(),
        revision.trim()
    );
    project
        .write(".pre-commit-config.yaml", config)
        .write_criteria("[[check]]\nid = 'answer'\nrun = 'grep -qx 42 answer.txt'\n")
        .write("answer.txt", "0\n")
        .commit();
    project.command(pre_commit).arg("install").run().expect_code(0);
    let run_script = |script: &str| {
        project.command("sh").args(["-c", script]).env("PATH", build_search_path(&project)).run()
    };
    run_script("echo 41 > answer.txt && git add . && echo 42 > answer.txt && git commit -m wrong")
        .expect_code(1)
        .expect_text("exit status 1, expected 0");
    run_script("git commit -a -m right").expect_code(0).expect_text("Passed");
}
