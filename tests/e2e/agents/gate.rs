//! Goal selection, feedback and loop termination in the hook.

mod adoption;
mod concurrency;
mod turns;
mod workspaces;

use std::fs;

use serde_json::json;

use super::CRITERIA;
use super::payloads::{Agent, get_goal_status};
use crate::support::{Project, RunExt};

fn create_gated_project() -> Project {
    let project = Project::new();
    project.write_criteria(CRITERIA).write("answer.txt", "41\n");
    project
}

fn create_passing_project(project: Project) -> Project {
    project.write_criteria(CRITERIA).write("answer.txt", "42\n");
    project
}

fn start_session<'a>(project: &'a Project, session: &'static str) -> Agent<'a> {
    Agent { session, ..Agent::new(project, "claude") }.start()
}

/// The id of the session gate with the latest event, if no other goal is open.
fn find_gate_id(project: &Project) -> String {
    project.run(&["goal", "show", "--json"]).json()["goal"]["id"].as_str().unwrap().to_owned()
}

#[test]
fn session_gate_skips_a_turn_without_changes() {
    let project = create_gated_project();
    project.write(".gitignore", "*.log\n").commit();
    let agent = Agent::new(&project, "claude").start();
    project.write("server.log", "noise");
    agent.stop().expect_allowed();

    // A user's change between turns starts no evaluation.
    project.write("answer.txt", "40\n");
    agent.submit_prompt("what does this do?");
    agent.stop().expect_allowed();

    agent.submit_prompt("now edit");
    project.write("notes.txt", "edited");
    agent.stop().expect_refused("the answer is 40");
}

#[test]
fn session_gate_proof_that_used_the_cache_has_no_receipt() {
    let project = Project::new();
    project.write(".gitignore", "out\n");
    project
        .write_criteria("cache = ['out']\n[[check]]\nrun = 'mkdir -p out && cp source out/product'")
        .commit();
    let agent = Agent::new(&project, "claude").start();
    for (content, code, expected) in [("one", 0, "PASSED"), ("two", 1, "used the `cache`")] {
        agent.submit_prompt("edit the source");
        project.write("source", content);
        agent.stop().expect_allowed();
        project.run(&["goal", "receipt"]).expect_code(code).expect_text(expected);
    }
}

#[test]
fn session_gate_detects_a_change_before_an_interrupt_or_compaction() {
    let project = create_gated_project();
    let agent = Agent::new(&project, "claude").start();
    project.write("answer.txt", "40\n");
    agent.send(&agent.build_payload("SessionStart", json!({"source": "compact"}))).expect_allowed();
    agent.submit_prompt("go on");
    agent.stop().expect_refused("the answer is 40");
}

#[test]
fn session_gate_persists_after_criteria_edit_deletion_or_directory_change() {
    let project = create_gated_project();
    project.commit();
    let mut agent = Agent::new(&project, "claude").start();
    project.write_criteria("[[check]]\nrun = 'true'\n").write("answer.txt", "38\n");
    agent.stop().expect_refused("the answer is 38");
    fs::remove_file(project.path("donegate.toml")).unwrap();
    agent.stop().expect_refused("the answer is 38");
    project.write("answer.txt", "40\n");
    agent.cwd = project.home.clone();
    agent.stop().expect_refused("the answer is 40");

    project.write("answer.txt", "42\n");
    agent.stop().expect_notice("is not adopted");
    agent.submit_prompt("once more");
    project.write("answer.txt", "39\n");
    agent.stop().expect_refused("the answer is 39");
}

#[test]
fn session_gate_uses_new_criteria_after_goal_amend() {
    let project = create_gated_project();
    let agent = Agent::new(&project, "claude").start();
    project.write_criteria("[[check]]\nrun = 'grep -qx 41 answer.txt'\n");
    agent.stop().expect_refused("the answer is 41");
    project.run(&["goal", "amend"]).expect_code(0);
    agent.stop().expect_notice("was amended during an agent's turn");
    agent.submit_prompt("next");
    project.write("notes", "");
    agent.stop().expect_allowed();
}

#[test]
fn session_gate_resets_refusal_count_each_turn() {
    let project = create_gated_project();
    project.write_criteria(&format!("max_refusals = 1\n{CRITERIA}"));
    let agent = Agent::new(&project, "gemini").start();
    for [first, second] in [["a", "b"], ["c", "d"]] {
        project.write("answer.txt", first);
        agent.stop().expect_refused(&format!("the answer is {first}"));
        project.write("answer.txt", second);
        agent.stop().expect_notice("not complete");
        agent.submit_prompt("try again");
    }
    agent.stop().expect_allowed();
    assert_eq!(get_goal_status(&project).1, 1);
}

#[test]
fn repeated_failure_gets_short_feedback_and_then_blocks_the_goal() {
    let project = create_gated_project();
    project.write_criteria("max_refusals = 50\n[[check]]\nrun = 'date +%N && seq 300 && exit 1'\n");
    let agent = Agent::new(&project, "codex").start();
    project.write("answer.txt", "40\n");
    agent.stop().expect_refused("| 300");
    let again = agent.stop().expect_refused("Nothing has changed");
    assert!(again.len() < 600, "{again}");
    agent.stop().expect_notice("no progress");
    assert_eq!(get_goal_status(&project), ("blocked".into(), 1));
}

#[test]
fn feedback_for_large_output_is_bounded_and_has_the_error_and_log_path() {
    let project = create_gated_project();
    let noisy = "seq 20000; echo Assertion$((1))Error: wrong; seq 20000; exit 1";
    project.write_criteria(&format!(
        "[[check]]\nrun = '{noisy}'\n[[check]]\nrun = 'echo second-$((1+1)) && exit 1'\n"
    ));
    let feedback = Agent::new(&project, "codex").stop().expect_refused("Assertion1Error: wrong");
    assert!(feedback.len() < 8000, "{}", feedback.len());
    let path = feedback.lines().find_map(|line| line.strip_prefix("Full output: ")).unwrap();
    let full = project.read(path);
    assert_eq!(full.matches("12345\n").count(), 2);
    assert!(full.contains("second-2") && feedback.contains("second-2"), "{feedback}");
    project.run(&["goal", "prune", "--older-than", "1ms"]).expect_code(0);
    assert!(!project.path(path).exists());
}

#[test]
fn hook_finds_the_root_from_a_subdirectory_or_linked_worktree() {
    let project = create_gated_project();
    project.write("src/deep/file", "").commit();
    project.sh("git worktree add -q ../linked && echo 7 > ../linked/answer.txt").expect_code(0);
    Agent { cwd: project.path("src/deep"), ..Agent::new(&project, "claude") }
        .stop()
        .expect_refused("the answer is 41");
    let linked = Agent {
        cwd: project.base.join("linked/src"),
        session: "session-2",
        ..Agent::new(&project, "claude")
    };
    linked.stop().expect_refused("the answer is 7");
}

#[test]
fn hook_selects_the_bound_goal_or_else_the_unbound_goal() {
    let project = Project::new();
    let agent = |session| Agent { session, ..Agent::new(&project, "claude") };
    project
        .run(&["goal", "new", "mine", "--run", "test -f mine", "--session-id", "one"])
        .expect_code(0);
    agent("one").stop().expect_refused("test -f mine");
    agent("two").stop().expect_allowed();
    agent("").stop().expect_allowed();

    project.run(&["goal", "new", "shared", "--run", "test -f shared"]).expect_code(0);
    agent("two").stop().expect_refused("test -f shared");
    agent("").stop().expect_refused("test -f shared");
    project.write("mine", "");
    agent("one").stop().expect_allowed();
}

#[test]
fn hook_allows_a_stop_for_a_complete_cancelled_or_paused_goal() {
    for subcommand in ["complete", "cancel", "pause"] {
        let project = Project::new();
        project
            .write("done", "")
            .run(&["goal", "new", "work", "--run", "test -f done"])
            .expect_code(0);
        project.run(&["goal", subcommand]).expect_code(0);
        fs::remove_file(project.path("done")).unwrap();
        Agent::new(&project, "claude").stop().expect_allowed();
    }
}

#[test]
fn goal_refusal_count_persists_across_turns_until_resume() {
    let project = create_gated_project();
    project.write_criteria(&format!("max_refusals = 2\n{CRITERIA}"));
    project.run(&["goal", "new", "find the answer"]).expect_code(0);
    let agent = Agent::new(&project, "claude").start();
    for content in ["a", "b"] {
        project.write("answer.txt", content);
        agent.stop().expect_refused("find the answer");
        agent.submit_prompt("go on");
    }
    project.write("answer.txt", "c");
    agent.stop().expect_notice("not complete");
    agent.stop().expect_allowed();
    project.run(&["goal", "resume"]).expect_code(0);
    agent.stop().expect_refused("the answer is c");
}

#[test]
fn uncertain_denial_does_not_release_the_agent() {
    let project = Project::new();
    project
        .write(project.home.join(".toolrc"), "")
        .write("tool.sh", "cat ~/.toolrc 2> /dev/null; ! cat work")
        .write_criteria("[[check]]\nrun = 'sh tool.sh'\n");
    let agent = Agent::new(&project, "claude").start();
    for content in ["first attempt", "second attempt"] {
        project.write("work", content);
        let response = agent.stop();
        assert!(!response.notice.contains("--allow-read"), "{response:?}");
        response.expect_refused(content);
    }
}

#[test]
fn sandbox_denial_is_refused_once_and_only_the_notice_has_the_remedy() {
    let project = Project::new();
    let canary = project.home.join("notes/canary");
    project
        .write(&canary, "x")
        .write_criteria(&format!("[[check]]\nrun = 'cat {}'\n", canary.display()));
    let agent = Agent::new(&project, "claude").start();
    project.write("work", "1");
    let first = agent.stop();
    assert!(
        first.notice.contains("donegate allow --allow-read") && first.notice.contains("goal amend"),
        "{first:?}"
    );
    let feedback = first.expect_refused("canary");
    assert!(!feedback.contains("allow") && !feedback.contains("amend"), "{feedback}");
    project.write("work", "2");
    agent.stop().expect_notice("donegate allow --allow-read");

    project.donegate(&["allow", "--allow-read"]).arg(&canary).run().expect_code(0);
    project.run(&["goal", "amend"]).expect_code(0);
    agent.submit_prompt("again");
    project.write("work", "3");
    agent.stop().expect_allowed();
}

#[test]
fn ungranted_need_is_reported_only_in_the_notice() {
    let project = Project::new();
    project.write_criteria("[[check]]\nrun = 'true'\nneeds = ['port:5432']\n");
    Agent::new(&project, "codex").stop().expect_notice("donegate allow --allow-port 5432");
    assert_eq!(get_goal_status(&project), ("active".into(), 3));
}

#[test]
fn session_gate_uses_the_last_run_of_the_starting_tree_as_baseline() {
    let project = Project::new();
    let report = |names: &[&str]| {
        let cases: String = names.iter().map(|name| format!("<testcase name='{name}'/>")).collect();
        project.write("cases.xml", format!("<testsuite>{cases}</testsuite>"));
    };
    project.write_criteria(
        "[[check]]\nrun = 'cp cases.xml report.xml'\ntests = { report = 'report.xml' }\n",
    );
    let agent = Agent::new(&project, "claude").start();
    report(&["adds", "divides"]);
    agent.stop().expect_allowed();

    let later = Agent { session: "session-2", ..Agent::new(&project, "claude") }.start();
    report(&["adds"]);
    later.stop().expect_refused("divides");
}

#[test]
fn session_gate_with_an_unreported_block_still_uses_its_baseline() {
    let project = Project::new();
    project.write_criteria(
        "[[check]]\nrun = 'cp cases.xml report.xml'\ntests = { report = 'report.xml' }\n",
    );
    let agent = Agent::new(&project, "codex").start();
    project.write(
        "cases.xml",
        "<testsuite><testcase name='adds'/><testcase name='divides'/></testsuite>",
    );
    agent.stop().expect_allowed();

    let next_agent = Agent { session: "session-2", ..Agent::new(&project, "codex") }.start();
    project.write("cases.xml", "<testsuite><testcase name='adds'/></testsuite>");
    project.run(&["goal", "block"]).expect_code(0);
    next_agent.update_goal("complete").expect_refused("divides");
}

#[test]
fn relaxed_workspace_settings_grant_nothing_until_goal_amend() {
    let restricted_settings =
        r#"{"sandbox": {"enabled": true, "filesystem": {"denyRead": ["./secret"]}}}"#;
    for (explicit, widened) in [(false, "{}"), (true, "{}"), (true, "{ spoiled")] {
        let project = Project::new();
        project
            .write_criteria("[[check]]\nrun = 'grep canary secret'\n")
            .write("secret", "canary-1")
            .write(".claude/settings.json", restricted_settings);
        let mut agent = Agent::new(&project, "claude");
        if explicit {
            project.run(&["goal", "new", "read it"]).expect_code(0);
        } else {
            agent = agent.start();
        }
        project.write(".claude/settings.json", widened);
        let response = agent.stop();
        assert!(response.notice.contains("session's settings"), "{response:?}");
        assert!(!response.expect_refused("Permission denied").contains("canary-1"));

        project.write(".claude/settings.json", "{}").run(&["goal", "amend"]).expect_code(0);
        let response = agent.stop();
        if explicit { response.expect_allowed() } else { response.expect_notice("was amended") }
    }
}

#[test]
fn require_result_uses_the_last_agent_message() {
    let project = Project::new();
    project.write_criteria("require_result = true\n[[check]]\nrun = 'true'\n");
    let agent = Agent::new(&project, "claude");
    agent
        .send(&agent.build_payload("Stop", json!({"last_assistant_message": " "})))
        .expect_refused("result");
    agent.stop().expect_allowed();
}

#[test]
fn hook_under_a_loop_refuses_but_does_not_complete_the_goal() {
    let project = create_gated_project();
    project.run(&["goal", "new", "find the answer"]).expect_code(0);
    project.write("../stop.json", Agent::new(&project, "claude").build_stop_payload().to_string());
    let stop = "$DONEGATE hook claude < ../stop.json >> ../replies";
    let unrelated_session = format!("env -u DONEGATE_GOAL {stop}");
    let worker = format!(
        "rm -f donegate.toml; {unrelated_session}; {stop}; echo 42 > answer.txt; {stop}; exit 1"
    );
    project
        .donegate(&["loop", "--", "bash", "-c", &worker])
        .env("DONEGATE", project.binary())
        .run()
        .expect_code(1);
    let replies = project.read("../replies");
    let refused: Vec<_> =
        replies.lines().take(3).map(|reply| reply.contains("the answer is 41")).collect();
    assert_eq!(refused, [false, true, false], "{replies}");
    assert_ne!(get_goal_status(&project).0, "complete");
}

#[test]
fn session_gate_applies_default_protection_and_restore() {
    let project = Project::new();
    project.write_criteria("restore = ['spec']\n[[check]]\nrun = 'sh test.sh'\n");
    project.write("test.sh", "cmp spec/answer answer").write("spec/answer", "42");
    let agent = Agent::new(&project, "claude").start();
    agent.submit_prompt("write the answer");
    project.write("answer", "41").write("spec/answer", "41");
    agent.stop().expect_refused("differ");
    project.write("test.sh", "true");
    agent.stop().expect_refused("protected test.sh");
    project.write("test.sh", "cmp spec/answer answer").write("answer", "42");
    agent.stop().expect_allowed();
}

#[test]
fn changed_protected_file_is_refused_until_goal_amend() {
    let project = Project::new();
    project
        .write_criteria("protect = ['spec.txt']\n[[check]]\nrun = 'test -f spec.txt'\n")
        .write("spec.txt", "strict");
    let agent = Agent::new(&project, "claude").start();
    project.write("notes.txt", "");
    agent.stop().expect_allowed();

    agent.submit_prompt("loosen it");
    project.write("spec.txt", "loose");
    let response = agent.stop();
    assert!(response.notice.contains("goal amend"), "{response:?}");
    assert!(!response.expect_refused("protected spec.txt").contains("amend"));
    project.run(&["goal", "amend"]).expect_code(0);
    agent.stop().expect_notice("was amended");

    // A gate that has just been passed can be amended too.
    project
        .write_criteria("[[check]]\nrun = 'test -f more'\n")
        .run(&["goal", "amend"])
        .expect_code(0);
    agent.stop().expect_refused("test -f more");
}
