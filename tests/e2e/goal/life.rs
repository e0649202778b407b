//! Freezing, amending, statuses, budgets and finding a goal.

use serde_json::json;

use super::Rendezvous;
use crate::support::{Project, RunExt, wait_until};

fn build_exit_module(code: u8) -> String {
    format!(
        r#"(module (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
           (memory (export "memory") 1) (func (export "_start") (call $exit (i32.const {code}))))"#
    )
}

#[test]
fn editing_or_deleting_frozen_files_changes_nothing() {
    let project = Project::new();
    project
        .write_module("m.wasm", &build_exit_module(1))
        .write_criteria("[[check]]\nmodule = 'm.wasm'\n[[check]]\nrun = 'test -f done'");
    project.new_goal(&[]);
    project.write_module("m.wasm", &build_exit_module(0)).write_criteria("[[check]]\nrun = 'true'");
    project.goal(&["complete"]).expect_code(1).expect_statuses(&["fail", "fail"]);
    project.sh("rm m.wasm donegate.toml; touch done").expect_code(0);
    project.goal(&["complete"]).expect_code(1).expect_statuses(&["fail", "pass"]);
}

#[test]
fn amending_shows_and_records_the_difference() {
    let project = Project::new();
    project
        .write_module("m.wasm", &build_exit_module(1))
        .write_criteria("[[check]]\nmodule = 'm.wasm'\n[[check]]\nid = 'old'\nrun = 'test -f a'");
    let id = project.new_goal(&[]);
    project
        .write_module("m.wasm", &build_exit_module(0))
        .write_criteria("[[check]]\nmodule = 'm.wasm'");
    project
        .donegate(&["goal", "amend"])
        .env("DONEGATE_GOAL", &id)
        .run()
        .expect_code(1)
        .expect_text("only a person");
    for args in [&["goal", "amend", "--allow-port", "81"][..], &["goal", "log"]] {
        let output =
            project.run(args).expect_code(0).expect_text(r#"- check.old.run = "test -f a""#);
        output.expect_text("+ file.m.wasm = ").expect_text("+ capabilities.allow_port = [81]");
    }
    project.goal(&["complete"]).expect_code(0);
    project.goal(&["amend"]).expect_code(1).expect_goal("complete");
    assert_eq!(project.list_event_kinds(), ["created", "amended", "evaluated", "complete"]);
}

#[test]
fn amending_cannot_leave_a_goal_with_nothing_to_measure() {
    let project = Project::new();
    project.write_criteria("outputs = ['a']").new_goal(&[]);
    project.sh("rm donegate.toml");
    project.goal(&["amend"]).expect_code(2);
    project.goal(&["complete"]).expect_code(1);
}

#[test]
fn only_an_active_goal_can_complete() {
    let project = Project::new();
    project.new_goal(&["--run", "true"]);
    for (command, status) in [("pause", "paused"), ("block", "blocked")] {
        project.goal(&[command, "--reason", "lunch"]).expect_code(0).expect_goal(status);
        project.goal(&["complete"]).expect_code(1).expect_goal(status).expect_text("lunch");
        project.goal(&["resume"]).expect_code(0).expect_goal("active");
    }
    project.goal(&["check"]).expect_code(0).expect_goal("active");
    assert_eq!(project.show_goal()["verdict"], "incomplete");
    project.goal(&["block"]).expect_code(0);
    project.goal(&["pause"]).expect_code(1).expect_goal("blocked");
    project.goal(&["cancel"]).expect_code(0).expect_goal("cancelled");
    for command in ["complete", "resume", "pause", "block"] {
        project.goal(&[command]).expect_code(1).expect_goal("cancelled");
    }
    project.goal(&["show", "--exit-code"]).expect_code(1);
    assert_eq!(
        project.list_event_kinds(),
        ["created", "paused", "active", "blocked", "active", "evaluated", "blocked", "cancelled"]
    );
}

#[test]
fn complete_after_a_failed_new_ignores_the_previous_goal() {
    let project = Project::new();
    project.new_goal(&["--run", "true"]);
    project.goal(&["complete"]).expect_code(0);
    project.goal(&["new", "next", "--run", "if"]).expect_code(2);
    project.goal(&["complete"]).expect_code(1).expect_text("no goal is open");
}

#[test]
fn goal_that_changes_during_evaluation_does_not_complete() {
    for (command, status) in [
        (&["cancel"][..], "cancelled"),
        (&["pause"], "paused"),
        (&["amend", "--run", "test -f more"], "active"),
    ] {
        let (project, rendezvous) = (Project::new(), Rendezvous::new());
        project.new_goal(&["--run", &rendezvous.wait(), "--allow-port", &rendezvous.port]);
        let (completion, _) =
            rendezvous.complete(&project, |_| drop(project.goal(command).expect_code(0)));
        completion
            .expect_code(1)
            .expect_statuses(&["pass"])
            .expect_goal(status)
            .expect_text("during the evaluation");
    }
}

#[test]
fn exhausted_time_budget_blocks_the_goal_until_a_person_raises_it() {
    let project = Project::new();
    let id = project.new_goal(&["--run", "true", "--max-time", "50ms"]);
    wait_until("the time budget is exhausted", || {
        project.show_goal()["goal"]["status"] == "blocked"
    });
    assert_eq!(project.show_goal()["goal"]["time_used_ms"], 50);
    project.goal(&["complete"]).expect_code(1).expect_text("budget of 50ms");
    project.goal(&["resume"]).expect_code(1).expect_goal("blocked");
    let raise = ["goal", "resume", "--max-time", "1h"];
    project.donegate(&raise).env("DONEGATE_GOAL", &id).run().expect_code(1);
    project.run(&raise).expect_code(0);
    project.goal(&["complete"]).expect_code(0);
    assert_eq!(
        project.list_event_kinds(),
        ["created", "blocked", "budget", "active", "evaluated", "complete"]
    );
}

#[test]
fn exhausted_turn_budget_blocks_the_goal() {
    let project = Project::new();
    let id = project.new_goal(&["--max-turns", "2"]);
    let goals = donegate::Goals::open(&project.state).unwrap();
    for status in ["active", "blocked"] {
        goals.record_turn(&id).unwrap();
        project.goal(&["show"]).expect_goal(status);
    }
    project.goal(&["resume"]).expect_code(1).expect_text("2 turns");
    project.goal(&["resume", "--max-turns", "3"]).expect_code(0).expect_goal("active");
}

#[test]
fn an_ambiguous_id_is_an_error_that_lists_the_goals() {
    let project = Project::new();
    project.goal(&["complete"]).expect_code(2).expect_text("has no goal");
    // With 16 possible first digits, two of these share one.
    let mut ids: Vec<_> =
        (0..17).map(|n| project.new_goal(&["--session-id", &format!("s{n}")])).collect();
    project.goal(&["complete"]).expect_code(2).expect_text(&ids[0]).expect_text(&ids[16]);
    assert_eq!(project.goal(&["show", &ids[3]]).json()["goal"]["session"], "s3");
    ids.sort();
    let same_prefix_ids = ids.windows(2).find(|pair| pair[0][..1] == pair[1][..1]).unwrap();
    project
        .goal(&["complete", &same_prefix_ids[0][..1]])
        .expect_code(2)
        .expect_text(&same_prefix_ids[0])
        .expect_text(&same_prefix_ids[1]);
    for unknown in ["", "%", "nothing"] {
        project.goal(&["complete", unknown]).expect_code(2).expect_text("no goal has the id");
    }
    let named = project
        .donegate(&["goal", "complete", "--json"])
        .env("DONEGATE_GOAL", ids[5][..7].to_uppercase())
        .run();
    assert_eq!(named.expect_code(0).json()["goal"]["id"], ids[5]);
}

#[test]
fn goal_is_evaluated_in_its_workspace_from_any_directory() {
    let project = Project::new();
    project
        .write("app/donegate.toml", "[[check]]\nrun = 'test -f done'")
        .write("done", "")
        .commit();
    let elsewhere = project.base.join("elsewhere");
    project.write(elsewhere.join("done"), "");
    let elsewhere = elsewhere.to_str().unwrap();
    let id = project.new_goal(&["-C", "app"]);
    project.goal(&["complete"]).expect_code(1);
    project.goal(&["complete", "-C", elsewhere]).expect_code(2);
    project.goal(&["complete", &id, "-C", elsewhere]).expect_code(1);
    assert_eq!(project.goal(&["list", "-C", elsewhere]).json()["goals"], json!([]));
    project.write("app/done", "").goal(&["complete", &id, "-C", elsewhere]).expect_code(0);
}

#[test]
fn goal_text_cannot_inject_control_sequences_or_lines() {
    let project = Project::new();
    let text = "x\x1b[2J\ncomplete: forged";
    project.goal(&["new", text, "--criterion", text, "--session-id", text]).expect_code(0);
    project.goal(&["block", "--reason", text]).expect_code(0);
    for command in ["show", "list", "log", "complete"] {
        project.run(&["goal", command]).expect_no_text("\x1b").expect_no_text("\ncomplete");
    }
}
