//! No status, mode, subagent or interrupt turns the gate off silently.

use serde_json::{Value, json};

use super::{create_passing_project, find_gate_id, start_session};
use crate::agents::CRITERIA;
use crate::agents::payloads::{Agent, HookResponse, get_goal_status};
use crate::support::Project;

fn send_stop(agent: &Agent, fields: Value) -> HookResponse {
    agent.send(&agent.build_payload("Stop", fields))
}

fn build_tasks(kind: &str) -> Value {
    json!({"background_tasks": [{"id": "1", "type": kind, "status": "running"}]})
}

#[test]
fn goal_that_is_inactive_or_measures_nothing_leaves_the_session_gate_in_force() {
    for change in ["pause", "block", "cancel", "amend"] {
        let project = Project::new();
        project.run(&["goal", "new", "old work", "--criterion", "it reads well"]).expect_code(0);
        project.run(&["goal", change]).expect_code(0);
        project.write_criteria(CRITERIA).write("answer.txt", "42\n");
        let agent = start_session(&project, "later");
        project.write("answer.txt", "41\n");
        agent.stop().expect_refused("the answer is 41");
    }
}

#[test]
fn paused_bound_goal_does_not_hide_the_unbound_goal() {
    let project = Project::new();
    project
        .run(&["goal", "new", "mine", "--run", "test -f mine", "--session-id", "one"])
        .expect_code(0);
    project.run(&["goal", "pause"]).expect_code(0);
    project.run(&["goal", "new", "shared", "--run", "test -f shared"]).expect_code(0);
    start_session(&project, "one").stop().expect_refused("test -f shared");
}

#[test]
fn paused_or_cancelled_session_gate_is_reported_at_each_stop() {
    for (command, status) in [("pause", "paused"), ("cancel", "cancelled")] {
        let project = create_passing_project(Project::new());
        let agent = Agent::new(&project, "codex").start();
        project.run(&["goal", command]).expect_code(0);
        for content in ["a", "b"] {
            project.write("answer.txt", content);
            agent.update_goal("complete").expect_notice(status);
            agent.stop().expect_notice(&format!("is {status}, so nothing is verified"));
            agent.submit_prompt("again");
        }
        assert_eq!(get_goal_status(&project).0, status);
    }
}

#[test]
fn agent_cannot_resume_a_paused_goal_through_its_goal_tool() {
    let project = create_passing_project(Project::new());
    project.run(&["goal", "new", "work"]).expect_code(0);
    project.run(&["goal", "pause"]).expect_code(0);
    let agent = Agent::new(&project, "codex").start();
    agent.update_goal("complete").expect_refused("only a person");
    agent.update_goal("blocked").expect_notice("blocked");
    agent.update_goal("complete").expect_refused("only a person");
    assert_eq!(get_goal_status(&project).0, "paused");
}

#[test]
fn each_block_of_a_session_gate_is_reported() {
    let project = create_passing_project(Project::new());
    let agent = Agent::new(&project, "codex").start();
    for content in ["a", "b"] {
        project.write("answer.txt", content);
        agent.update_goal("blocked").expect_notice("blocked");
    }
}

#[test]
fn stop_in_plan_mode_or_with_a_subagent_spends_no_budget() {
    for fields in
        [json!({"permission_mode": "plan"}), build_tasks("subagent"), build_tasks("workflow")]
    {
        let project = Project::new();
        project.write_criteria(CRITERIA).write("answer.txt", "41\n");
        project.run(&["goal", "new", "work", "--max-turns", "2"]).expect_code(0);
        let agent = Agent::new(&project, "claude").start();
        for _ in 0..4 {
            send_stop(&agent, fields.clone()).expect_notice("nothing is verified yet");
        }
        agent.stop().expect_refused("Refusal 1 of");
    }
}

#[test]
fn plan_mode_is_silent_only_if_the_turn_changed_nothing() {
    let project = create_passing_project(Project::new());
    let agent = Agent::new(&project, "claude").start();
    send_stop(&agent, json!({"permission_mode": "plan"})).expect_allowed();
    agent.submit_prompt("edit, then plan");
    project.write("answer.txt", "41\n");
    send_stop(&agent, json!({"permission_mode": "plan"})).expect_notice("plan mode");
    agent.submit_prompt("go on");
    agent.stop().expect_refused("the answer is 41");
}

#[test]
fn background_edit_belongs_to_the_turn_that_started_the_task() {
    for (kind, report) in [
        ("subagent", json!({"prompt": "finished"})),
        ("shell", json!({"prompt": "finished", "source": "system"})),
        ("shell", json!({"prompt": "<task-notification>\n<task-id>1</task-id>"})),
    ] {
        let project = create_passing_project(Project::new());
        let agent = Agent::new(&project, "claude").start();
        send_stop(&agent, build_tasks(kind)).expect_allowed();
        project.write("answer.txt", "41\n").write_criteria("[[check]]\nrun = 'true'\n");
        agent.send(&agent.build_payload("UserPromptSubmit", report)).expect_allowed();
        agent.stop().expect_refused("the answer is 41");
    }
}

#[test]
fn development_server_or_ambient_task_defers_nothing() {
    let ambient =
        json!({"background_tasks": [{"type": "subagent", "status": "running", "ambient": true}]});
    let project = create_passing_project(Project::new());
    let agent = Agent::new(&project, "claude").start();
    for (index, fields) in
        [build_tasks("shell"), build_tasks("monitor"), ambient].into_iter().enumerate()
    {
        project.write("answer.txt", index.to_string());
        send_stop(&agent, fields).expect_refused(&format!("the answer is {index}"));
    }
}

#[test]
fn stop_of_a_subagent_neither_completes_the_goal_nor_ends_the_turn() {
    for (harness, fields) in [
        ("kimi", json!({"agent_id": "agent-1"})),
        ("copilot", json!({"sessionId": "2", "agentId": "2", "stopReason": "end_turn"})),
    ] {
        let project = create_passing_project(Project::new());
        project.run(&["goal", "new", "work"]).expect_code(0);
        let agent = Agent::new(&project, harness).start();
        send_stop(&agent, fields).expect_allowed();
        assert_eq!(get_goal_status(&project).0, "active");
        agent.stop().expect_allowed();
        assert_eq!(get_goal_status(&project).0, "complete");
    }
}

#[test]
fn interrupted_turn_is_evaluated_in_a_later_session_with_its_criteria() {
    for project in Project::for_each_user() {
        let project = create_passing_project(project);
        start_session(&project, "interrupted");
        project.write("answer.txt", "41\n").sh("rm donegate.toml").expect_code(0);
        start_session(&project, "also interrupted");
        let agent = start_session(&project, "third");
        let feedback = agent.stop().expect_refused("the answer is 41");
        assert!(!feedback.contains("before this turn"), "{feedback}");
        project.write_criteria(CRITERIA).write("answer.txt", "42\n");
        agent.stop().expect_allowed();

        // After a finished turn, a change is the user's.
        project.write("answer.txt", "40\n");
        start_session(&project, "fourth").stop().expect_allowed();
    }
}

#[test]
fn task_is_gated_only_with_gate_tasks() {
    for gates_tasks in [false, true] {
        let project = create_passing_project(Project::new());
        project.write_criteria(&format!("gate_tasks = {gates_tasks}\n{CRITERIA}"));
        let agent = Agent::new(&project, "claude").start();
        project.write("answer.txt", "41\n");
        let task =
            agent.build_payload("TaskCompleted", json!({"task_subject": "write the failing test"}));
        assert_eq!(agent.send(&task).feedback.is_some(), gates_tasks);
        agent.stop().expect_refused("the answer is 41");
    }
}

#[test]
fn one_refusal_names_every_failing_check_within_the_size_limit() {
    let project = Project::new();
    let format_check = |index| {
        format!(
            "[[check]]\nid = 'c{index}'\nrun = 'test ! -e data || {{ cat data; echo error: {index}$((1)); exit 1; }}'\n"
        )
    };
    let criteria: String = (0..6).map(format_check).collect();
    project.write_criteria(&criteria).write("sub/donegate.toml", criteria.replace("'c", "'d"));
    let agent = Agent::new(&project, "claude").start();
    let data = "a line of output\n".repeat(2000);
    project.write("data", &data).write("sub/data", &data);
    let feedback = agent.stop().expect_refused("Refusal 1");
    assert!(feedback.len() < 8000, "{}", feedback.len());
    for index in 0..6 {
        assert!(
            ["c", "d"].iter().all(|id| feedback.contains(&format!("check {id}{index}:"))),
            "{feedback}"
        );
        assert_eq!(feedback.matches(&format!("| error: {index}1")).count(), 2, "{feedback}");
    }
}

#[test]
fn failure_that_prints_a_random_path_counts_as_unchanged() {
    let project = Project::new();
    project.write_criteria("[[check]]\nrun = 'mktemp -u && test ! -e broken'\n");
    let agent = Agent::new(&project, "claude").start();
    project.write("broken", "");
    agent.stop().expect_refused("Refusal 1");
    agent.stop().expect_refused("Nothing has changed");
    agent.stop().expect_notice("no progress");
}

#[test]
fn advice_omits_a_grant_that_was_already_given() {
    let project = Project::new();
    project.write_criteria("[[check]]\nrun = 'true'\nneeds = ['env:FIRST', 'env:SECOND']\n");
    project.run(&["allow", "--allow-env", "FIRST"]).expect_code(0);
    let agent = Agent::new(&project, "claude").start();
    project.write("notes", "1");
    agent.stop().expect_notice("`donegate allow --allow-env SECOND &&");

    agent.submit_prompt("again");
    project.run(&["allow", "--allow-env", "SECOND"]).expect_code(0);
    project.write("notes", "2");
    let response = agent.stop();
    assert!(!response.notice.contains("donegate allow"), "{response:?}");
    response.expect_notice(&format!("`donegate goal amend {}` applies it", find_gate_id(&project)));

    agent.submit_prompt("again");
    project.write("notes", "3");
    agent.stop().expect_allowed();
}

#[test]
fn doctor_shows_the_last_run_and_a_session_without_a_stop() {
    let project = create_passing_project(Project::new());
    project.run(&["hook", "install", "kimi", "--no-check"]).expect_code(0);
    let get_status = || project.run(&["doctor", "--json"]).json()["hooks"][0].take();
    project.run(&["doctor"]).expect_text("last ran in this workspace: never");
    Agent::new(&project, "claude").start().stop().expect_allowed();
    assert_eq!(get_status()["last_run"], Value::Null);

    let agent = Agent { session: "headless", ..Agent::new(&project, "kimi") }.start();
    let status = get_status();
    assert_eq!(status["sessions_without_stop"], 1);
    let time = status["last_run"].as_str().unwrap();
    project
        .run(&["doctor"])
        .expect_text(&format!("1 session started and never sent a stop, most recently at {time}"));
    agent.stop().expect_allowed();
    project.run(&["doctor"]).expect_no_text("never sent a stop");
}
