//! `settings.json`: defaults for every state, and the agents that states name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use donegate_core::support::document::Document;
use donegate_core::support::error::Result;
use donegate_core::support::input_file;
use donegate_core::support::time_limit::TimeLimit;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

pub const PROJECT_FILE: &str = ".agent-grounds/rhei/settings.json";
/// Read only in a directory that has no `PROJECT_FILE`.
const DEPRECATED_PROJECT_FILE: &str = ".agents/rhei/settings.json";
const USER_FILE: &str = ".config/rhei/settings.json";

/// Fields that would change what runs, unless they are empty.
const UNSUPPORTED_DEFAULTS: [&str; 8] = [
    "clamp_projects",
    "invocation_lifetime_max",
    "invocations_per_day",
    "mcp_servers",
    "model",
    "prices",
    "skills",
    "transition_limit",
];

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object with `defaults` or `agents`")]
pub struct Settings {
    pub defaults: Defaults,
    pub agents: BTreeMap<String, Agent>,
    /// Every path that was searched.
    #[serde(skip)]
    pub files: Vec<PathBuf>,
    // Used only by unsupported fields.
    #[serde(rename = "mcp_servers")]
    _mcp_servers: IgnoredAny,
    #[serde(rename = "models")]
    _models: IgnoredAny,
    #[serde(rename = "skills")]
    _skills: IgnoredAny,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object of defaults")]
pub struct Defaults {
    pub attempts: Option<i64>,
    pub agent: Option<String>,
    pub agent_mode: Option<String>,
    pub agent_timeout: Option<TimeLimit>,
    pub program_timeout: Option<TimeLimit>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an agent: an object with `command`")]
pub struct Agent {
    pub command: Vec<String>,
    pub prompt_flag: Option<String>,
    pub stdin_prompt: bool,
    pub model_flag: Option<String>,
    pub timeout: Option<TimeLimit>,
    pub modes: BTreeMap<String, Vec<String>>,
    pub writable_roots: Option<WritableRoots>,
    // Used only by unsupported fields.
    #[serde(rename = "deny_read")]
    _deny_read: IgnoredAny,
    #[serde(rename = "effort")]
    _effort: IgnoredAny,
    #[serde(rename = "session")]
    _session: IgnoredAny,
    #[serde(rename = "mcp_flag", alias = "mcp_config_flag")]
    _mcp_flag: IgnoredAny,
    #[serde(rename = "skill_flag")]
    _skill_flag: IgnoredAny,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `path_flag`")]
pub struct WritableRoots {
    /// The flag with which the agent is granted the workspace.
    pub path_flag: String,
}

impl Settings {
    /// Merges the built-in agents, the user's file, then the file of each of `directories`.
    pub fn load(directories: &[&Path]) -> Result<Self> {
        let mut settings = Self { agents: create_built_in_agents(), ..Self::default() };
        let mut candidates =
            Vec::from_iter(std::env::home_dir().map(|home| (vec![home.join(USER_FILE)], None)));
        candidates.extend(directories.iter().map(|&directory| {
            let files = [PROJECT_FILE, DEPRECATED_PROJECT_FILE].map(|file| directory.join(file));
            (files.to_vec(), Some(directory))
        }));
        for (files, workspace) in &candidates {
            let Some(file) = files.iter().find(|file| file.symlink_metadata().is_ok()) else {
                continue;
            };
            let Self { defaults: later, agents, .. } =
                input_file::load(file, *workspace, || Self::read(file))?;
            let earlier = settings.defaults;
            settings.agents.extend(agents);
            settings.defaults = Defaults {
                attempts: later.attempts.or(earlier.attempts),
                agent: later.agent.or(earlier.agent),
                agent_mode: later.agent_mode.or(earlier.agent_mode),
                agent_timeout: later.agent_timeout.or(earlier.agent_timeout),
                program_timeout: later.program_timeout.or(earlier.program_timeout),
            };
        }
        Ok(Self {
            files: candidates.into_iter().flat_map(|(files, _)| files).collect(),
            ..settings
        })
    }

    fn read(file: &Path) -> Result<Self> {
        let mut document = Document::read(file)?;
        let agents = document.value["agents"].as_object().into_iter().flatten();
        let families = agents.map(|(id, _)| format!("/agents/{id}/family"));
        let defaults = UNSUPPORTED_DEFAULTS.iter().map(|field| format!("/defaults/{field}"));
        for pointer in defaults.chain(families) {
            if document
                .value
                .pointer(&pointer)
                .is_some_and(|value| !value.is_null() && *value != Value::Array(Vec::new()))
            {
                return Err(document.error_at(&pointer, "this is not supported, and agents would run differently without it; remove it").into());
            }
        }
        if let Some(Value::Object(defaults)) = document.value.get_mut("defaults") {
            defaults.retain(|field, _| !UNSUPPORTED_DEFAULTS.contains(&field.as_str()));
        }
        let settings: Self = document.decode()?;
        match settings.agents.iter().find(|(_, agent)| agent.command.is_empty()) {
            Some((id, _)) => Err(document
                .error_at(
                    &format!("/agents/{id}"),
                    "an agent needs a `command`, such as [\"my-agent\"]",
                )
                .into()),
            None => Ok(settings),
        }
    }
}

fn create_built_in_agents() -> BTreeMap<String, Agent> {
    let words = |line: &str| line.split(' ').map(str::to_owned).collect();
    [
        ("claude-code", "claude -p", None, "--permission-mode bypassPermissions"),
        ("codex", "codex exec", None, "--sandbox danger-full-access --skip-git-repo-check"),
        ("gemini", "gemini", Some("--prompt"), "--approval-mode yolo"),
    ]
    .into_iter()
    .map(|(id, command, prompt_flag, yolo)| {
        let agent = Agent {
            command: words(command),
            prompt_flag: prompt_flag.map(str::to_owned),
            model_flag: Some("--model".to_owned()),
            modes: BTreeMap::from([("yolo".to_owned(), words(yolo))]),
            ..Agent::default()
        };
        (id.to_owned(), agent)
    })
    .collect()
}
