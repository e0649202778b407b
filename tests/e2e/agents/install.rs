//! `hook install`, `hook uninstall`, and the hook status that `doctor` reports.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use serde_json::Value;

use super::CRITERIA;
use super::payloads::{Agent, HARNESSES};
use crate::support::{Project, RunExt};

const JSON_SETTINGS: &str = r#"{
	// my settings
	"theme": "dark", /* inline */
	"hooks": {
		"Stop": [{ "hooks": [{ "type": "command", "command": "notify-send done" }] }]
	}
}"#;
const TOML_SETTINGS: &str = "# my settings\ntheme = 'dark'  # inline\n\n[[hooks]]\nevent = \"Stop\"\ncommand = \"notify-send done\"\n\n[other]\nkey = 1\n";

fn get_user_settings_path(project: &Project, harness: &str) -> PathBuf {
    project.home.join(match harness {
        "claude" => ".claude/settings.json",
        "codex" => ".codex/hooks.json",
        "gemini" => ".gemini/settings.json",
        "cursor" => ".cursor/hooks.json",
        "copilot" => ".copilot/hooks/donegate.json",
        _ => ".kimi-code/config.toml",
    })
}

/// The command and the timeout, in seconds, that the harness would use at a stop.
fn parse_stop_hook(text: &str, harness: &str) -> (String, u64) {
    let settings: Value = if harness == "kimi" {
        toml::from_str(text).unwrap()
    } else {
        serde_json::from_str(text).unwrap()
    };
    let (handler, command, timeout, unit) = match harness {
        "claude" | "codex" => ("/hooks/Stop/0/hooks/0", "command", "timeout", 1),
        "gemini" => ("/hooks/AfterAgent/0/hooks/0", "command", "timeout", 1000),
        "cursor" => ("/hooks/stop/0", "command", "timeout", 1),
        "copilot" => ("/hooks/agentStop/0", "bash", "timeoutSec", 1),
        _ => ("/hooks/2", "command", "timeout", 1),
    };
    let handler = settings.pointer(handler).unwrap();
    (handler[command].as_str().unwrap().to_owned(), handler[timeout].as_u64().unwrap() / unit)
}

#[test]
fn installed_command_refuses_a_stop_and_its_timeout_exceeds_the_deadline() {
    for harness in HARNESSES {
        let project = Project::unprivileged();
        project
            .run(&["hook", "install", harness, "--deadline", "2m"])
            .expect_code(0)
            .expect_text("donegate init");
        let (command, timeout) =
            parse_stop_hook(&project.read(get_user_settings_path(&project, harness)), harness);
        assert!(command.ends_with("--deadline 2m") && timeout > 130, "{command} {timeout}");

        project.write_criteria(CRITERIA).write("answer.txt", "41");
        let agent = Agent::new(&project, harness);
        agent
            .parse_reply(
                &project
                    .command("sh")
                    .args(["-c", &command])
                    .run_with_input(agent.build_stop_payload().to_string()),
            )
            .expect_refused("the answer is 41");

        project.run(&["hook", "uninstall", harness]).expect_code(0);
        assert_eq!(project.home.read_dir().unwrap().count(), 0, "{harness}");
    }
}

#[test]
fn install_merges_is_idempotent_and_uninstall_restores_the_bytes() {
    let project = Project::new();
    for harness in HARNESSES {
        let file = get_user_settings_path(&project, harness);
        let (commented, minimal_files): (_, &[_]) = match harness {
            "kimi" => (TOML_SETTINGS, &["", "hooks = []\n", "a = 1"]),
            _ => (JSON_SETTINGS, &["", "{}", "{\"hooks\":{\"Stop\":[]}}\n"]),
        };
        let windows = format!("\u{feff}{}", commented.replace('\n', "\r\n"));
        for original in [commented, &windows].iter().chain(minimal_files) {
            project.write(&file, original).run(&["hook", "install", harness]).expect_code(0);
            let installed = project.read(&file);
            for preserved in ["my settings", "inline", "notify-send done", "\u{feff}", "\r\n"] {
                assert_eq!(
                    installed.contains(preserved),
                    original.contains(preserved),
                    "{installed}"
                );
            }
            project.run(&["hook", "install", harness]).expect_code(0).expect_text("already");
            assert_eq!(project.read(&file), installed);
            project.run(&["hook", "install", harness, "--deadline", "1m"]).expect_code(0);
            assert_eq!(
                project.read(&file).matches("--deadline 1m").count(),
                installed.matches("--deadline").count()
            );
            project.run(&["hook", "uninstall", harness]).expect_code(0);
            assert_eq!(project.read(&file), *original);
        }
    }
}

#[test]
fn uninstall_preserves_later_edits() {
    let project = Project::new();
    for (harness, original) in [("claude", JSON_SETTINGS), ("kimi", TOML_SETTINGS)] {
        let file = get_user_settings_path(&project, harness);
        project.write(&file, original).run(&["hook", "install", harness]).expect_code(0);
        project.write(&file, project.read(&file).replace("dark", "light"));
        project.run(&["hook", "uninstall", harness]).expect_code(0);
        let strip_whitespace = |text: &str| text.split_whitespace().collect::<String>();
        assert_eq!(
            strip_whitespace(&project.read(&file)),
            strip_whitespace(&original.replace("dark", "light"))
        );
        project.run(&["hook", "uninstall", harness]).expect_code(0).expect_text("not installed");
    }
}

#[test]
fn install_preserves_a_symlink_and_its_target_mode() {
    let project = Project::new();
    let (target, link) =
        (project.home.join("dotfiles/claude.json"), get_user_settings_path(&project, "claude"));
    project.write(&target, "{}").write(link.with_file_name("other"), "");
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&target, &link).unwrap();
    project.run(&["hook", "install", "claude"]).expect_code(0);
    assert!(link.is_symlink() && project.read(&target).contains("hook claude"));
    assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn install_fails_and_leaves_invalid_settings_unchanged() {
    let project = Project::new();
    let deep = "[".repeat(100_000);
    for (harness, text) in [
        ("claude", "{\"a\": 1 \"b\": 2}"),
        ("claude", "[]"),
        ("codex", "{\"hooks\": []}"),
        ("gemini", &deep),
        ("kimi", "hooks = 1"),
        ("kimi", "= ="),
    ] {
        let file = get_user_settings_path(&project, harness);
        project
            .write(&file, text)
            .run(&["hook", "install", harness])
            .expect_code(2)
            .expect_text(file.to_str().unwrap());
        assert_eq!(project.read(&file), text);
    }
    project
        .run(&["hook", "install", "kimi", "--project"])
        .expect_code(2)
        .expect_text("personal settings only");
    project
        .run(&["hook", "install", "kimi", "--deadline", "10m"])
        .expect_code(2)
        .expect_text("up to 9m");
}

#[test]
fn shared_hook_is_a_no_op_without_donegate_on_path() {
    let project = Project::new();
    project.run(&["hook", "install", "gemini", "--project"]).expect_code(0);
    assert_eq!(project.home.read_dir().unwrap().count(), 0);
    let (command, _) = parse_stop_hook(&project.read(".gemini/settings.json"), "gemini");
    project.write_criteria(CRITERIA).write("answer.txt", "41");
    let agent = Agent::new(&project, "gemini");
    let run_with = |path: String| {
        project
            .command("/bin/sh")
            .args(["-c", &command])
            .env("PATH", path)
            .run_with_input(agent.build_stop_payload().to_string())
    };

    let without = run_with(project.home.display().to_string()).expect_code(0);
    assert_eq!((without.stdout.as_str(), without.stderr.as_str()), ("", ""));
    agent
        .parse_reply(&run_with(format!(
            "{}:/usr/bin:/bin",
            project.binary().parent().unwrap().display()
        )))
        .expect_refused("the answer is 41");
}

#[test]
fn install_lists_the_grants_and_the_trust_step() {
    let project = Project::new();
    let canary = project.home.join("notes/canary");
    project.write(&canary, "x");
    project.write_criteria(&format!(
        "[[check]]\nrun = 'cat {}'\n[[check]]\nrun = 'true'\nneeds = ['port:5432']\n",
        canary.display()
    ));
    let run = project.run(&["hook", "install", "codex"]).expect_code(0).expect_text("/hooks");
    let line = run.stdout.lines().find(|line| line.contains("donegate allow")).unwrap();
    assert!(line.contains("--allow-read") && line.contains("--allow-port 5432"), "{run}");
}

#[test]
fn doctor_shows_whether_each_hook_is_active() {
    let project = Project::new();
    let hooks = || project.run(&["doctor", "--json"]).json()["hooks"].clone();
    assert_eq!(hooks(), Value::Array(Vec::new()));
    project.run(&["hook", "install", "claude"]).expect_code(0);
    assert_eq!(hooks()[0]["active"], true);
    project.write(".claude/settings.local.json", r#"{"disableAllHooks": true}"#);
    project.run(&["doctor"]).expect_text("disableAllHooks");
    assert_eq!(hooks()[0]["active"], false);

    project.run(&["hook", "install", "gemini"]).expect_code(0).expect_text("trust the directory");
    assert_eq!(hooks()[1]["active"], false);
    project.write(
        project.home.join(".gemini/trustedFolders.json"),
        format!("{{{:?}: \"TRUST_FOLDER\"}}", project.root),
    );
    assert_eq!(hooks()[1]["active"], true);

    let file = get_user_settings_path(&project, "gemini");
    project.write(
        &file,
        project.read(&file).replace(project.binary().to_str().unwrap(), "/gone/donegate"),
    );
    project.run(&["doctor"]).expect_text("`/gone/donegate` is not found");
}

#[test]
fn opencode_plugin_is_renewed_and_removed_but_another_file_is_retained() {
    let project = Project::new();
    let file = project.home.join(".config/opencode/plugins/donegate.js");
    let run_hook = |action| project.run(&["hook", action, "opencode", "--json"]);
    assert_eq!(run_hook("install").json()["hook"]["active"], true);
    assert_eq!(run_hook("install").json()["changed"], false);
    let installed = project.read(&file);
    project.write(&file, format!("{installed}// outdated\n"));
    assert_eq!(run_hook("install").json()["changed"], true);
    assert_eq!(project.read(&file), installed);
    project.write(&file, installed.replace('\n', "\r\n"));
    run_hook("uninstall").expect_code(0);
    assert!(!file.exists());

    project.write(&file, "export const Mine = () => ({});\n");
    run_hook("install").expect_code(2).expect_text("not donegate's plug-in");
    assert_eq!(run_hook("uninstall").json()["changed"], false);
    assert_eq!(project.read(&file), "export const Mine = () => ({});\n");
}

#[test]
fn qwen_hook_is_inactive_when_its_settings_disable_it() {
    let project = Project::new();
    let file = project.home.join(".qwen/settings.json");
    for (settings, expected) in [
        (r#"{"hooks": {"disabled": ["other"]}}"#, true),
        (r#"{"hooks": {"disabled": ["donegate"]}}"#, false),
        (r#"{"disableAllHooks": true}"#, false),
    ] {
        let run = project.write(&file, settings).run(&["hook", "install", "qwen", "--json"]);
        assert_eq!(run.json()["hook"]["active"], expected, "{run}");
    }
}

#[test]
fn kimi_install_and_doctor_name_the_loop_for_headless_runs() {
    let project = Project::new();
    for arguments in [&["hook", "install", "kimi"][..], &["doctor"]] {
        project.run(arguments).expect_text("donegate loop --at-least-once -- kimi -p");
    }
}
