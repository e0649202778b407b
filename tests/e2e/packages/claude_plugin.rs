//! The Claude Code plug-in, installed and run with the real CLI.

use serde_json::{Value, json};

use super::VERSION;
use crate::agents::fixture::{build_offline_command, can_run_agent, run_agent};
use crate::agents::payloads::get_goal_status;
use crate::support::{Project, RunExt, get_repository_root};

fn read_plugin_file(path: &str) -> Value {
    let path = get_repository_root().join("packaging/claude-plugin").join(path);
    std::fs::read_to_string(path).unwrap().parse().unwrap()
}

#[test]
fn claude_plugin_refuses_a_stop_and_serves_the_goal_tools() {
    if !can_run_agent("claude") {
        return;
    }
    let project = Project::new();
    project
        .write_criteria("[[check]]\nrun = 'cat answer.txt; grep -qx 42 answer.txt'\n")
        .write("answer.txt", "0\n")
        .commit();
    let install = r#"claude plugin validate --strict "$0" && claude plugin marketplace add "$0" &&
        claude plugin install donegate@donegate"#;
    let mut command = build_offline_command(&project);
    command.args(["sh", "-c", install]).arg(get_repository_root()).run().expect_code(0);

    let tool = "mcp__plugin_donegate_donegate__RunChecks";
    let steps = json!([
        {"shell": "echo wrong-$((40 + 1)) > answer.txt"},
        {"text": "done"},
        {"tool": tool, "args": {}},
        {"shell": "echo 42 > answer.txt"},
    ]);
    let agent_run = run_agent(&project, "claude", &["--allowedTools", tool], steps);
    let [_, _, refusal, tool_result, _] = &agent_run.model_inputs[..] else {
        panic!("{agent_run:#?}")
    };
    assert!(refusal.contains("[donegate] Not done") && refusal.contains("wrong-41"), "{refusal}");
    assert!(
        tool_result.contains("incomplete") && tool_result.contains("wrong-41"),
        "{tool_result}"
    );
    assert_eq!(get_goal_status(&project), ("complete".into(), 0));
}

#[test]
fn claude_plugin_has_the_version_and_the_events_of_hook_install() {
    assert_eq!(read_plugin_file(".claude-plugin/plugin.json")["version"], VERSION);
    let project = Project::new();
    project.run(&["hook", "install", "claude", "--project"]).expect_code(0);
    let mut expected: Value = project.read(".claude/settings.json").parse().unwrap();
    for groups in expected["hooks"].as_object_mut().unwrap().values_mut() {
        // A second registration is recognised by arguments that differ, here by the `=`.
        let command = &mut groups[0]["hooks"][0]["command"];
        let (_guard, installed) = command.as_str().unwrap().split_once("exec ").unwrap();
        *command = installed.replace("--deadline ", "--deadline=").into();
    }
    assert_eq!(read_plugin_file("hooks/hooks.json"), expected);
}
