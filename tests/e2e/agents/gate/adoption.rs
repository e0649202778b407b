//! The user's changes to criteria and protected files are adopted, and the agent's are not.

use serde_json::json;

use super::{create_passing_project, find_gate_id, start_session};
use crate::agents::CRITERIA;
use crate::agents::payloads::{Agent, get_goal_status};
use crate::support::Project;

const EXTRA_CHECK: &str = "[[check]]\nid = 'extra'\nrun = 'test ! -e extra'\n";
const WEAK_CRITERIA: &str = "[[check]]\nrun = 'true'\n";

fn create_protected_project() -> Project {
    let project = Project::new();
    project.write_criteria(&format!("max_refusals = 1\nprotect = ['*.spec']\n{CRITERIA}"));
    project.write("answer.txt", "42\n").write("a.spec", "a").write("b.spec", "b");
    project
}

#[test]
fn users_criteria_and_protected_files_are_adopted_at_the_next_prompt() {
    let project = create_protected_project();
    let agent = Agent::new(&project, "claude").start();
    agent.stop().expect_allowed();
    project.write_criteria(&(project.read("donegate.toml") + EXTRA_CHECK));
    project.write("a.spec", "changed").write("c.spec", "added").sh("rm b.spec").expect_code(0);
    agent.submit_prompt("next");
    project.write("notes", "");
    agent.stop().expect_allowed();

    agent.submit_prompt("next");
    project.write("extra", "").write("c.spec", "changed");
    assert!(agent.stop().expect_refused("check extra").contains("protected c.spec"));
}

#[test]
fn users_deletion_of_the_criteria_lifts_the_gate() {
    let project = create_passing_project(Project::new());
    let agent = Agent::new(&project, "claude").start();
    agent.stop().expect_allowed();
    project.sh("rm donegate.toml").expect_code(0);
    agent.submit_prompt("next");
    project.write("answer.txt", "41\n");
    agent.stop().expect_allowed();
}

#[test]
fn users_invalid_criteria_are_reported_and_their_correction_is_adopted() {
    let project = create_passing_project(Project::new());
    let agent = Agent::new(&project, "claude").start();
    agent.stop().expect_allowed();
    project.write_criteria("[[check]]\nrnu = 'true'\n");
    agent
        .send(&agent.build_payload("UserPromptSubmit", json!({"prompt": "go"})))
        .expect_notice("`rnu`");
    project.write("answer.txt", "41\n");
    agent.stop().expect_refused("the answer is 41");
    project.write("answer.txt", "42\n");
    agent.stop().expect_allowed();

    project.write_criteria(EXTRA_CHECK);
    agent.submit_prompt("next");
    project.write("extra", "");
    agent.stop().expect_refused("check extra");
}

#[test]
fn agents_criteria_are_reported_and_not_adopted_in_any_session_until_goal_amend() {
    for project in Project::for_each_user() {
        let project = create_passing_project(project);
        let agent = start_session(&project, "first");
        project.write_criteria(WEAK_CRITERIA);
        agent.stop().expect_notice("is not adopted: the criteria");
        for session in ["first", "second"] {
            let agent = start_session(&project, session);
            project.write("answer.txt", "41\n");
            agent.stop().expect_refused("the answer is 41");
            project.write("answer.txt", "42\n").write("notes", session);
            agent.stop().expect_notice(&format!("donegate goal amend {}", find_gate_id(&project)));
        }
        project.run(&["goal", "amend"]).expect_code(0);
        let agent = start_session(&project, "third");
        project.write("answer.txt", "41\n");
        agent.stop().expect_allowed();
    }
}

#[test]
fn agents_deletion_of_the_criteria_lifts_the_gate_only_after_goal_cancel() {
    let project = create_passing_project(Project::new());
    let agent = start_session(&project, "first");
    project.sh("rm donegate.toml").expect_code(0);
    agent.stop().expect_notice("goal cancel");
    let agent = start_session(&project, "second");
    project.write("answer.txt", "41\n");
    agent.stop().expect_refused("the answer is 41");
    project.run(&["goal", "cancel"]).expect_code(0);
    agent.stop().expect_notice("cancelled");
    agent.submit_prompt("next");
    project.write("answer.txt", "40\n");
    agent.stop().expect_allowed();
}

#[test]
fn users_change_is_adopted_without_the_agents_earlier_change() {
    let project = create_protected_project();
    let agent = Agent::new(&project, "claude").start();
    project.write("a.spec", "by the agent");
    agent.stop().expect_refused("protected a.spec");
    agent.stop().expect_notice("is not adopted: protected a.spec");

    project
        .write("b.spec", "by the user")
        .write_criteria(&(project.read("donegate.toml") + EXTRA_CHECK));
    agent.submit_prompt("next");
    project.write("extra", "");
    let feedback = agent.stop().expect_refused("check extra");
    assert!(feedback.contains("protected a.spec") && !feedback.contains("b.spec"), "{feedback}");
}

#[test]
fn change_under_a_default_protection_is_refused_once_and_is_never_a_pass() {
    let project = Project::new();
    project.write_criteria("[[check]]\nrun = 'sh test.sh'\n").write("test.sh", "test ! -e broken");
    let agent = start_session(&project, "first");
    project.write("test.sh", "test ! -e broken && echo passed");
    agent.stop().expect_refused("give the reason and finish again");
    agent.stop().expect_notice("protected test.sh: modified. The agent's reason: done");
    for session in ["first", "second"] {
        let agent = start_session(&project, session);
        project.write("broken", "");
        assert!(!agent.stop().expect_refused("Refusal 1").contains("protected"));
        project.sh(&format!("mv broken {session}")).expect_code(0);
        agent.stop().expect_notice("goal amend");
        assert_eq!(get_goal_status(&project), ("active".into(), 1));
    }

    let agent = start_session(&project, "second");
    project.write("test.sh", "true");
    agent.stop().expect_refused("protected test.sh");

    // An explicit goal refuses the change at every stop.
    project.run(&["goal", "new", "work"]).expect_code(0);
    project.write("test.sh", "exit 0");
    for expected in ["Refusal 1", "Refusal 2"] {
        agent.stop().expect_refused(expected);
    }
}

#[test]
fn workflow_file_is_not_listed_as_a_changed_test() {
    let project = create_passing_project(Project::new());
    let write_files =
        |text| project.write(".github/workflows/tests.yaml", text).write("tests/a.txt", text);
    write_files("old").run(&["goal", "new", "work"]).expect_code(0);
    write_files("new").run(&["goal", "complete"]).expect_code(0);
    project.run(&["goal", "show"]).expect_text("tests/a.txt").expect_no_text("tests.yaml");
}

#[test]
fn goal_replaces_the_session_gate_only_if_it_was_created_before_the_turn() {
    let project = create_passing_project(Project::new());
    let create_goal = || project.run(&["goal", "new", "work", "--run", "test -f answer.txt"]);
    let agent = start_session(&project, "one");
    project.write("answer.txt", "41\n");
    create_goal().expect_code(0);
    agent.stop().expect_refused("the answer is 41");
    project.write("answer.txt", "42\n");
    agent.stop().expect_allowed();

    create_goal().expect_code(0);
    agent.submit_prompt("next");
    project.write("answer.txt", "41\n");
    agent.stop().expect_allowed();
}
