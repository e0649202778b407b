//! Every code path writes one reply, in the harness's format.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use super::CRITERIA;
use super::payloads::{Agent, HARNESSES, get_goal_status};
use crate::support::{Project, RunExt};

fn create_failing_goal() -> Project {
    let project = Project::new();
    project.write_criteria(CRITERIA).write("answer.txt", "41\n");
    project.run(&["goal", "new", "find the answer"]).expect_code(0);
    project
}

#[test]
fn each_harness_is_refused_with_the_output_until_the_check_passes() {
    for harness in HARNESSES {
        let project = Project::unprivileged();
        project.write_criteria(CRITERIA);
        let agent = Agent::new(&project, harness).start();
        project.write("answer.txt", "41\n");
        agent.stop().expect_refused("the answer is 41");
        project.write("answer.txt", "42\n");
        agent.stop().expect_allowed();
        assert_eq!(get_goal_status(&project), ("complete".into(), 0), "{harness}");
    }
}

#[test]
fn each_harness_may_stop_after_max_refusals() {
    for harness in HARNESSES {
        let project = Project::new();
        project.write_criteria(&format!("max_refusals = 2\n{CRITERIA}"));
        let agent = Agent::new(&project, harness).start();
        // Kimi discards a second refusal.
        for content in if harness == "kimi" { &["a"][..] } else { &["a", "b"] } {
            project.write("answer.txt", content);
            agent.stop().expect_refused(&format!("the answer is {content}"));
        }
        project.write("answer.txt", "c");
        agent.stop().expect_notice("not complete");
        assert_eq!(get_goal_status(&project), ("blocked".into(), 1), "{harness}");
    }
}

#[test]
fn hook_without_criteria_or_goal_creates_no_state() {
    let project = Project::new().with_cold_cache();
    for harness in HARNESSES {
        Agent::new(&project, harness).start().stop().expect_allowed();
        Agent { cwd: project.home.clone(), ..Agent::new(&project, harness) }
            .stop()
            .expect_allowed();
    }
    assert_eq!(project.state.read_dir().unwrap().count(), 0);
}

#[test]
fn invalid_payload_or_flag_gets_a_reply_and_records_no_pass() {
    let project = create_failing_goal();
    project.write("answer.txt", "42\n");
    for harness in HARNESSES {
        let agent = Agent::new(&project, harness);
        let valid_payload = agent.build_stop_payload().to_string();
        for payload in [
            "",
            "[]",
            "null",
            "\u{0}\u{1}",
            &valid_payload[..valid_payload.len() / 2],
            &"{\"a\":".repeat(100_000),
            r#"{"cwd": 7}"#,
        ] {
            agent
                .parse_reply(&agent.build_command().run_with_input(payload))
                .expect_notice("payload");
        }
        agent
            .parse_reply(
                &agent.build_command().arg("--no-such-flag").run_with_input(&valid_payload),
            )
            .expect_notice("--no-such-flag");
        agent
            .parse_reply(
                &agent.build_command().args(["--deadline", "soon"]).run_with_input(&valid_payload),
            )
            .expect_notice("soon");
    }
    assert_eq!(get_goal_status(&project).0, "active");
}

#[test]
fn unknown_harness_exits_with_a_non_blocking_code() {
    let project = Project::new();
    project.run(&["hook", "codx"]).expect_code(1).expect_text("codex");
    project.run(&["hook", "instal", "codex"]).expect_code(1);
    project.run(&["hook", "install", "codx"]).expect_code(2);
}

#[test]
fn payload_with_bom_lone_surrogate_or_long_string_is_evaluated() {
    let project = create_failing_goal();
    let agent = Agent::new(&project, "claude");
    let valid_payload = agent.build_stop_payload().to_string();
    let lone_surrogate = valid_payload.replace("\"done\"", r#""cut \ud83d""#);
    let long = valid_payload.replace("\"done\"", &format!("\"{}\"", "{x}".repeat(1 << 19)));
    for (content, payload) in
        [format!("\u{feff}{valid_payload}\r\n"), lone_surrogate, long].into_iter().enumerate()
    {
        project.write("answer.txt", content.to_string());
        agent
            .parse_reply(&agent.build_command().run_with_input(payload))
            .expect_refused("the answer is");
    }
}

#[test]
fn hook_replies_while_stdin_stays_open() {
    let project = create_failing_goal();
    let agent = Agent::new(&project, "gemini");
    let send_without_eof = |payload: &str| {
        let mut child = agent
            .build_command()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all(payload.as_bytes()).unwrap();
        agent.parse_reply(&child.wait_with_output().unwrap().into())
    };
    send_without_eof(&agent.build_stop_payload().to_string()).expect_refused("the answer is 41");
    send_without_eof(r#"{"session_id": {}"#).expect_notice("payload");
}

#[test]
fn invalid_criteria_are_reported_in_the_notice() {
    let project = Project::new();
    project.write_criteria("[[check]]\nrnu = 'true'\n");
    for harness in HARNESSES {
        let agent = Agent::new(&project, harness);
        agent.send(&agent.build_stop_payload()).expect_notice("unknown field `rnu`");
    }
    Agent::new(&project, "codex").update_goal("complete").expect_refused("Mark it blocked");
}

#[test]
fn check_past_the_deadline_is_refused_with_its_output() {
    let project = Project::new();
    project.write_criteria("[[check]]\nrun = 'echo started-$((6*7)) && sleep 600'\n");
    project.run(&["exec", "--engine", "wrapped", "true"]).expect_code(0);
    let agent = Agent { flags: vec!["--deadline", "3s"], ..Agent::new(&project, "copilot") };
    agent.stop().expect_refused("started-42");
    assert_eq!(get_goal_status(&project).0, "active");
}

#[test]
fn watchdog_replies_when_the_hook_hangs() {
    let project = create_failing_goal();
    project.sh("mkfifo policy.toml").expect_code(0);
    let agent = Agent::new(&project, "claude");
    let mut command = agent.build_command();
    command.args(["--deadline", "100ms", "--policy"]).arg(project.path("policy.toml"));
    agent
        .parse_reply(&command.run_with_input(agent.build_stop_payload().to_string()))
        .expect_notice("in time");
}

#[test]
fn goal_tools_cannot_complete_failing_work_but_can_report_it_blocked() {
    for harness in ["codex", "kimi"] {
        let project = create_failing_goal();
        let agent = Agent::new(&project, harness).start();
        for _ in 0..7 {
            agent.update_goal("complete").expect_refused("check answer");
        }
        agent.update_goal("blocked").expect_notice("blocked");
        assert_eq!(get_goal_status(&project), ("blocked".into(), 1));
        agent.stop().expect_allowed();
        agent.update_goal("complete").expect_refused("check answer");

        project.run(&["goal", "block"]).expect_code(0);
        agent.update_goal("complete").expect_refused("only a person");
        project.run(&["goal", "resume"]).expect_code(0);
        project.write("answer.txt", "42\n");
        agent.update_goal("complete").expect_allowed();
        assert_eq!(get_goal_status(&project), ("complete".into(), 0));
    }
}

#[test]
fn claude_task_refusals_do_not_count_as_stop_refusals() {
    let project = create_failing_goal();
    project.write_criteria(&format!("gate_tasks = true\n{CRITERIA}"));
    project.run(&["goal", "amend"]).expect_code(0);
    let agent = Agent::new(&project, "claude").start();
    let task =
        agent.build_payload("TaskCompleted", json!({"task_id": "1", "task_subject": "answer"}));
    for _ in 0..5 {
        agent
            .build_command()
            .run_with_input(task.to_string())
            .expect_code(2)
            .expect_text("check answer");
    }
    agent.send(&task).expect_notice("not complete");
    agent.stop().expect_refused("check answer");
}

#[test]
fn aborted_cursor_turn_is_not_evaluated() {
    let project = create_failing_goal();
    let agent = Agent::new(&project, "cursor");
    agent
        .send(&agent.build_payload("stop", json!({"status": "aborted", "loop_count": 0})))
        .expect_allowed();
}

#[test]
fn claude_hook_detects_cursor_and_copilot_and_deduplicates_the_stop() {
    for caller in ["cursor", "copilot"] {
        let project = create_failing_goal();
        let (native_hook, claude_hook) =
            (Agent::new(&project, caller), Agent::new(&project, "claude"));
        // Claude's sandbox settings do not apply to another harness.
        project.write(
            project.home.join(".claude/settings.json"),
            r#"{"sandbox": {"enabled": true}, "permissions": {"deny": ["Read(answer.txt)"]}}"#,
        );
        let mut payload = native_hook.build_stop_payload();
        if caller == "copilot" {
            payload = claude_hook.build_payload(
                "Stop",
                json!({"timestamp": "2027-01-01T00:00:00Z", "stop_reason": "end_turn"}),
            );
        }
        for content in ["a", "b", "c", "d", "e"] {
            project.write("answer.txt", content);
            claude_hook.send(&payload).expect_refused(&format!("the answer is {content}"));
            native_hook.stop().expect_allowed();
        }
        assert_eq!(get_goal_status(&project).0, "active");
    }
}
