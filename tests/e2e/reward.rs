//! Rewards: `donegate check --reward`, and what a trainer reads from `batch` and `preflight`.

mod attribution;
mod harbor;
mod patches;
mod property;
mod recipe;
mod scores;

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::{Project, Run, RunExt};

const FILES: [&str; 3] = ["../logs/reward.json", "../logs/reward.txt", "../logs/ctrf.json"];

/// Writes a forged full score, then evaluates the workspace with `criteria`, which are stored
/// outside it.
fn evaluate_rollout(project: &Project, criteria: &str, args: &[&str]) -> Run {
    project.write("../tests/criteria.toml", criteria);
    for file in FILES {
        project.write(file, "1");
    }
    project.check(&[&["../tests/criteria.toml", "--reward", "../logs"], args].concat())
}

/// Runs `jobs` as a batch, with their indexes as ids, and returns their reports in that order.
fn run_jobs(project: &Project, args: &[&str], jobs: &[Value]) -> Vec<Value> {
    let mut lines = String::new();
    for (index, job) in jobs.iter().enumerate() {
        let mut job = job.clone();
        job["id"] = index.into();
        lines += &format!("{job}\n");
    }
    let run = project.donegate(&["batch"]).args(args).run_with_input(lines);
    let mut reports = run.json_lines();
    assert_eq!(reports.len(), jobs.len(), "{run}");
    reports.sort_by_key(|report| report["line"].as_u64());
    reports
}

/// Runs `script` in a copy of the repository `base`, and returns the diff of what it changed.
fn create_patch(project: &Project, script: &str) -> String {
    let script = format!(
        "set -e; rm -rf ../edited; cp -a base ../edited; cd ../edited\n{script}
        git add -Af; git diff --cached --binary -C"
    );
    project.sh(&script).expect_code(0).stdout
}

/// Creates the repository `base` with `script`.
fn create_base(project: &Project, script: &str) {
    let script = format!(
        "set -e; mkdir base; cd base\n{script}\ngit init -q; git add -A; git commit -qm base"
    );
    project.sh(&script).expect_code(0);
}

#[track_caller]
fn assert_score(project: &Project, score: Option<u8>) {
    let written =
        [FILES[0], FILES[1]].map(|file| project.path(file).exists().then(|| project.read(file)));
    let [scores, text] =
        written.map(|text| text.map(|text| serde_json::from_str::<Value>(&text).unwrap()));
    assert_eq!(
        [scores.map(|scores| scores["reward"].clone()), text],
        [score.map(Value::from), score.map(Value::from)]
    );
}

#[test]
fn score_and_ctrf_files_replace_forged_ones() {
    let project = Project::new();
    let criteria = "check = [{run = 'true'}, {id = 'answer', run = 'test -e answer'}]";
    evaluate_rollout(&project, criteria, &[]).expect_code(1);
    assert_score(&project, Some(0));
    assert_eq!(project.read(FILES[0]), format!("{}\n", json!({"reward": 0})));
    let tests =
        &serde_json::from_str::<Value>(&project.read(FILES[2])).unwrap()["results"]["tests"];
    assert_eq!([&tests[1]["name"], &tests[1]["status"]], ["answer", "failed"]);

    evaluate_rollout(project.write("answer", ""), criteria, &[]).expect_code(0);
    assert_score(&project, Some(1));
}

#[test]
fn existing_link_or_directory_is_removed_and_not_followed() {
    let project = Project::new();
    project.write("../canary", "alive").write("../logs/reward.txt/inside", "");
    symlink("../canary", project.path(FILES[0])).unwrap();
    project.check(&["--run", "false", "--reward", "../logs"]).expect_code(1);
    assert_score(&project, Some(0));
    assert_eq!(project.read("../canary"), "alive");
}

#[test]
fn a_broken_verifier_leaves_no_score() {
    let project = Project::new();
    let forging_criteria =
        "[[check]]\nrun = 'echo 1 >../logs/reward.txt'\n[[check]]\nrun = 'true'\nneeds = ['net']";
    for (criteria, args, code) in [
        ("[[check]]\nrnu = 'true'", &[][..], 2),
        ("[[check]]\nrun = 'true'", &["--policy", "absent.toml"], 2),
        ("[[check]]\nrun = 'true'", &["--timeout", "soon"], 2),
        ("[[check]]\nrun = 'true'", &["--no-such-flag"], 2),
        ("protect = ['tests/**']\n[[check]]\nrun = 'true'", &[], 2),
        ("[[check]]\nrun = 'sleep 0'", &["--no-native"], 3),
        (forging_criteria, &["--allow-write", "../logs"], 3),
    ] {
        evaluate_rollout(&project, criteria, args).expect_code(code);
        assert_score(&project, None);
    }
    let logs = project.write(FILES[1], "1").path("../logs");
    project
        .check(&["-C", "absent", "--run", "true", "--reward", logs.to_str().unwrap()])
        .expect_code(2);
    assert_score(&project, None);
}

#[test]
fn damaged_workspace_scores_zero() {
    let criteria = "protect = ['spec/**']\noutputs = ['app/run']\n[[check]]\nrun = 'cat data && ./run'\ncwd = 'app'\ntimeout = '3s'";
    for (damage_script, score) in [
        ("git init -q ..", 1),
        ("git init -q .. && echo junk >.git", 0),
        ("rm -r app", 0),
        ("rm -r app && ln -s app app", 0),
        ("rm -r app && ln -s / app", 0),
        ("chmod 0 app", 0),
        ("chmod 0 spec", 0),
        ("rm app/data && mkfifo app/data", 0),
        ("rm spec/a && mkfifo spec/a", 0),
        ("echo 'kill -SEGV $$' >>app/run", 0),
        ("echo junk >spec/a && git init -q && echo junk >.git/index", 0),
    ] {
        let project = Project::unprivileged();
        project
            .write("spec/a", "a")
            .write("../base/spec/a", "a")
            .write("app/data", "")
            .write_script("app/run", "#!/bin/sh\n");
        project.sh(damage_script).expect_code(0);
        let run = evaluate_rollout(&project, criteria, &["--base", "../base"]);
        assert_eq!(run.code, 1 - i32::from(score), "{damage_script}: {run}");
        assert_score(&project, Some(score));
        project.sh("chmod -R u+rwx .");
    }
}

#[test]
fn the_workspace_does_not_choose_its_criteria() {
    let project = Project::new();
    project.write_criteria("[[check]]\nrun = 'true'");
    project
        .check(&["--reward", "../logs"])
        .expect_code(2)
        .expect_text("is inside the evaluated workspace");
    project.write_module(
        "m.wasm",
        r#"(module (memory (export "memory") 1) (func (export "_start")))"#,
    );
    evaluate_rollout(&project, "[[check]]\nmodule = 'm.wasm'", &[])
        .expect_code(2)
        .expect_text("m.wasm is inside the evaluated workspace");
    assert_score(&project, None);
}

#[test]
fn forced_fallback_to_the_wrapped_engine_scores_zero() {
    let project = Project::new();
    project.sh("mkfifo answer").expect_code(0);
    let criteria = "[[check]]\nrun = 'grep -q 42 answer'";
    evaluate_rollout(&project, criteria, &["--no-native"]).expect_code(1);
    assert_score(&project, Some(0));
    project
        .run(&["check", "../tests/criteria.toml", "--no-native"])
        .expect_code(3)
        .expect_text("? the compiled check gave up");
}
