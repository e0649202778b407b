//! The MCP server, driven by the official client library.

use std::io::{BufRead, BufReader, Lines, Write};
use std::net::TcpListener;
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use super::CRITERIA;
use super::payloads::{Agent, get_goal_status};
use crate::support::{Project, RunExt, find_installed, get_repository_root, has_tools};

const LATEST: &str = "2026-07-28";
const REVISIONS: [&str; 3] = ["2025-06-18", "2025-11-25", LATEST];

struct Client {
    process: Child,
    responses: Lines<BufReader<ChildStdout>>,
}

impl Client {
    fn connect(project: &Project, revision: &str, name: &str, flags: &[&str]) -> Option<Self> {
        let packages = find_installed("agents/node_modules/@modelcontextprotocol/client")?;
        has_tools(&["node"]).then_some(())?;
        let mut command = project.command("node");
        command
            .arg(get_repository_root().join("tests/agents/mcp-client.mjs"))
            .arg(packages)
            .args([revision, name]);
        let mut process = command
            .arg(project.binary())
            .arg("mcp")
            .args(flags)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut client =
            Self { responses: BufReader::new(process.stdout.take().unwrap()).lines(), process };
        assert_eq!(client.receive(), revision);
        Some(client)
    }

    fn send(&mut self, request: Value) -> Value {
        writeln!(self.process.stdin.as_ref().unwrap(), "{request}").unwrap();
        self.receive()
    }

    fn receive(&mut self) -> Value {
        self.responses.next().expect("the client has exited").unwrap().parse().unwrap()
    }

    #[track_caller]
    fn call(&mut self, name: &str, arguments: Value, is_error: bool) -> Value {
        let response = self.send(json!({"name": name, "arguments": arguments}));
        let result = &response["result"];
        assert_eq!(result["isError"], is_error, "{response:#}");
        // Codex passes one form to its model, and Gemini the other.
        assert_eq!(
            result["content"][0]["text"].as_str().unwrap().parse::<Value>().unwrap(),
            result["structuredContent"]
        );
        result["structuredContent"].clone()
    }

    #[track_caller]
    fn expect_success(&mut self, name: &str, arguments: Value) -> Value {
        self.call(name, arguments, false)
    }

    #[track_caller]
    fn expect_error(&mut self, name: &str, arguments: Value, text: &str) -> Value {
        let response = self.call(name, arguments, true);
        assert!(response.to_string().contains(text), "`{text}` is missing: {response:#}");
        response
    }

    fn list_tools(&mut self) -> Vec<Value> {
        self.send(json!({"list": true}))["result"]["tools"].as_array().unwrap().clone()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // This closes its input first, which ends it and the server.
        let _ = self.process.wait();
    }
}

fn build_create_arguments(runs: &[&str]) -> Value {
    let checks: Vec<_> = runs.iter().map(|run| json!({"run": run, "expect_exit": 0})).collect();
    json!({"objective": "work", "completionCriterion": checks, "replace": true})
}

fn build_update_arguments(status: &str) -> Value {
    json!({"status": status})
}

#[test]
fn update_goal_is_refused_until_checks_pass_in_each_revision() {
    for revision in REVISIONS {
        let project = Project::new();
        let Some(mut client) = Client::connect(&project, revision, "test", &[]) else {
            return;
        };
        let names: Vec<_> = client.list_tools().iter().map(|tool| tool["name"].clone()).collect();
        assert_eq!(names, ["CreateGoal", "GetGoal", "UpdateGoal", "SetGoalBudget", "RunChecks"]);
        assert_eq!(client.expect_success("GetGoal", json!({})), json!({"goal": null}));
        assert_eq!(
            client.expect_success("UpdateGoal", build_update_arguments("complete"))["goal"],
            Value::Null
        );

        let created = client.expect_success(
            "CreateGoal",
            build_create_arguments(&[
                "echo first",
                "cat answer && grep -qx 42 answer",
                "echo third",
            ]),
        );
        assert_eq!(created["goal"]["completionCriterion"][0]["expect_exit"], 0);
        project.write("answer", "41\n");
        let refusal =
            client.expect_error("UpdateGoal", build_update_arguments("complete"), "refused");
        assert_eq!(
            (&refusal["checks"][1]["stdout"], &refusal["goal"]["status"]),
            (&json!("41\n"), &json!("active"))
        );

        project.write("answer", "42\n");
        let response = client.send(json!({"name": "RunChecks", "arguments": {}}));
        assert_eq!(response["result"]["structuredContent"]["verdict"], "complete");
        let progress: Vec<_> = response["progress"]
            .as_array()
            .unwrap()
            .iter()
            .map(|step| step["progress"].as_f64().unwrap())
            .collect();
        assert!(
            !progress.is_empty()
                && progress.is_sorted_by(|a, b| a < b)
                && response["progress"][0]["total"] == 3,
            "{response:#}"
        );
        assert_eq!(get_goal_status(&project).0, "active");

        let completion = client.expect_success("UpdateGoal", build_update_arguments("complete"));
        assert_eq!(
            (&completion["verified"], &completion["checks"][2]["stdout"]),
            (&json!(true), &json!("third\n"))
        );
        assert_eq!(get_goal_status(&project), ("complete".into(), 0));
        assert_eq!(client.expect_success("GetGoal", json!({})), json!({"goal": null}));
        assert_eq!(
            client.send(json!({"name": "CancelGoal", "arguments": {}}))["error"]["code"],
            -32602
        );
    }
}

#[test]
fn malformed_calls_create_no_goal() {
    let project = Project::new();
    let Some(mut client) = Client::connect(&project, LATEST, "test", &[]) else {
        return;
    };
    let build_arguments =
        |criterion| json!({"objective": "work", "completionCriterion": criterion});
    for (arguments, cause) in [
        (json!({"objective": " "}), "goal.objective_empty"),
        (json!({"objective": "😀".repeat(2001)}), "goal.objective_too_long"),
        (json!({"objective": "work", "replce": true}), "did you mean `replace`"),
        (build_arguments(json!({"run": "true"})), "expect_exit"),
        (build_arguments(json!([{"run": " ", "expect_exit": 0}])), "completionCriterion[0].run"),
        (build_arguments(json!([])), "at least one"),
        (build_arguments(json!({"run": "pytest || true", "expect_exit": 0})), "cannot_fail"),
        (build_arguments(json!({"run": "true", "expect_exit": 0, "required": false})), "required"),
    ] {
        client.expect_error("CreateGoal", arguments, cause);
    }
    client.expect_error("UpdateGoal", build_update_arguments("cancelled"), "status");
    assert_eq!(client.expect_success("GetGoal", json!({})), json!({"goal": null}));

    client.expect_success("CreateGoal", build_arguments(json!(" it reads well ")));
    client.expect_error("CreateGoal", json!({"objective": "other"}), "goal.already_exists");
    assert_eq!(
        client.expect_success("UpdateGoal", build_update_arguments("complete"))["verified"],
        false
    );
}

#[test]
fn tools_cannot_override_a_users_goal_budget_or_block() {
    let project = Project::new();
    project.write_criteria(CRITERIA).write("answer.txt", "41");
    project
        .run(&["goal", "new", "find the answer", "--max-turns", "3", "--max-time", "1h"])
        .expect_code(0);
    let Some(mut client) = Client::connect(&project, LATEST, "test", &[]) else {
        return;
    };
    let budget = |value: f64, unit| json!({"value": value, "unit": unit});
    client.expect_error("CreateGoal", build_create_arguments(&["true"]), "only a person");
    client.expect_error("SetGoalBudget", budget(4.0, "turns"), "only a person");
    client.expect_error("SetGoalBudget", budget(61.0, "minutes"), "only a person");
    client.expect_error("SetGoalBudget", budget(999.0, "milliseconds"), "1 second");
    client.expect_error("SetGoalBudget", budget(0.0, "turns"), "above 0");
    // Lowering a user's limit does not transfer its ownership to the agent.
    assert_eq!(
        client.expect_success("SetGoalBudget", budget(1.6, "turns"))["goal"]["budget"]["turnBudget"],
        2
    );
    client.expect_error("SetGoalBudget", budget(4.0, "turns"), "only a person");
    let token_response = client.expect_success("SetGoalBudget", budget(5000.0, "tokens"));
    assert!(
        token_response["message"].as_str().unwrap().contains("not enforced")
            && token_response["goal"]["budget"]["wallClockBudgetMs"] == 3_600_000
    );

    assert_eq!(
        client.expect_success("UpdateGoal", build_update_arguments("blocked"))["goal"]["status"],
        "blocked"
    );
    assert_eq!(
        client.expect_success("UpdateGoal", build_update_arguments("active"))["goal"]["status"],
        "active"
    );
    let agent = Agent::new(&project, "claude");
    agent.stop().expect_refused("the answer is 41");
    agent.stop().expect_notice("2 turns");
    client.expect_success("SetGoalBudget", budget(3.0, "turns"));
    client.expect_success("UpdateGoal", build_update_arguments("blocked"));
    client.expect_error("UpdateGoal", build_update_arguments("active"), "only a person");
    client.expect_error("CreateGoal", build_create_arguments(&["true"]), "only a person");
}

#[test]
fn agent_goal_is_replaceable_until_a_user_changes_it() {
    let project = Project::new();
    let Some(mut client) = Client::connect(&project, LATEST, "test", &[]) else {
        return;
    };
    for change in [&["amend", "--run", "test -f done"][..], &["resume", "--max-turns", "9"]] {
        client.expect_success("CreateGoal", build_create_arguments(&["false"]));
        for (hours, expected_hours) in [(48.0, 48), (1e300, 366 * 24)] {
            let response =
                client.expect_success("SetGoalBudget", json!({"value": hours, "unit": "hours"}));
            assert_eq!(
                response["goal"]["budget"]["wallClockBudgetMs"],
                expected_hours * 3_600_000_u64
            );
        }
        client.expect_success("SetGoalBudget", json!({"value": 2, "unit": "turns"}));
        client.expect_success("SetGoalBudget", json!({"value": 20, "unit": "turns"}));
        client.expect_success("CreateGoal", build_create_arguments(&["test -f other"]));
        project.donegate(&["goal"]).args(change).run().expect_code(0);
        client.expect_error("CreateGoal", build_create_arguments(&["true"]), "only a person");
        project.run(&["goal", "cancel"]).expect_code(0);
    }
}

#[test]
fn paused_goal_can_be_neither_resumed_nor_replaced_by_the_agent() {
    let project = Project::new();
    let Some(mut client) = Client::connect(&project, LATEST, "test", &[]) else {
        return;
    };
    client.expect_success("CreateGoal", build_create_arguments(&["false"]));
    project.run(&["goal", "pause"]).expect_code(0);
    client.expect_success("UpdateGoal", build_update_arguments("blocked"));
    client.expect_error("UpdateGoal", build_update_arguments("active"), "only a person");
    client.expect_error("CreateGoal", build_create_arguments(&["true"]), "only a person");
    project.run(&["goal", "show"]).expect_text("paused");
}

#[test]
fn agent_goal_does_not_replace_the_session_gate() {
    let project = Project::new();
    project.write_criteria(CRITERIA).write("answer.txt", "0");
    let agent = Agent::new(&project, "claude").start();
    let Some(mut client) =
        Client::connect(&project, LATEST, "test", &["--session-id", agent.session])
    else {
        return;
    };
    project.write_criteria("[[check]]\nrun = 'true'\n").write("answer.txt", "41");
    assert_eq!(client.expect_success("RunChecks", json!({}))["verdict"], "incomplete");
    client.expect_success("CreateGoal", build_create_arguments(&["test -f mine"]));
    agent.stop().expect_refused("test -f mine");
    // Another session takes over the unfinished turn, but not the agent's goal.
    let other_agent = Agent { session: "another", ..Agent::new(&project, "claude") }.start();
    assert!(!other_agent.stop().expect_refused("the answer is 41").contains("mine"));
    project.write("mine", "");
    agent.stop().expect_refused("the answer is 41");
    client.expect_success("UpdateGoal", build_update_arguments("blocked"));
    agent.stop().expect_notice("reported that it is blocked");
}

#[test]
fn submit_tool_has_the_goals_output_schema() {
    let project = Project::new();
    let Some(mut client) = Client::connect(&project, REVISIONS[1], "test", &[]) else {
        return;
    };
    assert_eq!(client.list_tools().len(), 5);
    let criteria = json!([{"id": "a", "description": "apt", "weight": 1, "scoring": "llm_score"}]);
    let rubric = json!({"rubricId": "r", "version": "1", "criteria": criteria});
    let task = json!({"taskType": "assess_brief", "input": {"successCriteria": {"version": 1, "rubric": rubric}}});
    project
        .write("task.json", task.to_string())
        .run(&["goal", "new", "assess", "--criteria", "task.json"])
        .expect_code(0);
    assert_eq!(client.send(json!({"name": "GetGoal", "arguments": {}}))["listChanges"], 1);
    let tool = client.list_tools().pop().unwrap();
    assert_eq!(tool["name"], "submit_assess_brief_output");
    assert!(
        tool["inputSchema"]["required"].as_array().unwrap().contains(&json!("composite")),
        "{tool:#}"
    );

    let name = "submit_assess_brief_output";
    let output = |score| json!({"scores": [{"criterionId": "a", "score": score}], "composite": 1, "verdict": "good"});
    client.expect_error("UpdateGoal", build_update_arguments("complete"), "submit");
    client.expect_error("submit_freeform_output", output(1), name);
    client.expect_error(name, output(2), "output/scores/0/score");
    assert_eq!(client.expect_success(name, json!({"output": output(1)}))["accepted"], true);
    client.expect_error(name, output(0), "final");
    assert_eq!(
        client.expect_success("UpdateGoal", build_update_arguments("complete"))["goal"]["status"],
        "complete"
    );
}

#[test]
fn cancellation_terminates_the_checks_and_leaves_the_goal_active() {
    for revision in [REVISIONS[0], LATEST] {
        let project = Project::new();
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = server.local_addr().unwrap().port().to_string();
        let Some(mut client) =
            Client::connect(&project, revision, "test", &["--allow-port", &port])
        else {
            return;
        };
        client.expect_success(
            "CreateGoal",
            build_create_arguments(&[&format!("exec 3<>/dev/tcp/127.0.0.1/{port} && sleep 100")]),
        );
        writeln!(
            client.process.stdin.as_ref().unwrap(),
            "{}",
            json!({"name": "UpdateGoal", "arguments": build_update_arguments("complete"), "inBackground": true})
        )
        .unwrap();
        let (mut connection, _) = server.accept().unwrap();
        assert_eq!(client.expect_success("GetGoal", json!({}))["goal"]["status"], "active");

        assert!(client.send(json!({"cancel": true}))["error"].is_object());
        connection.set_read_timeout(Some(std::time::Duration::from_secs(50))).unwrap();
        assert_eq!(
            std::io::Read::read(&mut connection, &mut [0]).unwrap(),
            0,
            "the check's connection closes when it ends"
        );
        assert_eq!(client.expect_success("GetGoal", json!({}))["goal"]["status"], "active");
    }
}

#[test]
fn client_sandbox_restricts_checks() {
    let project = Project::new();
    project.write("secret", "canary").write_criteria("[[check]]\nrun = 'grep -q canary secret'\n");
    project.write(
        project.home.join(".claude/settings.json"),
        r#"{"sandbox": {"enabled": true}, "permissions": {"deny": ["Read(secret)"]}}"#,
    );
    let entries = json!([{"path": {"type": "special", "value": {"kind": "root"}}, "access": "read"}, {"path": {"type": "path", "path": project.path("secret")}, "access": "deny"}]);
    let codex = json!({"codex/sandbox-state": {"permissionProfile": {"type": "managed", "file_system": {"type": "restricted", "entries": entries}}}});
    for (name, meta, verdict) in [
        ("test", json!({}), "complete"),
        ("claude-code", json!({}), "incomplete"),
        ("codex-mcp-client", codex, "incomplete"),
    ] {
        let Some(mut client) = Client::connect(&project, REVISIONS[0], name, &[]) else {
            return;
        };
        let response = client.send(json!({"name": "RunChecks", "arguments": {}, "_meta": meta}));
        assert_eq!(
            response["result"]["structuredContent"]["verdict"], verdict,
            "{name}: {response:#}"
        );
    }
}

#[test]
fn result_for_large_output_is_bounded_and_contains_the_error() {
    let project = Project::new();
    let Some(mut client) = Client::connect(&project, LATEST, "test", &[]) else {
        return;
    };
    client.expect_success(
        "CreateGoal",
        build_create_arguments(&["seq 50000", "seq 30000; echo error-$((6*7)); seq 30000; exit 1"]),
    );
    let response =
        client.expect_error("UpdateGoal", build_update_arguments("complete"), "error-42");
    assert!(response.to_string().len() < 45_000);
    assert!(project.read(response["fullOutput"].as_str().unwrap()).contains("\n49999\n"));
}

#[test]
fn server_exits_at_end_of_input() {
    assert_eq!(Project::new().run(&["mcp"]).expect_code(0).stdout, "");
}

#[test]
fn run_checks_error_does_not_quote_symlinked_criteria() {
    let project = Project::new();
    project
        .write(project.home.join("token"), "canary value")
        .sh("ln -s ../home/token donegate.toml")
        .expect_code(0);
    let Some(mut client) = Client::connect(&project, LATEST, "test", &[]) else {
        return;
    };
    assert!(
        !client
            .expect_error("RunChecks", json!({}), "donegate explain")
            .to_string()
            .contains("canary")
    );
}
