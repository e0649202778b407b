//! The real agent CLIs, each in a network namespace of its own with a scripted model.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Project, RunExt, get_repository_root, has_tools, ignore_test};

/// Projects are under /tmp, which Codex otherwise makes writable, including the state directory.
pub const WORKSPACE_WRITE: &str =
    "sandbox_mode = 'workspace-write'\nsandbox_workspace_write.exclude_slash_tmp = true\n";

const CODEX_CONFIG: &str = r#"
model = "mock"
model_provider = "mock"
check_for_update_on_startup = false
analytics = { enabled = false }
features = { plugins = false, apps = false, daemon_auto_start = false }
model_providers.mock = { name = "mock", base_url = "http://127.0.0.1:8099/v1", wire_api = "responses", request_max_retries = 0, stream_max_retries = 0 }
"#;

/// Points each agent at the mock model, and turns off its other network requests.
const MOCK_VARIABLES: [(&str, &str); 20] = [
    ("ANTHROPIC_API_KEY", "dummy"),
    ("ANTHROPIC_BASE_URL", MOCK_URL),
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    ("COPILOT_MODEL", "mock"),
    ("COPILOT_OFFLINE", "true"),
    ("COPILOT_PROVIDER_API_KEY", "dummy"),
    ("COPILOT_PROVIDER_BASE_URL", MOCK_API_URL),
    ("GEMINI_API_KEY", "dummy"),
    ("GEMINI_CLI_NO_RELAUNCH", "true"),
    ("GOOGLE_GEMINI_BASE_URL", MOCK_URL),
    ("KIMI_DISABLE_TELEMETRY", "1"),
    ("KIMI_MODEL_API_KEY", "dummy"),
    ("KIMI_MODEL_BASE_URL", MOCK_API_URL),
    ("KIMI_MODEL_NAME", "mock"),
    ("KIMI_MODEL_PROVIDER_TYPE", "openai"),
    ("OPENAI_API_KEY", "dummy"),
    ("OPENAI_BASE_URL", MOCK_API_URL),
    ("OPENAI_MODEL", "mock"),
    ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
    // OpenCode installs its plug-in SDK at start-up, and would retry the download.
    ("npm_config_offline", "true"),
];
const MOCK_URL: &str = "http://127.0.0.1:8099";
const MOCK_API_URL: &str = "http://127.0.0.1:8099/v1";

/// The result of one run of an agent.
#[derive(Debug, serde::Deserialize)]
pub struct AgentRun {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// The new input of each request to the model, except for a subagent's.
    pub model_inputs: Vec<String>,
}

#[must_use]
pub fn can_run_agent(agent: &str) -> bool {
    if !has_tools(&[agent, "node", "unshare", "ip"]) {
        return false;
    }
    let has_namespace = build_offline_command(&Project::new()).arg("true").run().code == 0;
    if !has_namespace {
        ignore_test("this machine cannot create a network namespace");
    }
    has_namespace
}

/// A command that runs its arguments in a new network namespace, which has only loopback.
pub fn build_offline_command(project: &Project) -> Command {
    let mut command = project.command("unshare");
    // Shared hooks find donegate on `PATH`.
    let search_path =
        command.get_envs().find_map(|(name, value)| value.filter(|_| name == "PATH")).unwrap();
    command.env(
        "PATH",
        format!("{}:{}", project.binary().parent().unwrap().display(), search_path.display()),
    );
    command.args([
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        r#"ip link set lo up && exec "$@""#,
        "sh",
    ]);
    command
}

pub fn configure_codex(project: &Project, extra_config: &str) {
    project
        .write(project.home.join(".codex/config.toml"), format!("{CODEX_CONFIG}{extra_config}\n"));
}

pub fn configure_gemini(project: &Project, servers: Value) {
    let settings = json!({
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": false},
        "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
        "mcpServers": servers,
    });
    project.write(project.home.join(".gemini/settings.json"), settings.to_string());
    project.write(
        project.home.join(".gemini/trustedFolders.json"),
        json!({project.root.to_str().unwrap(): "TRUST_FOLDER"}).to_string(),
    );
}

pub fn configure_qwen(project: &Project, tools: Value) {
    let settings = json!({
        "privacy": {"usageStatisticsEnabled": false},
        "memory": {"enableManagedAutoMemory": false},
        "tools": tools,
    });
    project.write(project.home.join(".qwen/settings.json"), settings.to_string());
}

pub fn configure_opencode(project: &Project) {
    let provider = json!({
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": MOCK_API_URL, "apiKey": "dummy"},
        "models": {"mock": {}},
    });
    let settings =
        json!({"autoupdate": false, "model": "mock/mock", "provider": {"mock": provider}});
    project.write(project.home.join(".config/opencode/opencode.json"), settings.to_string());
}

/// Trusts the hooks as `/hooks` does, with the keys and hashes that Codex reports.
pub fn trust_codex_hooks(project: &Project) {
    let mut server = build_offline_command(project)
        .args(["codex", "app-server"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut input = server.stdin.take().unwrap();
    for message in [
        json!({"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "test", "version": "1"}}}),
        json!({"method": "initialized"}),
        json!({"id": 2, "method": "hooks/list", "params": {"cwds": [project.root]}}),
    ] {
        writeln!(input, "{message}").unwrap();
    }
    let mut replies = BufReader::new(server.stdout.take().unwrap())
        .lines()
        .map(|line| line.unwrap().parse::<Value>().unwrap());
    let listed = replies.find(|reply| reply["id"] == 2).unwrap();
    drop(input);
    server.wait().unwrap();

    let config = project.home.join(".codex/config.toml");
    let hooks = listed["result"]["data"][0]["hooks"].as_array().unwrap();
    let trust = hooks.iter().map(|hook| {
        format!("[hooks.state.{}]\ntrusted_hash = {}\n", hook["key"], hook["currentHash"])
    });
    project.write(&config, project.read(&config) + &trust.collect::<String>());
}

/// Runs `agent` with `flags` against a mock model that responds with `steps`.
pub fn run_agent(project: &Project, agent: &str, flags: &[&str], steps: Value) -> AgentRun {
    let acp_client = get_repository_root().join("tests/agents/acp-client.mjs");
    let has_goal_ended = "donegate goal list | grep -qwE 'complete|blocked'";
    let (before, after): (&[&str], &[&str]) = match agent {
        "claude" => (
            &[
                "claude",
                "-p",
                "finish",
                "--permission-mode",
                "default",
                "--allowedTools=Bash,Agent",
            ],
            &[],
        ),
        "copilot" => (&["copilot", "--allow-all-tools", "-p", "finish"], &[]),
        "qwen" => (&["qwen", "--yolo", "-p", "finish"], &[]),
        "opencode" => (&["opencode", "run", "finish"], &[]),
        // `kimi -p` exits before its stop hook runs.
        "kimi" => {
            (&["node", acp_client.to_str().unwrap(), "finish", has_goal_ended, "kimi", "acp"], &[])
        }
        "codex" => (&["codex", "exec", "--skip-git-repo-check"], &["finish"]),
        _ => {
            (&["gemini", "-m", "gemini-2.5-flash", "--approval-mode", "yolo", "-p", "finish"], &[])
        }
    };
    run_with_mock_model(project, &[before, flags, after].concat(), steps)
}

/// Runs a command that starts agents, against a mock model that responds with `steps`.
pub fn run_with_mock_model(project: &Project, arguments: &[&str], steps: Value) -> AgentRun {
    let mut command = build_offline_command(project);
    command
        .arg("node")
        .arg(get_repository_root().join("tests/agents/mock-model.mjs"))
        .arg(steps.to_string())
        .args(arguments)
        .envs(MOCK_VARIABLES)
        .env("CLAUDE_CODE_TMPDIR", &project.base);
    let agent_run: AgentRun = serde_json::from_value(command.run().expect_code(0).json()).unwrap();
    assert_eq!(agent_run.code, Some(0), "{agent_run:#?}");
    agent_run
}
