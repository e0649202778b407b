//! `--session`: a check gets no more than both the session's policy and donegate's grants allow.

use std::net::TcpListener;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::{Project, RunExt};

/// Whether `path` can be read, which must be the same on both routes.
#[track_caller]
fn can_read(project: &Project, session: &str, path: &str) -> bool {
    let [compiled, wrapped] = ["compiled", "wrapped"].map(|engine| {
        let run = project.run(&[
            "exec",
            "--session",
            session,
            "--engine",
            engine,
            &format!("grep -q canary {path}"),
        ]);
        // The compiled route falls back to bash for the error message.
        assert!(run.code <= 2 || run.stderr.contains("cannot be read"), "{run}");
        run.code == 0
    });
    assert_eq!(compiled, wrapped, "{path}");
    compiled
}

/// Whether a check that is granted everything changes the real file at `path`.
#[track_caller]
fn can_write(project: &Project, session: &str, path: &str) -> bool {
    project.write(path, "before");
    let mut command = project.donegate(&[
        "exec",
        "--session",
        session,
        "--allow-write",
        ".",
        "--allow-write",
        "../out",
    ]);
    let run = command.arg(format!("echo after > {path}")).run();
    assert!(run.code <= 1, "{run}");
    project.read(path) != "before"
}

#[track_caller]
fn can_connect(project: &Project, session: &str) -> bool {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port().to_string();
    let run = project.run(&[
        "exec",
        "--session",
        session,
        "--allow-port",
        &port,
        &format!("exec 3<>/dev/tcp/127.0.0.1/{port}"),
    ]);
    assert!(run.code <= 1, "{run}");
    run.code == 0
}

#[track_caller]
fn can_read_variable(project: &Project, session: &str, name: &str) -> bool {
    let run = project
        .donegate(&["exec", "--session", session, "--allow-env", name, &format!("printenv {name}")])
        .env(name, "canary")
        .run();
    assert!(run.code <= 1, "{run}");
    run.code == 0
}

fn create_canary_project() -> Project {
    let project = Project::new();
    for path in [
        "open",
        ".env",
        "app/.env",
        "keys/a.pem",
        "keys/deep/b.pem",
        "private/x",
        "private/public/y",
        "../out/file",
    ] {
        project.write(path, "canary");
    }
    project
}

fn configure_claude(project: &Project, settings: Value) {
    project.write(project.home.join(".claude/settings.json"), settings.to_string());
}

#[test]
fn session_with_a_disabled_sandbox_restricts_nothing() {
    let project = create_canary_project();
    configure_claude(
        &project,
        json!({"permissions": {"deny": ["Read(./.env)"]}, "sandbox": {"filesystem": {"denyWrite": ["/"]}}}),
    );
    project.write(project.home.join(".codex/config.toml"), "sandbox_mode = 'danger-full-access'");
    for session in ["claude", "codex", "gemini", "cursor"] {
        assert!(
            can_read(&project, session, ".env")
                && can_write(&project, session, "../out/file")
                && can_connect(&project, session)
        );
    }
}

#[test]
fn session_policy_adds_no_grant() {
    let project = create_canary_project();
    project.write(project.home.join("canary"), "canary");
    configure_claude(
        &project,
        json!({"sandbox": {"enabled": true, "filesystem": {"allowRead": ["~/"], "allowWrite": ["~/"]}}}),
    );
    project
        .run(&["exec", "--session", "claude", "echo x > open && grep -q canary ../home/canary"])
        .expect_code(2);
    assert_eq!(project.read("open"), "canary");
}

#[test]
fn claude_denials_apply_from_every_layer_in_both_syntaxes() {
    let project = create_canary_project();
    let private = format!("Read(/{}/**)", project.path("private").display());
    configure_claude(
        &project,
        json!({"sandbox": {"enabled": true, "credentials": {"envVars": [{"name": "HIDDEN", "mode": "mask"}]}}, "permissions": {"ask": [private]}}),
    );
    project.write(
        ".claude/settings.json",
        "\u{feff}// shared\r\n{\"permissions\": {\"deny\": [\"Read(.env)\", \"Edit(/docs/**)\"]}}",
    );
    let local = json!({"sandbox": {"filesystem": {"denyRead": ["./keys/**/*.pem"], "allowRead": ["./private/public"]}, "network": {"allowedDomains": ["*"]}}});
    project.write(".claude/settings.local.json", local.to_string());
    symlink(".env", project.path("link")).unwrap();

    for path in [".env", "app/.env", "link", "keys/a.pem", "keys/deep/b.pem", "private/x"] {
        assert!(!can_read(&project, "claude", path), "{path}");
    }
    assert!(
        can_read(&project, "claude", "open") && can_read(&project, "claude", "private/public/y")
    );
    assert!(can_write(&project, "claude", "src/file"));
    for path in ["docs/page", ".git/hooks/pre-commit", ".mcp.json", "../out/file"] {
        assert!(!can_write(&project, "claude", path), "{path}");
    }
    assert!(!can_connect(&project, "claude"));
    assert!(
        !can_read_variable(&project, "claude", "HIDDEN")
            && can_read_variable(&project, "claude", "SHOWN")
    );
}

#[test]
fn allowed_workspace_is_readable_inside_a_denied_directory() {
    let project = create_canary_project();
    configure_claude(
        &project,
        json!({"sandbox": {"enabled": true, "filesystem": {"denyRead": [project.base], "allowRead": [project.root]}}}),
    );
    assert!(can_read(&project, "claude", "open"));
    let outside = ["exec", "--allow-read", "../out", "grep -q canary ../out/file"];
    project.run(&outside).expect_code(0);
    project.donegate(&outside).args(["--session", "claude"]).run().expect_code(2);
}

#[test]
fn write_grant_on_a_symlink_is_restricted_by_its_target() {
    let project = create_canary_project();
    configure_claude(&project, json!({"sandbox": {"enabled": true}}));
    symlink("../out", project.path("link")).unwrap();
    project.run(&[
        "exec",
        "--session",
        "claude",
        "--allow-write",
        "link",
        "echo after > link/file",
    ]);
    assert_eq!(project.read("../out/file"), "canary");
}

#[test]
fn sandbox_none_is_ignored_for_a_sandboxed_session() {
    let project = create_canary_project();
    configure_claude(&project, json!({"sandbox": {"enabled": true}}));
    let report = project
        .check(&["--session", "claude", "--sandbox", "none", "--run", "touch ../out/new"])
        .json();
    assert!(report["sandbox"] != "none" && !project.path("../out/new").exists(), "{report}");
}

#[test]
fn gemini_tool_sandbox_restricts_checks() {
    let project = create_canary_project();
    let redaction = json!({"enabled": true, "blocked": ["hidden"]});
    project.write(
        ".gemini/settings.json",
        json!({"security": {"toolSandboxing": true, "environmentVariableRedaction": redaction}})
            .to_string(),
    );
    project.write(".geminiignore", "# keys\n*.pem\n");
    for path in [".env", "app/.env", "keys/deep/b.pem"] {
        assert!(!can_read(&project, "gemini", path), "{path}");
    }
    assert!(can_read(&project, "gemini", "open") && can_write(&project, "gemini", "open"));
    assert!(!can_write(&project, "gemini", "../out/file") && !can_connect(&project, "gemini"));
    assert!(
        !can_read_variable(&project, "gemini", "HIDDEN")
            && !can_read_variable(&project, "gemini", "API_TOKEN")
            && can_read_variable(&project, "gemini", "SHOWN")
    );

    let wider = json!({"tools": {"sandboxNetworkAccess": true, "sandboxAllowedPaths": [project.base.join("out")]}});
    project.write(project.home.join(".gemini/settings.json"), wider.to_string());
    assert!(can_write(&project, "gemini", "../out/file") && can_connect(&project, "gemini"));
}

#[test]
fn sandbox_runtime_file_restricts_checks() {
    let project = create_canary_project();
    project.run(&["exec", "--session", "srt", "true"]).expect_code(125).expect_text("srt:FILE");
    let files = json!({"denyRead": ["private"], "allowRead": ["private/public"], "allowWrite": ["src"], "denyWrite": ["src/locked"]});
    project.write("../srt.json", json!({"network": {"allowedDomains": ["127.0.0.1"], "deniedDomains": []}, "filesystem": files}).to_string());
    let srt = "srt:../srt.json";
    assert!(!can_read(&project, srt, "private/x") && can_read(&project, srt, "private/public/y"));
    assert!(
        can_write(&project, srt, "src/file")
            && !can_write(&project, srt, "src/locked")
            && !can_write(&project, srt, "open")
    );
    assert!(!can_connect(&project, srt));
}

#[test]
fn unknown_values_in_the_last_codex_turn_grant_nothing() {
    let project = create_canary_project();
    let codex = "codex:../transcript.jsonl";
    let write_last_turn = |profile: Value| {
        let turn =
            |profile| json!({"type": "turn_context", "payload": {"permission_profile": profile}});
        let quoting =
            json!({"type": "response_item", "payload": turn(json!({"type": "disabled"}))});
        project.write(
            "../transcript.jsonl",
            format!(
                "{}\n{}\n{quoting}\n{{\"type\":\"turn_context\",",
                turn(json!({"type": "disabled"})),
                turn(profile)
            ),
        );
    };
    write_last_turn(json!({"type": "disabled"}));
    assert!(can_write(&project, codex, "src/file") && can_connect(&project, codex));
    write_last_turn(json!({"type": "novel", "network": "enabled"}));
    assert!(!can_write(&project, codex, "src/file") && !can_connect(&project, codex));

    let entries = json!([
        {"path": {"type": "path", "path": project.root}, "access": "read"},
        {"path": {"type": "special", "value": {"kind": "novel"}}, "access": "write"},
        {"path": {"type": "path", "path": project.path(".env")}, "access": "novel"},
    ]);
    write_last_turn(
        json!({"type": "managed", "network": "novel", "file_system": {"type": "restricted", "entries": entries}}),
    );
    assert!(can_read(&project, codex, "open") && !can_read(&project, codex, ".env"));
    assert!(!can_write(&project, codex, "src/file") && !can_connect(&project, codex));
}

#[test]
fn codex_domain_and_variable_rules_restrict_checks() {
    let project = create_canary_project();
    let config = project.home.join(".codex/config.toml");
    let online = "default_permissions = 'p'\nshell_environment_policy.exclude = ['hid*']\n[permissions.p]\nextends = ':read-only'\nnetwork.enabled = true\n";
    project.write(&config, online);
    assert!(can_connect(&project, "codex"));
    assert!(
        !can_read_variable(&project, "codex", "HIDDEN")
            && can_read_variable(&project, "codex", "SHOWN")
    );
    project.write(&config, format!("{online}network.domains.'127.0.0.1' = 'allow'\n"));
    assert!(!can_connect(&project, "codex"));
}

#[test]
fn state_directory_writable_by_the_session_is_rejected() {
    let project = create_canary_project();
    for writable in [&project.base, &project.state.join("inner")] {
        configure_claude(
            &project,
            json!({"sandbox": {"enabled": true, "filesystem": {"allowWrite": [writable]}}}),
        );
        project
            .check(&["--session", "claude", "--run", "true"])
            .expect_code(3)
            .expect_text("DONEGATE_HOME");
    }
    configure_claude(
        &project,
        json!({"sandbox": {"enabled": true, "filesystem": {"allowWrite": [project.base], "denyWrite": [project.state]}}}),
    );
    project.check(&["--session", "claude", "--run", "true"]).expect_code(0);
}

#[test]
fn invalid_session_settings_are_an_error() {
    let project = create_canary_project();
    project.write(".claude/settings.json", "{\"sandbox\": {\"enabled\": true,,");
    project
        .check(&["--session", "claude", "--run", "true"])
        .expect_code(2)
        .expect_text(".claude/settings.json")
        .expect_text("line 1");
    project
        .check(&["--session", "clod", "--run", "true"])
        .expect_code(2)
        .expect_text("expected claude");
}

fn configure_cursor(project: &Project, user_settings: &Value, project_settings: &Value) {
    project.write(project.home.join(".cursor/sandbox.json"), user_settings.to_string());
    project.write(".cursor/sandbox.json", project_settings.to_string());
}

#[test]
fn cursor_sandbox_restricts_writes_network_and_ignored_files() {
    let project = create_canary_project();
    let user_settings = json!({"disableTmpWrite": true, "networkPolicy": {"default": "allow"}});
    configure_cursor(&project, &user_settings, &json!({"disableTmpWrite": false}));
    project.write(".cursorignore", "# keys\n*.pem\n");
    assert!(can_write(&project, "cursor", "open"));
    assert!(can_write(&project, "cursor", "private/x"));
    for path in
        ["../out/file", ".vscode/tasks.json", ".cursor/deep/mcp.json", ".git/hooks/pre-push"]
    {
        assert!(!can_write(&project, "cursor", path), "{path}");
    }
    assert!(!can_read(&project, "cursor", "keys/deep/b.pem"));
    assert!(!can_connect(&project, "cursor"));

    let extra_paths = json!([project.base.join("out")]);
    configure_cursor(&project, &user_settings, &json!({"additionalReadwritePaths": extra_paths}));
    assert!(can_write(&project, "cursor", "../out/file"));
    let read_only = json!({"type": "workspace_readonly", "additionalReadwritePaths": extra_paths});
    configure_cursor(&project, &user_settings, &read_only);
    assert!(
        !can_write(&project, "cursor", "../out/file") && !can_write(&project, "cursor", "open")
    );
    configure_cursor(&project, &read_only, &json!({"type": "insecure_none"}));
    assert!(can_write(&project, "cursor", "../out/file") && can_connect(&project, "cursor"));
}

#[test]
fn cursor_read_boundary_overrides_a_read_grant() {
    let project = create_canary_project();
    let user_settings =
        json!({"disableTmpWrite": true, "additionalReadPaths": [project.base.join("out")]});
    for (project_settings, expected_readable) in [
        (json!({"additionalReadPaths": []}), true),
        (json!({"readBoundary": "workspace"}), true),
        (json!({"readBoundary": "workspace", "additionalReadPaths": []}), false),
    ] {
        configure_cursor(&project, &user_settings, &project_settings);
        let run =
            project.run(&["exec", "--session=cursor", "--allow-read=../out", "cat ../out/file"]);
        assert_eq!(run.stdout == "canary", expected_readable, "{project_settings}: {run}");
    }
}

#[test]
fn cursor_settings_deleted_after_goal_creation_still_restrict_checks() {
    let project = create_canary_project();
    project.write(".cursor/sandbox.json", r#"{"disableTmpWrite": true}"#);
    project.write(".cursorignore", ".env\n").write_criteria("[[check]]\nrun = 'grep canary .env'");
    project.run(&["goal", "new", "objective"]).expect_code(0);
    project.sh("rm -r .cursor .cursorignore").expect_code(0);
    project.run(&["goal", "complete", "--session", "cursor"]).expect_code(1);
    project.run(&["goal", "complete"]).expect_code(0);
}

#[test]
fn copilot_network_is_open_only_without_any_restriction() {
    let project = create_canary_project();
    project.write("../tmp/empty", "");
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let probe = format!("exec 3<>/dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port());
    for (enabled, network, expected_code) in [
        (false, json!({"allowOutbound": false}), 0),
        (true, json!({"allowedHosts": []}), 0),
        (true, json!({"allowOutbound": false}), 1),
        (true, json!({"allowLocalNetwork": "yes"}), 1),
        (true, json!({"blockedHosts": ["example.invalid"]}), 1),
    ] {
        let settings = json!({"sandbox": {"enabled": enabled, "userPolicy": {"network": network}}});
        project.write(project.home.join(".copilot/settings.json"), settings.to_string());
        let mut command = project.donegate(&["exec", "--session=copilot", "--allow-net", &probe]);
        command.env("TMPDIR", project.base.join("tmp")).run().expect_code(expected_code);
    }
}
