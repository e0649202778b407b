//! A state, as the states file gives it.

use std::num::NonZeroU32;

use donegate_core::criteria::Check;
use donegate_core::support::time_limit::TimeLimit;
use indexmap::IndexMap;
use serde::de::{self, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a state: a table of its fields")]
pub struct State {
    pub description: Option<String>,
    pub instructions: Option<String>,
    pub personality: Option<String>,
    pub initial: bool,
    #[serde(rename = "final")]
    pub is_final: bool,
    pub gating: bool,
    pub concurrent: Option<bool>,
    pub agent: Option<String>,
    pub agent_mode: Option<String>,
    pub target: Option<String>,
    pub agent_timeout: Option<TimeLimit>,
    #[serde(deserialize_with = "deserialize_program")]
    pub program: Option<Program>,
    pub program_timeout: Option<TimeLimit>,
    pub inputs: Vec<Artifact>,
    pub outputs: Vec<Artifact>,
    pub attempts: Option<i64>,
    pub visits: Option<NonZeroU32>,
    pub poll: Option<Poll>,
    #[serde(alias = "check")]
    pub checks: Vec<Check>,
    pub cache: Vec<std::path::PathBuf>,
}

impl State {
    pub fn has_worker(&self) -> bool {
        !self.is_final && !self.gating
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `name` and `path`")]
pub struct Artifact {
    pub name: String,
    pub path: String,
    #[serde(default)]
    pub optional: bool,
    pub description: Option<String>,
    /// Used only by `handoff`, which is unsupported.
    #[serde(default, rename = "kind")]
    _kind: IgnoredAny,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `interval` and `max_attempts`")]
pub struct Poll {
    pub interval: TimeLimit,
    pub max_attempts: NonZeroU32,
    /// A label for the person whom the poll waits for. It does not affect scheduling.
    #[serde(default, rename = "waiting_on")]
    pub _waiting_on: IgnoredAny,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a command in quotes, or a table with `command`")]
pub struct Program {
    pub command: Command,
    #[serde(default)]
    pub env: IndexMap<String, Scalar>,
    pub working_directory: Option<String>,
    pub shell: Option<bool>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "`command` is a string or a list of words")]
pub enum Command {
    Line(String),
    Words(Vec<Scalar>),
}

impl Program {
    pub fn uses_shell(&self) -> bool {
        self.shell.unwrap_or(matches!(self.command, Command::Line(_)))
    }

    /// The program and its arguments, or the pieces of the shell's command line.
    pub fn get_arguments(&self) -> Vec<String> {
        match &self.command {
            Command::Line(line) if self.uses_shell() => vec![line.clone()],
            Command::Line(line) => shlex::split(line).unwrap_or_default(),
            Command::Words(words) => words.iter().map(|word| word.0.clone()).collect(),
        }
    }
}

/// Text, or a number or boolean that YAML lets one write without quotes.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct Scalar(pub String);

impl TryFrom<Value> for Scalar {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(text) => Ok(Self(text)),
            Value::Number(_) | Value::Bool(_) => Ok(Self(value.to_string())),
            _ => Err("expected text or a number; put it in quotes"),
        }
    }
}

fn deserialize_program<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Program>, D::Error> {
    let table = match Value::deserialize(deserializer)? {
        // `program: true` means the command of that name.
        Value::Bool(word) => serde_json::json!({"command": word.to_string()}),
        command @ (Value::String(_) | Value::Array(_)) => serde_json::json!({"command": command}),
        table => table,
    };
    Program::deserialize(table).map(Some).map_err(de::Error::custom)
}
