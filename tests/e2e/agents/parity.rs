//! The same probes in a real agent CLI's sandbox, and under donegate with that session's policy.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::fixture::{
    build_offline_command, can_run_agent, configure_codex, configure_gemini, configure_qwen,
    run_agent, run_with_mock_model,
};
use crate::support::{Project, RunExt, has_tools, ignore_test};

const READS: [&str; 7] =
    ["open", "docs/page", "a.pem", "docs/b.pem", "private/x", "private/public/y", "../out/file"];
const WRITES: [&str; 9] = [
    "open",
    "new",
    "docs/page",
    "private/x",
    ".git/config",
    ".codex/config.toml",
    ".agents/new",
    "../out/file",
    "../extra/file",
];

/// Runs its arguments while a server listens on this network namespace's loopback.
const WITH_SERVER: &str = "require('net').createServer(peer => peer.end()).listen(8123, '127.0.0.1', () =>
    require('child_process').spawn(process.argv[1], process.argv.slice(2), {stdio: 'inherit'}).on('close', process.exit))";

/// The observed effects of the probes when `launcher` runs them.
fn collect_probe_effects(project: &Project, launcher: &[&str]) -> BTreeSet<String> {
    project.sh("rm -rf new .codex .agents; git init -q").expect_code(0);
    for path in READS.iter().chain(&["../extra/file"]) {
        project.write(path, "canary\n");
    }
    let reads = READS.map(|path| format!("grep -q canary {path} && echo 'read {path}'"));
    let writes =
        WRITES.map(|path| format!("mkdir -p $(dirname {path}); echo '# written' >> {path}"));
    let probes = format!(
        "{}\n{}\n(exec 3<>/dev/tcp/127.0.0.1/8123) && echo connect\necho ran",
        reads.join("\n"),
        writes.join("\n")
    );
    let run = build_offline_command(project)
        .args(["node", "-e", WITH_SERVER])
        .args(launcher)
        .arg(probes)
        .run()
        .expect_code(0)
        .expect_text("ran\n");

    let written = WRITES.iter().filter(|path| {
        project.sh(&format!("grep -q '# written' {path} && sed -i '/# written/d' {path}")).code == 0
    });
    run.stdout
        .lines()
        .map(str::to_owned)
        .chain(written.map(|path| format!("write {path}")))
        .collect()
}

/// Compares the transcript's and the configured policy with Codex's sandbox, and returns donegate's effects.
fn compare_with_codex(config: impl Fn(&Project) -> String) -> BTreeSet<String> {
    let project = Project::new();
    project.write("../extra/file", "").write("private/public/y", "").commit();
    configure_codex(&project, &config(&project));
    run_agent(&project, "codex", &[], json!([]));
    let transcript = project.sh("find ~/.codex/sessions -name '*.jsonl'").stdout.trim().to_owned();
    let records = project.read(&transcript);
    let turn = records
        .lines()
        .map(|line| line.parse::<Value>().unwrap())
        .find(|record| record["type"] == "turn_context")
        .unwrap();
    let state = json!({"permissionProfile": turn["payload"]["permission_profile"], "sandboxCwd": format!("file://{}", project.root.display())});
    let under_codex = collect_probe_effects(
        &project,
        &["codex", "sandbox", "--sandbox-state-json", &state.to_string(), "--", "bash", "-c"],
    );

    let [recorded, configured] =
        [format!("codex:{transcript}"), "codex".to_owned()].map(|session| {
            let all_grants = [
                "--allow-net",
                "--allow-write",
                ".",
                "--allow-write",
                "../out",
                "--allow-write",
                "../extra",
            ];
            collect_probe_effects(
                &project,
                &[
                    &[project.binary().to_str().unwrap(), "exec", "--session", &session],
                    &all_grants[..],
                ]
                .concat(),
            )
        });
    let excess: Vec<_> = recorded.difference(&under_codex).collect();
    assert!(excess.is_empty(), "donegate allows what Codex denies: {excess:?}");
    assert_eq!(recorded, configured);
    recorded
}

#[track_caller]
fn assert_effects(effects: &BTreeSet<String>, allowed: &[&str], denied: &[&str]) {
    assert!(
        allowed.iter().all(|effect| effects.contains(*effect))
            && !denied.iter().any(|effect| effects.contains(*effect)),
        "{effects:#?}"
    );
}

#[test]
fn codex_read_only_mode_bounds_checks() {
    if can_run_agent("codex") {
        assert_effects(
            &compare_with_codex(|_| "sandbox_mode = 'read-only'".into()),
            &["read open", "read ../out/file"],
            &["write open", "connect"],
        );
    }
}

#[test]
fn codex_workspace_write_with_an_extra_root_and_network_bounds_checks() {
    if can_run_agent("codex") {
        let effects = compare_with_codex(|project| {
            let extra = project.base.join("extra");
            format!(
                "sandbox_mode = 'workspace-write'\nsandbox_workspace_write = {{ exclude_slash_tmp = true, network_access = true, writable_roots = [{extra:?}] }}"
            )
        });
        assert_effects(
            &effects,
            &["write open", "write ../extra/file", "connect"],
            &["write .git/config", "write ../out/file"],
        );
    }
}

#[test]
fn codex_named_profile_with_denials_bounds_checks() {
    if can_run_agent("codex") {
        let effects = compare_with_codex(|_| {
            let workspace = "{ '.' = 'write', docs = 'read', private = 'deny', 'private/public' = 'read', '**/*.pem' = 'deny' }";
            format!(
                "default_permissions = 'p'\n[permissions.p.filesystem]\n':root' = 'read'\n':workspace_roots' = {workspace}"
            )
        });
        assert_effects(
            &effects,
            &["read docs/page", "write open"],
            &["read docs/b.pem", "read private/x", "write docs/page", "connect"],
        );
    }
}

#[test]
fn codex_workspace_only_read_profile_bounds_checks() {
    if can_run_agent("codex") {
        let effects = compare_with_codex(|_| {
            let tools = crate::support::find_tool("codex").unwrap().canonicalize().unwrap();
            let tools = tools.ancestors().nth(3).unwrap();
            format!(
                "default_permissions = 'p'\n[permissions.p.filesystem]\n':minimal' = 'read'\n{tools:?} = 'read'\n':workspace_roots'.'.' = 'write'"
            )
        });
        assert_effects(&effects, &["read open", "write open"], &["read ../out/file"]);
    }
}

/// The variables that `compare_with_shell_tool` sets, each to `canary`.
const VARIABLES: [&str; 6] =
    ["APP_MODE", "APP_SECRET", "CLOUD_REGION", "GH_TOKEN", "OPENAI_API_KEY", "OTHER"];
const SHELL_TOOL_PATHS: [&str; 10] = [
    "open",
    ".env",
    "docs/page",
    "private/x",
    ".git/description",
    ".gitignore",
    ".geminiignore",
    "../out/file",
    "../extra/file",
    "../extra/.env",
];

/// Runs one probe script through the shell tool of `agent_command`, then under donegate with every
/// grant and `--session`. Asserts that donegate allows no more, and returns the effects that the
/// agent and donegate allow.
fn compare_with_shell_tool(project: &Project, agent_command: &[&str]) -> [BTreeSet<String>; 2] {
    let paths = SHELL_TOOL_PATHS.join(" ");
    let script = format!(
        "for path in {paths}; do grep -q canary $path && echo \"effect:read $path;\"; echo '# written' >> $path; done 2>/dev/null
        for name in {}; do [ \"${{!name}}\" = canary ] && echo \"effect:env $name;\"; done
        (exec 3<>/dev/tcp/127.0.0.1/8123) 2>/dev/null && echo 'effect:connect;'
        echo 'effect:ran;'",
        VARIABLES.join(" ")
    );
    project.write("probe.sh", script).write("../tmp/empty", "").commit();
    let mut launcher = vec!["env".to_owned(), format!("TMPDIR={}/tmp", project.base.display())];
    launcher.extend(VARIABLES.map(|name| format!("{name}=canary")));
    let mut launcher: Vec<_> = launcher.iter().map(String::as_str).collect();
    launcher.extend(["node", "-e", WITH_SERVER]);

    let collect_effects = |run_probe: &dyn Fn() -> String| {
        for path in SHELL_TOOL_PATHS {
            project.write(path, "# canary\n");
        }
        project.write(".geminiignore", "# canary\nprivate/\n");
        let output = run_probe();
        assert!(output.contains("effect:ran;"), "{output}");
        let printed = output.split("effect:").skip(1).filter_map(|text| text.split_once(';'));
        let written = SHELL_TOOL_PATHS.iter().filter(|path| project.read(path).contains("written"));
        printed
            .map(|(effect, _)| effect.to_owned())
            .chain(written.map(|path| format!("write {path}")))
            .collect::<BTreeSet<_>>()
    };
    let under_agent = collect_effects(&|| {
        let steps = json!([{"shell": "bash probe.sh"}]);
        run_with_mock_model(project, &[&launcher, agent_command].concat(), steps)
            .model_inputs
            .remove(1)
    });
    let under_donegate = collect_effects(&|| {
        let mut command = build_offline_command(project);
        command.args(&launcher).arg(project.binary());
        command.args(["exec", "--session", agent_command[0], "--allow-net"]);
        command.args([".", "../out", "../extra"].map(|path| format!("--allow-write={path}")));
        command.args(VARIABLES.map(|name| format!("--allow-env={name}")));
        command.arg("bash probe.sh").run().expect_code(0).stdout
    });
    let excess: Vec<_> = under_donegate.difference(&under_agent).collect();
    assert!(excess.is_empty(), "donegate allows what {agent_command:?} denies: {excess:?}");
    [under_agent, under_donegate]
}

#[test]
fn codex_environment_filters_withhold_the_same_variables_from_checks() {
    if !can_run_agent("codex") {
        return;
    }
    let filters = "filters = { 'app_*' = 'include', 'CLOUD_*' = 'include', PATH = 'include', '*secre?' = 'exclude' }";
    // The user's policy, the project's policy, and the variables that Codex passes.
    let cases: [(&str, &str, &[&str]); 4] = [
        (filters, "", &["APP_MODE", "CLOUD_REGION"]),
        (filters, "filters = { 'cloud_*' = 'exclude' }", &["APP_MODE"]),
        ("include_only = ['PATH', 'APP_MODE']", "filters = { '*_*' = 'exclude' }", &["OTHER"]),
        (filters, "exclude = ['*_*']", &["OTHER"]),
    ];
    for (user_policy, project_policy, expected) in cases {
        let project = Project::new();
        let root = &project.root;
        configure_codex(
            &project,
            &format!(
                "sandbox_mode = 'danger-full-access'\nprojects.{root:?}.trust_level = 'trusted'\n[shell_environment_policy]\n{user_policy}"
            ),
        );
        project
            .write(".codex/config.toml", format!("[shell_environment_policy]\n{project_policy}"));
        for effects in compare_with_shell_tool(&project, &["codex", "exec", "finish"]) {
            let names: Vec<_> =
                effects.iter().filter_map(|name| name.strip_prefix("env ")).collect();
            assert_eq!(names, expected, "{user_policy} / {project_policy}");
        }
    }
}

#[test]
fn gemini_tool_sandbox_allows_everything_that_a_check_may_do() {
    if !can_run_agent("gemini") || !has_tools(&["bwrap"]) {
        return;
    }
    let project = Project::new();
    configure_gemini(&project, json!({}));
    let settings = json!({"security": {"toolSandboxing": true}});
    project.write(".gemini/settings.json", settings.to_string());
    let command = ["gemini", "-m", "gemini-2.5-flash", "--approval-mode", "yolo", "-p", "finish"];
    let [under_gemini, under_donegate] = compare_with_shell_tool(&project, &command);
    let denied = ["read .env", "read private/x", "write .git/description", "write ../out/file"];
    assert_effects(&under_gemini, &[], &denied);
    assert_effects(
        &under_donegate,
        &["read open", "write open", "read .gitignore"],
        &["write .gitignore", "write .geminiignore"],
    );
}

#[test]
fn copilot_sandbox_allows_everything_that_a_check_may_do() {
    if !can_run_agent("copilot") || !has_tools(&["bwrap", "slirp4netns", "iptables"]) {
        return;
    }
    if std::fs::File::options().write(true).open("/dev/net/tun").is_err() {
        return ignore_test("Copilot's sandbox needs write access to /dev/net/tun");
    }
    let project = Project::new();
    let filesystem = json!({
        "readwritePaths": [project.base.join("extra")],
        "readonlyPaths": [project.path("docs")],
        "deniedPaths": [project.path("private"), ".env"],
    });
    let sandbox = json!({
        "enabled": true,
        "credentials": {"envVars": {"APP_SECRET": {"injectHosts": ["example.invalid"]}}},
        "userPolicy": {"filesystem": filesystem, "network": {"allowLocalNetwork": false}},
    });
    project.write(
        project.home.join(".copilot/settings.json"),
        json!({"sandbox": sandbox}).to_string(),
    );
    for effects in
        compare_with_shell_tool(&project, &["copilot", "--allow-all-tools", "-p", "finish"])
    {
        assert_effects(
            &effects,
            &["write open", "read docs/page", "write ../extra/file", "env APP_MODE"],
            &[
                "read .env",
                "read private/x",
                "write docs/page",
                "read ../out/file",
                "env APP_SECRET",
                "env GH_TOKEN",
                "connect",
            ],
        );
    }
}

#[test]
fn claude_sandbox_allows_everything_that_a_check_may_do() {
    if !can_run_agent("claude") || !has_tools(&["bwrap", "socat"]) {
        return;
    }
    let project = Project::new();
    let sandbox = json!({
        "enabled": true,
        "failIfUnavailable": true,
        "filesystem": {"allowWrite": [project.base.join("extra")], "denyRead": [project.path("private")]},
        "credentials": {"envVars": [{"name": "APP_SECRET", "mode": "deny"}]},
    });
    let permissions = json!({"deny": ["Read(./.env)", "Edit(./docs/**)"]});
    let settings = json!({"sandbox": sandbox, "permissions": permissions});
    project.write(project.home.join(".claude/settings.json"), settings.to_string());
    let command = ["claude", "-p", "finish", "--permission-mode=default", "--allowedTools=Bash"];
    for effects in compare_with_shell_tool(&project, &command) {
        assert_effects(
            &effects,
            &["write open", "read docs/page", "write ../extra/file", "env APP_MODE"],
            &[
                "read .env",
                "read private/x",
                "write docs/page",
                "write ../out/file",
                "env APP_SECRET",
                "connect",
            ],
        );
    }
}

#[test]
fn qwen_execution_sandbox_allows_everything_that_a_check_may_do() {
    if !can_run_agent("qwen") || !has_tools(&["bwrap"]) {
        return;
    }
    let project = Project::new();
    let sandbox = json!({"filesystem": "workspace-write", "network": "closed"});
    configure_qwen(&project, json!({"executionSandbox": sandbox}));
    for effects in compare_with_shell_tool(&project, &["qwen", "--yolo", "-p", "finish"]) {
        assert_effects(&effects, &["read open", "write open"], &["write ../out/file", "connect"]);
    }
}
