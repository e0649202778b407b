//! When results are reused and stored at all.

use std::net::TcpListener;

use serde_json::json;

use super::{format_check, run_after_clock_tick, run_check, write_checks};
use crate::support::{Project, Run, RunExt};

/// Its output differs in each run.
const RANDOM_OUTPUT: &str = "cat data && echo $RANDOM$RANDOM";

fn create_cached_project() -> Project {
    let project = Project::new();
    project.write("data", "good\n");
    write_checks(&project, &[RANDOM_OUTPUT]);
    project.commit();
    run_check(&project, &[]).expect_cached(&[false]);
    run_check(&project, &[]).expect_cached(&[true]);
    project
}

fn send_hook_event(project: &Project, event: &str) -> Run {
    std::thread::sleep(std::time::Duration::from_millis(12));
    let payload =
        json!({"hook_event_name": event, "session_id": "one", "cwd": project.root, "prompt": "go"});
    project.donegate(&["hook", "claude"]).run_with_input(payload.to_string()).expect_code(0)
}

fn list_cached_in_goal(project: &Project) -> Vec<bool> {
    let goal = project.show_goal();
    let checks = goal["checks"].as_array();
    checks.expect("it was evaluated").iter().map(|check| check["cached"] == true).collect()
}

#[test]
fn grant_with_side_effects_or_fresh_disables_reuse() {
    let project = create_cached_project();
    project.write("../shared/file", "").write("../criteria.toml", project.read("donegate.toml"));
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port().to_string();
    for args in [
        &["--fresh"][..],
        &["--allow-net"],
        &["--allow-port", &port],
        &["--allow-write", "../shared"],
        &["--sandbox", "none"],
        &["--receipt", "../receipt.json"],
        &["../criteria.toml", "--reward", "../reward"],
    ] {
        for _ in 0..2 {
            run_check(&project, args).expect_code(0).expect_cached(&[false]);
        }
    }
    run_check(&project, &[]).expect_cached(&[true]);

    project.write_criteria(&(format_check(RANDOM_OUTPUT) + "reuse = false"));
    for _ in 0..2 {
        run_check(&project, &[]).expect_cached(&[false]);
    }
}

#[test]
fn batch_and_goal_completion_run_a_check_that_is_cached() {
    let project = create_cached_project();
    let criteria = project.base.join("criteria.toml");
    project.write(&criteria, project.read("donegate.toml"));
    let job = json!({"id": "one", "workspace": project.root, "criteria": criteria});
    let batch = project.donegate(&["batch"]).run_with_input(format!("{job}\n"));
    batch.expect_code(0).expect_text("complete").expect_no_text("cached");

    project.new_goal(&[]);
    project.goal(&["check"]).expect_code(0);
    assert_eq!(list_cached_in_goal(&project), [true]);
    project.goal(&["complete"]).expect_goal("complete");
    assert_eq!(list_cached_in_goal(&project), [false]);
}

#[test]
fn stop_after_check_reuses_its_results_and_has_no_receipt() {
    let project = Project::new();
    project.write("data", "good\n");
    write_checks(&project, &[RANDOM_OUTPUT]);
    project.commit();
    send_hook_event(&project, "UserPromptSubmit");
    project.write("data", "better\n");
    run_check(&project, &[]).expect_code(0);
    send_hook_event(&project, "Stop").expect_no_text("block");
    assert_eq!(list_cached_in_goal(&project), [true]);
    project.goal(&["receipt"]).expect_code(1).expect_text("cached");
}

#[test]
fn repeated_stop_on_a_failing_tree_reruns_only_the_failed_check() {
    let project = Project::new();
    project.write("data", "good\n");
    write_checks(&project, &["cp data product", "grep -q good product"]);
    project.commit();
    send_hook_event(&project, "UserPromptSubmit");
    project.write("data", "evil\n");
    for expected in [[false, false], [true, false]] {
        send_hook_event(&project, "Stop").expect_text("block");
        assert_eq!(list_cached_in_goal(&project), expected);
    }
}

/// Writes a check that passes in half of its runs.
fn write_random_check(project: &Project) {
    project.write("data", "");
    write_checks(project, &["cat data && test $((SRANDOM % 2)) = 0"]);
}

fn run_until(project: &Project, args: &[&str], code: i32) -> Run {
    let mut runs = (0..64).map(|_| run_check(project, args));
    runs.find(|run| run.code == code).expect("one of 64 coin flips matches")
}

#[test]
fn pass_after_a_failure_on_the_same_inputs_is_flaky() {
    let project = Project::new();
    write_random_check(&project);
    let mut attempts = 0..64;
    while run_check(&project, &[]).code == 0 {
        project.write("data", attempts.next().unwrap().to_string());
    }
    assert_eq!(run_until(&project, &[], 0).json()["checks"][0]["flaky"], true);

    write_checks(&project, &["grep -q good data"]);
    run_check(&project, &[]).expect_code(1);
    project.write("data", "good\n");
    run_check(&project, &[]).expect_code(0).expect_no_text("flaky");
}

#[test]
fn fresh_failure_removes_the_stored_pass() {
    let project = Project::new();
    write_random_check(&project);
    run_until(&project, &[], 0);
    run_check(&project, &[]).expect_cached(&[true]);
    run_until(&project, &["--fresh"], 1);
    run_check(&project, &[]).expect_cached(&[false]);
}

#[test]
fn stored_results_have_no_secret_and_are_hidden_from_checks() {
    let secret = "k7Qp2Lx9Vb4Nz8Rt6Wy3";
    let project = Project::new();
    project.write("trigger", "");
    let copy = "echo $API_TOKEN | tee copy";
    let name = "touch /tmp/$API_TOKEN";
    let list = format!("cat trigger copy && ! ls {}/results/*", project.state.display());
    write_checks(&project, &[copy, name, "ln -s $API_TOKEN link", &list]);
    let mut command = project.donegate(&["check", "--json", "--allow-env", "API_TOKEN"]);
    command.args(["--allow-read", ".."]).env("API_TOKEN", secret);
    for round in 0..2 {
        project.write("trigger", round.to_string());
        run_after_clock_tick(&mut command)
            .expect_code(0)
            .expect_text("[masked]")
            .expect_no_text(secret);
    }
    project.sh("ls $DONEGATE_HOME/results/*").expect_code(0);
    project.sh(&format!("grep -r {secret} $DONEGATE_HOME/results")).expect_code(1);
}
