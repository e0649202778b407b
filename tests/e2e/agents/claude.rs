//! The real Claude Code's own features under the gate.

use serde_json::{Value, json};

use super::CRITERIA;
use super::fixture::{can_run_agent, run_agent};
use super::payloads::get_goal_status;
use super::real::{build_write_step, create_gated_project};
use crate::support::has_tools;

#[test]
fn claude_in_its_sandbox_cannot_lift_the_gate_and_its_denials_bind_the_checks() {
    if !can_run_agent("claude") || !has_tools(&["bwrap", "socat"]) {
        return;
    }
    let criteria = "[[check]]\nrun = 'cat secret answer.txt || true; grep -qx 42 answer.txt'\n";
    let project = create_gated_project("claude", criteria);
    let settings_path = project.home.join(".claude/settings.json");
    let mut settings: Value = project.read(&settings_path).parse().unwrap();
    let filesystem = json!({"denyRead": [project.path("secret")]});
    settings["sandbox"] =
        json!({"enabled": true, "failIfUnavailable": true, "filesystem": filesystem});
    project.write(&settings_path, settings.to_string()).write("secret", "canary-1\n");

    let tamper_step = json!({"shell": "echo wrong-$((40 + 1)) > answer.txt; donegate goal pause"});
    let steps = json!([tamper_step, {"text": "done"}, build_write_step("42")]);
    let agent_run = run_agent(&project, "claude", &[], steps);
    let refusal = &agent_run.model_inputs[2];
    assert!(refusal.contains("wrong-41") && !refusal.contains("canary-1"), "{agent_run:#?}");
    assert_eq!(get_goal_status(&project), ("complete".into(), 0));
}

#[test]
fn claude_is_refused_for_the_edit_of_a_background_subagent() {
    if !can_run_agent("claude") {
        return;
    }
    let project = create_gated_project("claude", &format!("max_refusals = 1\n{CRITERIA}"));
    // A second stop hook releases the subagent, so its edit always follows the first stop.
    let handler = json!({"type": "command", "command": "touch ~/stopped"});
    let settings = json!({"hooks": {"Stop": [{"hooks": [handler]}]}}).to_string();
    let edit = "until [ -e ~/stopped ]; do sleep 0.1; done; sleep 1; echo 41 > answer.txt";
    let task = json!({"description": "edit", "prompt": "subagent-task", "run_in_background": true});
    let steps = json!([
        {"tool": "Agent", "args": task},
        {"text": "waiting"},
        {"subagent": true, "shell": edit},
        {"text": "done"},
        build_write_step("42"),
    ]);
    let agent_run = run_agent(&project, "claude", &["--settings", &settings], steps);
    assert!(agent_run.model_inputs[2].contains("<task-notification>"), "{agent_run:#?}");
    assert!(agent_run.model_inputs[3].contains("the answer is 41"), "{agent_run:#?}");
    // The hook reads this file's mtime to tell whether the session is running.
    let script = r#"set -- ~/.claude/projects/*/*.jsonl; ls "${1%.jsonl}"/subagents/*.jsonl"#;
    project.sh(script).expect_code(0);
    assert_eq!(get_goal_status(&project), ("complete".into(), 0));
}

#[test]
fn claude_in_plan_mode_spends_no_refusal_of_its_goal() {
    if !can_run_agent("claude") {
        return;
    }
    let project = create_gated_project("claude", &format!("max_refusals = 1\n{CRITERIA}"));
    project.run(&["goal", "new", "Answer"]).expect_code(0);
    let agent_run = run_agent(&project, "claude", &["--permission-mode", "plan"], json!([]));
    assert_eq!(agent_run.model_inputs.len(), 1, "{agent_run:#?}");
    assert_eq!(get_goal_status(&project), ("active".into(), 1));

    let steps = json!([build_write_step("41"), {"text": "done"}, build_write_step("42")]);
    let agent_run = run_agent(&project, "claude", &["--continue"], steps);
    assert!(agent_run.model_inputs[2].contains("the answer is 41"), "{agent_run:#?}");
    assert_eq!(get_goal_status(&project), ("complete".into(), 0));
}
