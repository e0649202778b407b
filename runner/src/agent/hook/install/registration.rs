//! The location and the content of donegate's entries in each harness's settings.

use std::path::{Path, PathBuf};
use std::time::Duration;

use donegate_core::support::error::{Context, Error, Result};
use donegate_core::support::time_limit::TimeLimit;
use serde_json::{Value, json};

use crate::policy::harness::Harness;

/// The harness's timeout exceeds the deadline by this, to record the verdict and reply.
const TIMEOUT_MARGIN: Duration = Duration::from_secs(60);
const KIMI_MAX_TIMEOUT: Duration = Duration::from_secs(600);
const DEFAULT_DEADLINE: Duration = Duration::from_secs(15 * 60);

/// Without this guard, a missing program blocks every stop of Gemini.
const EXIT_IF_MISSING: &str = ">/dev/null || exit 0; exec";

/// One hook to register: its event, and the item for that event's list.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub event: String,
    pub item: Value,
}

/// The user's settings file, or the shared one of `project`.
pub fn get_settings_path(harness: Harness, project: Option<&Path>) -> Result<PathBuf> {
    let (project_directory, file) = match harness {
        Harness::Claude => (".claude", "settings.json"),
        Harness::Codex => (".codex", "hooks.json"),
        Harness::Gemini => (".gemini", "settings.json"),
        Harness::Cursor => (".cursor", "hooks.json"),
        Harness::Copilot => (".github", "hooks/donegate.json"),
        Harness::Qwen => (".qwen", "settings.json"),
        Harness::OpenCode => (".opencode", "plugins/donegate.js"),
        Harness::Kimi if project.is_some() => {
            return Err(Error::invalid(
                "kimi reads hooks from personal settings only; leave out --project",
            ));
        }
        Harness::Kimi => ("", "config.toml"),
    };
    Ok(project
        .map_or_else(|| harness.get_config_directory(), |root| Ok(root.join(project_directory)))?
        .join(file))
}

/// The events that the gate needs, each with its tool matcher.
pub fn list_events(harness: Harness) -> Vec<(&'static str, Option<&'static str>)> {
    let (plain, goal_tool): (&[_], _) = match harness {
        Harness::Claude => (&["SessionStart", "UserPromptSubmit", "Stop", "TaskCompleted"], None),
        Harness::Codex => (&["SessionStart", "UserPromptSubmit", "Stop"], Some("^update_goal$")),
        Harness::Gemini => (&["SessionStart", "BeforeAgent", "AfterAgent"], None),
        Harness::Cursor => (&["sessionStart", "beforeSubmitPrompt", "stop"], None),
        Harness::Copilot => (&["sessionStart", "userPromptSubmitted", "agentStop"], None),
        Harness::Kimi => (&["SessionStart", "UserPromptSubmit", "Stop"], Some("^UpdateGoal$")),
        Harness::Qwen | Harness::OpenCode => (&["SessionStart", "UserPromptSubmit", "Stop"], None),
    };
    plain
        .iter()
        .map(|&event| (event, None))
        .chain(goal_tool.map(|matcher| ("PreToolUse", Some(matcher))))
        .collect()
}

/// Validates the deadline of an installed hook, or selects the default.
pub fn resolve_deadline(harness: Harness, deadline: Option<TimeLimit>) -> Result<TimeLimit> {
    let max_deadline = TimeLimit(if harness == Harness::Kimi {
        KIMI_MAX_TIMEOUT - TIMEOUT_MARGIN
    } else {
        Duration::from_secs(24 * 3600)
    });
    let deadline = deadline.unwrap_or(TimeLimit(DEFAULT_DEADLINE).min(max_deadline));
    if deadline > max_deadline {
        return Err(Error::invalid(format!(
            "{harness} cannot wait {deadline} for a hook; give a --deadline of up to {max_deadline}"
        )));
    }
    Ok(deadline)
}

/// The entries that run `program` as the gate.
pub fn build_entries(harness: Harness, program: &str, deadline: TimeLimit) -> Result<Vec<Entry>> {
    let program = shlex::try_quote(program).or_invalid("cannot quote the path of donegate")?;
    let command = format!(
        "command -v {program} {EXIT_IF_MISSING} {program} hook {harness} --deadline {}",
        deadline.to_string().replace(' ', "")
    );
    let seconds = (deadline.0 + TIMEOUT_MARGIN).as_secs();
    let entry = |(event, matcher): (&str, Option<&str>)| {
        let mut item = match harness {
            Harness::Claude | Harness::Codex => {
                json!({"hooks": [{"type": "command", "command": command, "timeout": seconds}]})
            }
            // Qwen reads a timeout of 1000 or more as milliseconds.
            Harness::Gemini | Harness::Qwen => {
                json!({"hooks": [{"type": "command", "name": "donegate", "command": command, "timeout": seconds * 1000}]})
            }
            // Cursor's own limit counts over the whole conversation; donegate ends each loop itself.
            Harness::Cursor if event == "stop" => {
                json!({"command": command, "timeout": seconds, "loop_limit": null})
            }
            Harness::Cursor | Harness::OpenCode => json!({"command": command, "timeout": seconds}),
            Harness::Copilot => json!({"type": "command", "bash": command, "timeoutSec": seconds}),
            Harness::Kimi => json!({"event": event, "command": command, "timeout": seconds}),
        };
        if let Some(matcher) = matcher {
            item["matcher"] = matcher.into();
        }
        Entry { event: event.to_owned(), item }
    };
    Ok(list_events(harness).into_iter().map(entry).collect())
}

/// The program that `command` runs, if `install` wrote the command.
pub fn parse_installed_program(command: &str) -> Option<String> {
    let (program, rest) = command.strip_prefix("command -v ")?.split_once(EXIT_IF_MISSING)?;
    rest.trim_start().strip_prefix(program)?.strip_prefix("hook ")?;
    shlex::split(program)?.pop()
}

/// The shell command of `handler`, under either key that harnesses use.
pub fn get_handler_command(handler: &Value) -> Option<&str> {
    handler.get("command").or(handler.get("bash"))?.as_str()
}
