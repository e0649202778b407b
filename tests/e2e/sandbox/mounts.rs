//! `--workspace-path` and `--mount`.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::Machine;
use crate::support::{Project, RunExt};

pub(super) fn write_checks(project: &Project, checks: Value) {
    project.write("donegate.json", json!({"check": checks}).to_string());
}

#[test]
fn relocated_paths_are_visible_on_each_engine_and_writes_are_discarded() {
    for project in Project::for_each_user() {
        project.write("answer", "42\n").write("../hidden/expected", "42\n");
        let script = "import fs from 'node:fs'
            if (fs.readFileSync('/tests/expected', 'utf8') !== fs.readFileSync('/app/answer', 'utf8')) process.exit(1)";
        project.write("compare.mjs", script);
        write_checks(
            &project,
            json!([
                {"run": "grep -q 42 /app/answer && grep -q 42 /tests/expected"},
                {"script": "compare.mjs"},
                {"run": "sh -ec 'test $(pwd -P) = /app; echo 1 > /tests/expected; echo 2 > /app/new'"},
                {"run": "grep -q 1 /tests/expected && grep -q 2 new"},
            ]),
        );
        for scratch in ["overlay", "copy"] {
            let flags = ["--workspace-path", "/app", "--mount", "../hidden:/tests"];
            let run = project.check(&[&flags[..], &["--scratch", scratch]].concat());
            let report = run.expect_statuses(&["pass"; 4]).json();
            let engines = [0, 1, 2, 3].map(|index| &report["checks"][index]["engine"]);
            assert_eq!(engines, ["compiled", "module", "wrapped", "compiled"]);
        }
        assert_eq!(project.read("../hidden/expected"), "42\n");
        assert!(!project.path("new").exists());
    }
}

#[test]
fn changed_mount_is_not_answered_from_a_stored_pass() {
    let project = Project::new();
    let arguments =
        ["--mount", "../data:/data", "--run", "sh -c 'sleep 0.2; grep -q one /data/file'"];
    project.write("../data/file", "one");
    for _ in 0..2 {
        project.check(&arguments).expect_code(0);
    }
    project.write("../data/file", "two").check(&arguments).expect_code(1);
}

#[test]
fn denials_and_the_state_directory_stay_hidden_at_the_new_paths() {
    for project in Project::for_each_user() {
        project.write("secret", "canary").write("../data/key", "canary");
        project.write(project.state.join("canary"), "canary").write("../data/open", "public");
        let base = project.base.to_str().unwrap();
        let command = format!(
            "grep -rs canary /app/secret {base}/workspace/secret /all/data /all/state/canary /all/workspace/secret; cat /all/data/open"
        );
        let run_command = |denials: &[&str]| {
            let mut exec = project.donegate(&["exec", "--workspace-path", "/app"]);
            exec.args(["--mount", "..:/all", "--allow-read", base]).args(denials);
            exec.arg(&command).run().expect_text("public")
        };
        run_command(&[]).expect_text("/app/secret:canary").expect_text("/all/data/key:canary");
        run_command(&["--deny-read", "secret", "--deny-read", "../data/key"])
            .expect_no_text(":canary");

        project
            .check(&[
                "--mount",
                "../data:/data",
                "--deny-read",
                "../data",
                "--run",
                "test -d /data",
            ])
            .expect_code(3)
            .expect_text("it is denied");
    }
}

#[test]
fn workspace_symlink_at_a_mount_point_creates_nothing_on_the_host() {
    for project in Project::for_each_user() {
        project.write("../outside/canary", "").write("../data/file", "mounted");
        symlink(project.base.join("outside"), project.path("link")).unwrap();
        let flags = ["--workspace-path", "/app", "--mount", "../data:/app/link/inner"];
        let run = project.donegate(&["exec"]).args(flags).arg("cat link/inner/file").run();
        run.expect_code(0).expect_text("mounted");
        assert!(!project.path("../outside/inner").exists());
        assert!(project.path("link").is_symlink());

        let mut written_through = project.donegate(&["exec", "--allow-write", "."]);
        written_through.args(flags).arg("true").run().expect_text("among the host's files");
        assert!(!project.path("../outside/inner").exists());
        assert!(project.path("link").is_symlink());
    }
}

#[test]
fn relocation_without_namespaces_is_an_error_even_for_a_compiled_check() {
    let project = Project::new();
    project.write("../data/file", "");
    for flag in [["--workspace-path", "/app"], ["--mount", "../data:/data"], ["--root", "../data"]]
    {
        let arguments = [&flag[..], &["--run", "test ! -e /data/missing"]].concat();
        for tier in ["landlock", "wasi", "none"] {
            project
                .check(&[&arguments[..], &["--sandbox", tier]].concat())
                .expect_statuses(&["error"])
                .expect_text(&format!("need the namespaces sandbox, and the sandbox is `{tier}`"));
        }
        Machine::NoUserNamespaces
            .run_filtered(|| project.check(&arguments))
            .expect_code(3)
            .expect_text("need the namespaces sandbox, which did not start");
    }
}

#[test]
fn invalid_paths_are_refused_with_their_cause() {
    let project = Project::new();
    project.write("../data/file", "");
    for (flags, expected) in [
        (&["--workspace-path", "app"][..], "not an absolute path"),
        (&["--workspace-path", "/app/.."], "not an absolute path below /"),
        (&["--mount", "../data"], "is not SOURCE:TARGET"),
        (&["--mount", "../data:/proc/x"], "choose another path"),
        (&["--mount", "../missing:/data"], "cannot mount"),
        (&["--mount", "../data:/app", "--workspace-path", "/app"], "another mount is at /app"),
        (&["--mount", "../data:/usr/missing/data"], "or pass --root"),
        (&["--root", "debian:12"], "HOST/NAME:TAG"),
        (&["--root", "../data/file"], "not an uncompressed OCI archive"),
    ] {
        let run = project.check(&[flags, &["--run", "test -d ."]].concat()).expect_text(expected);
        assert!(matches!(run.code, 2 | 3), "{run}");
    }
    project
        .run(&["allow", "--mount", "../data:/data"])
        .expect_code(2)
        .expect_text("not remembered");
}

#[test]
fn policy_and_job_choose_mounts_and_a_rollout_cannot_supply_one() {
    let project = Project::new();
    project.write("../task/tests/expected", "42").write("../other/expected", "43");
    project.write("../task/policy.toml", "workspace_path = '/app'\nmount = ['tests:/tests']");
    project.write("answer", "42").write("own/expected", "42");
    let criteria = json!({"check": [{"run": "cmp /app/answer /tests/expected"}]});
    let jobs = [json!([]), json!(["other:/tests"]), json!(["workspace/own:/tests"])].map(|mount| {
        format!(
            "{}\n",
            json!({"id": 1, "workspace": "workspace", "criteria": criteria, "mount": mount})
        )
    });
    let mut batch = project.donegate(&["-C", "..", "batch", "-j1", "--policy", "task/policy.toml"]);
    let run = batch.run_with_input(jobs.concat()).expect_text("inside the evaluated workspace");
    let verdicts: Vec<_> = run.json_lines().iter().map(|line| line["verdict"].clone()).collect();
    assert_eq!(verdicts, ["complete", "incomplete", "error"], "{run}");
}

#[test]
fn goal_keeps_its_frozen_mounts_whatever_the_later_flags() {
    let project = Project::new();
    project.write("../real/expected", "42").write("../forged/expected", "41").write("answer", "41");
    let check = ["--run", "cmp answer /tests/expected"];
    let mut create = project.donegate(&["goal", "new", "answer", "--mount", "../real:/tests"]);
    create.args(check).run().expect_code(0);
    project.run(&["goal", "complete", "--mount", "../forged:/tests"]).expect_code(1);
    project.write("answer", "42").run(&["goal", "complete"]).expect_code(0);
}
