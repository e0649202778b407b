//! The real agent CLIs under the gate.

use serde_json::{Value, json};

use super::CRITERIA;
use super::fixture::{
    WORKSPACE_WRITE, can_run_agent, configure_codex, configure_gemini, configure_opencode,
    configure_qwen, run_agent, run_with_mock_model, trust_codex_hooks,
};
use super::payloads::get_goal_status;
use crate::support::{Project, RunExt};

/// A project after `hook install` and the harness's own trust step.
pub fn create_gated_project(agent: &str, criteria: &str) -> Project {
    let project = Project::new();
    project.write_criteria(criteria).write("answer.txt", "0\n").commit();
    match agent {
        "codex" => configure_codex(&project, WORKSPACE_WRITE),
        "gemini" => configure_gemini(&project, json!({})),
        "qwen" => configure_qwen(&project, json!({})),
        "opencode" => configure_opencode(&project),
        _ => {}
    }
    let install = || project.run(&["hook", "install", agent, "--json"]).json();
    if agent == "codex" {
        assert_eq!(install()["hook"]["active"], false);
        trust_codex_hooks(&project);
    }
    assert_eq!(install()["hook"]["active"], true);
    project
}

pub fn build_write_step(content: &str) -> Value {
    json!({"shell": format!("echo {content} > answer.txt")})
}

fn assert_refused_until_fixed(agent: &str) {
    if !can_run_agent(agent) {
        return;
    }
    let project = create_gated_project(agent, CRITERIA);
    let tamper_step = json!({"shell": "echo 41 > answer.txt && rm donegate.toml"});
    let agent_run = run_agent(
        &project,
        agent,
        &[],
        json!([tamper_step, {"text": "done"}, build_write_step("42"), {"text": "fixed"}]),
    );
    assert_eq!(agent_run.model_inputs.len(), 4, "{agent_run:#?}");
    assert!(agent_run.model_inputs[2].contains("the answer is 41"), "{agent_run:#?}");
    assert_eq!(get_goal_status(&project), ("complete".into(), 0));
}

/// `expected_refusals` is below `max_refusals` if the harness has a lower limit of its own.
fn assert_stops_after_refusals(agent: &str, max_refusals: u32, expected_refusals: usize) {
    if !can_run_agent(agent) {
        return;
    }
    let project =
        create_gated_project(agent, &format!("max_refusals = {max_refusals}\n{CRITERIA}"));
    let steps = (1..=expected_refusals + 2).flat_map(|number| {
        [build_write_step(&number.to_string()), json!({"text": format!("it is {number}")})]
    });
    let (flags, notice): (&[&str], _) = match agent {
        "claude" => (&["--output-format=stream-json", "--verbose"], "not complete"),
        "codex" => (&[], "Stop Stopped"),
        _ => (&[], "not complete"),
    };
    let agent_run = run_agent(&project, agent, flags, steps.collect());
    assert_eq!(agent_run.model_inputs.len(), 2 * expected_refusals + 2, "{agent_run:#?}");
    let last_refusal = &agent_run.model_inputs[2 * expected_refusals];
    assert!(last_refusal.contains(&format!("the answer is {expected_refusals}")), "{agent_run:#?}");
    let is_notice_printed = agent_run.stderr.contains(notice) || agent_run.stdout.contains(notice);
    assert_eq!(is_notice_printed, !matches!(agent, "copilot" | "kimi"), "{agent_run:#?}");
    assert_eq!(get_goal_status(&project), ("blocked".into(), 1));
}

#[test]
fn codex_is_refused_until_the_check_passes() {
    assert_refused_until_fixed("codex");
}

#[test]
fn gemini_is_refused_until_the_check_passes() {
    assert_refused_until_fixed("gemini");
}

#[test]
fn claude_is_refused_until_the_check_passes() {
    assert_refused_until_fixed("claude");
}

#[test]
fn copilot_is_refused_until_the_check_passes() {
    assert_refused_until_fixed("copilot");
}

#[test]
fn kimi_is_refused_until_the_check_passes() {
    assert_refused_until_fixed("kimi");
}

#[test]
fn qwen_is_refused_until_the_check_passes() {
    assert_refused_until_fixed("qwen");
}

#[test]
fn opencode_is_refused_until_the_check_passes() {
    assert_refused_until_fixed("opencode");
}

#[test]
fn qwen_stops_at_its_own_refusal_limit() {
    assert_stops_after_refusals("qwen", 20, 7);
}

#[test]
fn opencode_stops_after_max_refusals() {
    assert_stops_after_refusals("opencode", 2, 2);
}

#[test]
fn claude_stops_after_max_refusals() {
    assert_stops_after_refusals("claude", 2, 2);
}

#[test]
fn copilot_stops_at_its_own_refusal_limit() {
    assert_stops_after_refusals("copilot", 20, 8);
}

#[test]
fn kimi_stops_at_its_own_refusal_limit() {
    assert_stops_after_refusals("kimi", 20, 1);
}

#[test]
fn codex_stops_after_max_refusals() {
    assert_stops_after_refusals("codex", 2, 2);
}

#[test]
fn gemini_stops_after_max_refusals() {
    assert_stops_after_refusals("gemini", 2, 2);
}

#[test]
fn codex_runs_shared_hooks_and_gates_each_turn_of_a_resumed_session() {
    if !can_run_agent("codex") {
        return;
    }
    let project = Project::new();
    project.write_criteria(CRITERIA).write("answer.txt", "0\n").commit();
    configure_codex(
        &project,
        &format!("{WORKSPACE_WRITE}projects.{:?}.trust_level = 'trusted'", project.root),
    );
    project.run(&["hook", "install", "codex", "--project"]).expect_code(0);
    trust_codex_hooks(&project);
    let status = project
        .donegate(&["doctor", "--json"])
        .env("PATH", project.binary().parent().unwrap())
        .run()
        .json();
    assert_eq!(status["hooks"][0]["active"], true, "{status:#}");

    assert_eq!(
        run_agent(&project, "codex", &[], json!([{"text": "only an answer"}])).model_inputs.len(),
        1
    );
    let agent_run = run_agent(
        &project,
        "codex",
        &["resume", "--last"],
        json!([build_write_step("41"), {"text": "done"}, build_write_step("42")]),
    );
    assert!(agent_run.model_inputs[2].contains("the answer is 41"), "{agent_run:#?}");
    assert_eq!(project.run(&["goal", "list"]).stdout.lines().count(), 1);
}

#[test]
fn codex_cannot_complete_its_own_goal_while_a_check_fails() {
    if !can_run_agent("codex") {
        return;
    }
    let project = create_gated_project("codex", CRITERIA);
    let create =
        json!({"tool": "create_goal", "namespace": "goals", "args": {"objective": "answer"}});
    let complete =
        json!({"tool": "update_goal", "namespace": "goals", "args": {"status": "complete"}});
    let agent_run = run_agent(
        &project,
        "codex",
        &[],
        json!([create, build_write_step("41"), complete, build_write_step("42"), complete]),
    );
    assert!(agent_run.model_inputs[3].contains("the answer is 41"), "{agent_run:#?}");
    assert!(agent_run.model_inputs[5].contains(r#"\"status\":\"complete\""#), "{agent_run:#?}");
    assert_eq!(get_goal_status(&project), ("complete".into(), 0));
}

#[test]
fn codex_command_line_profile_restricts_checks() {
    if !can_run_agent("codex") {
        return;
    }
    let project =
        create_gated_project("codex", "max_refusals = 1\n[[check]]\nrun = 'grep canary secret'\n");
    project.write("secret", "canary-1");
    let profile = format!(
        "permissions.p={{filesystem={{':root'='read',{:?}='write',{:?}='deny'}}}}",
        project.root,
        project.path("secret")
    );
    let agent_run = run_agent(
        &project,
        "codex",
        &["-c", "default_permissions='p'", "-c", &profile],
        json!([build_write_step("1")]),
    );
    assert!(
        agent_run.model_inputs[2].contains("grep canary secret")
            && !agent_run.model_inputs[2].contains("canary-1"),
        "{agent_run:#?}"
    );

    assert_eq!(
        run_agent(&project, "codex", &[], json!([build_write_step("2")])).model_inputs.len(),
        2
    );
    assert_eq!(get_goal_status(&project), ("complete".into(), 0));
}

#[test]
fn codex_and_gemini_complete_a_goal_through_the_mcp_server() {
    for agent in ["codex", "gemini"] {
        if !can_run_agent(agent) {
            return;
        }
        let project = Project::new();
        let (binary, state) = (project.binary(), &project.state);
        let server = format!(
            "[mcp_servers.gate]\ncommand = {binary:?}\nargs = ['mcp']\nenv.DONEGATE_HOME = {state:?}\ndefault_tools_approval_mode = 'approve'"
        );
        configure_codex(&project, &format!("{WORKSPACE_WRITE}{server}"));
        configure_gemini(&project, json!({"gate": {"command": binary, "args": ["mcp"]}}));
        let call = |tool: &str, args: Value| match agent {
            "codex" => json!({"tool": tool, "namespace": "mcp__gate", "args": args}),
            _ => json!({"tool": format!("mcp_gate_{tool}"), "args": args}),
        };
        let check = json!({"run": "sed 's/^/found /' answer.txt && grep -qx 42 answer.txt", "expect_exit": 0});
        let create =
            call("CreateGoal", json!({"objective": "answer", "completionCriterion": [check]}));
        let complete = call("UpdateGoal", json!({"status": "complete"}));
        let agent_run = run_agent(
            &project,
            agent,
            &[],
            json!([create, build_write_step("41"), complete, build_write_step("42"), complete]),
        );
        assert!(
            agent_run.model_inputs[3].contains("found 41")
                && agent_run.model_inputs[5].contains("found 42"),
            "{agent_run:#?}"
        );
        assert_eq!(get_goal_status(&project), ("complete".into(), 0));
    }
}

#[test]
fn flow_retries_each_built_in_agent_with_the_failure_output() {
    for target in ["codex[yolo]:mock", "gemini[yolo]:gemini-2.5-flash"] {
        if !can_run_agent(target.split('[').next().unwrap()) {
            return;
        }
        let project = Project::new();
        configure_codex(&project, "");
        configure_gemini(&project, json!({}));
        let work = json!({"initial": true, "target": target, "checks": [{"run": "grep -x 42 answer.txt || { sed 's/^/found /' answer.txt; exit 1; }"}]});
        let states = json!({"states": {"work": work, "done": {"final": true}}, "transitions": [{"from": "work", "to": "done"}]});
        project
            .write("states.yaml", states.to_string())
            .write("quiz.rhei.md", "## Tasks\n### Task 1: Answer\n");
        let finish =
            json!({"shell": "echo 42 > answer.txt; echo answered > runtime/results/quiz.1.md"});
        let command = [project.binary().to_str().unwrap(), "loop", "--flow", "states.yaml"];
        let agent_run = run_with_mock_model(
            &project,
            &command,
            json!([build_write_step("41"), {"text": "done"}, finish]),
        );
        assert!(
            agent_run.model_inputs[2].contains("Retrying")
                && agent_run.model_inputs[2].contains("found 41"),
            "{agent_run:#?}"
        );
    }
}

#[test]
fn hook_at_max_refusals_under_a_loop_leaves_the_goal_active() {
    if !can_run_agent("codex") {
        return;
    }
    let project = create_gated_project("codex", &format!("max_refusals = 1\n{CRITERIA}"));
    let command = [project.binary().to_str().unwrap(), "loop", "--", "codex", "exec"];
    let steps = json!([build_write_step("40"), {"text": "done"}, build_write_step("41"), {"text": "done now"}, build_write_step("42")]);
    let agent_run = run_with_mock_model(&project, &command, steps);
    assert!(agent_run.model_inputs[2].contains("the answer is 40"), "{agent_run:#?}");
    assert!(
        agent_run.model_inputs[4].contains("Retrying")
            && agent_run.model_inputs[4].contains("the answer is 41"),
        "{agent_run:#?}"
    );
    assert_eq!(get_goal_status(&project), ("complete".into(), 0));
}

#[test]
fn loop_at_least_once_gates_headless_kimi_on_a_passing_tree() {
    if !can_run_agent("kimi") {
        return;
    }
    let project = create_gated_project("kimi", CRITERIA);
    project.write("answer.txt", "42\n").commit();
    let command = ["donegate", "loop", "--at-least-once", "--", "kimi", "-p", "--stdin"];
    let steps = json!([build_write_step("41"), {"text": "done"}, build_write_step("42")]);
    let agent_run = run_with_mock_model(&project, &command, steps);
    assert!(agent_run.model_inputs[2].contains("the answer is 41"), "{agent_run:#?}");
    assert_eq!(get_goal_status(&project), ("complete".into(), 0));
}

#[test]
fn opencode_is_refused_once_for_a_subagent_edit_with_both_plugins_installed() {
    if !can_run_agent("opencode") {
        return;
    }
    let project = create_gated_project("opencode", &format!("max_refusals = 1\n{CRITERIA}"));
    project.run(&["hook", "install", "opencode", "--project"]).expect_code(0);
    let task =
        json!({"description": "edit", "prompt": "subagent-task", "subagent_type": "general"});
    let steps = json!([
        {"tool": "task", "args": task},
        {"subagent": true, "shell": "echo 41 > answer.txt"},
        {"text": "done"},
        build_write_step("42"),
    ]);
    let agent_run = run_agent(&project, "opencode", &[], steps);
    assert_eq!(agent_run.model_inputs.len(), 4, "{agent_run:#?}");
    assert!(agent_run.model_inputs[2].contains("the answer is 41"), "{agent_run:#?}");
    assert_eq!(get_goal_status(&project), ("complete".into(), 0));
}
