//! Resolves a state's worker and its command.

use std::path::{Path, PathBuf};
use std::time::Duration;

use donegate_core::support::error::Result;
use donegate_core::support::time_limit::TimeLimit;

use super::machine::{Machine, Program, State, format_unknown_name, get_state_pointer};
use super::settings::{PROJECT_FILE, Settings};
use super::template::Variables;

const DEFAULT_TIMEOUT: TimeLimit = TimeLimit(Duration::from_secs(3600));

/// The worker options from the command line.
#[derive(Clone, Debug, Default)]
pub struct WorkerOptions {
    /// A program and its arguments, which replace every agent's command.
    pub command: Vec<String>,
    /// Replaces every state's timeout.
    pub timeout: Option<TimeLimit>,
}

#[derive(Clone, Debug)]
pub struct Worker {
    kind: Kind,
    timeout: TimeLimit,
    identity: Identity,
}

#[derive(Clone, Debug)]
enum Kind {
    Agent { arguments: Vec<String>, prompt_flag: Option<String>, root_flag: Option<String> },
    Program(Program),
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Identity {
    agent: Option<String>,
    mode: Option<String>,
    provider: Option<String>,
    model: Option<String>,
}

/// The parameters of one spawn.
#[derive(Clone, Debug)]
pub struct Launch {
    /// The command for display, without the prompt.
    pub name: String,
    pub arguments: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: PathBuf,
    pub stdin: String,
    pub timeout: TimeLimit,
}

impl Worker {
    pub fn from_state(
        machine: &Machine,
        name: &str,
        settings: &Settings,
        options: &WorkerOptions,
    ) -> Result<Self> {
        let state = &machine.states[name];
        let defaults = &settings.defaults;
        let edge_timeout = machine.list_edges_from(name).find_map(|edge| edge.timeout);
        let limit = |own: Option<TimeLimit>, default: Option<TimeLimit>| {
            options.timeout.or(own).or(edge_timeout).or(default).unwrap_or(DEFAULT_TIMEOUT)
        };
        if let Some(program) = &state.program {
            let timeout = limit(state.program_timeout, defaults.program_timeout);
            return Ok(Self {
                kind: Kind::Program(program.clone()),
                timeout,
                identity: Identity::default(),
            });
        }
        let to_error =
            |message: String| machine.document.error_at(&get_state_pointer(name), message);
        let identity = Identity::from_state(state, settings).map_err(to_error)?;
        let (kind, default) = match &options.command[..] {
            [] => identity.resolve(state, settings).map_err(to_error)?,
            arguments => (
                Kind::Agent { arguments: arguments.to_vec(), prompt_flag: None, root_flag: None },
                None,
            ),
        };
        Ok(Self {
            kind,
            timeout: limit(state.agent_timeout, default.or(defaults.agent_timeout)),
            identity,
        })
    }

    /// Its placeholders, each with its environment variable.
    pub fn list_variables(&self) -> impl Iterator<Item = (&'static str, &'static str, &String)> {
        let Identity { agent, mode, provider, model } = &self.identity;
        [
            ("agent", "RHEI_AGENT", agent),
            ("agent.mode", "RHEI_AGENT_MODE", mode),
            ("model", "RHEI_MODEL", model),
            ("model.name", "RHEI_MODEL_NAME", model),
            ("model.provider", "RHEI_MODEL_PROVIDER", provider),
        ]
        .into_iter()
        .filter_map(|(placeholder, variable, value)| Some((placeholder, variable, value.as_ref()?)))
    }

    pub fn build_launch(
        &self,
        variables: &Variables,
        workspace: &Path,
        root: &Path,
        env: Vec<(String, String)>,
        prompt: String,
    ) -> Result<Launch> {
        let mut launch = Launch {
            name: String::new(),
            arguments: Vec::new(),
            env,
            cwd: root.to_owned(),
            stdin: prompt,
            timeout: self.timeout,
        };
        match &self.kind {
            Kind::Agent { arguments, prompt_flag, root_flag } => {
                launch.name = arguments.join(" ");
                launch.arguments.clone_from(arguments);
                if let Some(flag) = root_flag {
                    launch.arguments.extend([flag.clone(), workspace.display().to_string()]);
                }
                if let Some(flag) = prompt_flag {
                    launch.arguments.extend([flag.clone(), std::mem::take(&mut launch.stdin)]);
                }
            }
            Kind::Program(program) => {
                if program.uses_shell() {
                    launch.name = variables.expand_in_shell(&program.get_arguments().join(" "))?;
                    launch.arguments =
                        vec!["bash".to_owned(), "-c".to_owned(), launch.name.clone()];
                } else {
                    launch.arguments =
                        program.get_arguments().iter().map(|word| variables.expand(word)).collect();
                    launch.name = launch.arguments.join(" ");
                }
                launch.env.extend(
                    program
                        .env
                        .iter()
                        .map(|(name, value)| (name.clone(), variables.expand(&value.0))),
                );
                if let Some(directory) = &program.working_directory {
                    launch.cwd.push(variables.expand_path(directory)?);
                }
            }
        }
        Ok(launch)
    }
}

impl Identity {
    fn from_state(state: &State, settings: &Settings) -> Result<Self, String> {
        match &state.target {
            Some(target) => Self::parse_target(target)
                .ok_or_else(|| format!("`{target}` is not a target; write `agent:model` or `agent[mode]:provider:model`")),
            None => Ok(Self {
                agent: state.agent.clone().or_else(|| settings.defaults.agent.clone()),
                mode: state.agent_mode.clone().or_else(|| settings.defaults.agent_mode.clone()),
                ..Self::default()
            }),
        }
    }

    fn parse_target(target: &str) -> Option<Self> {
        let (agent, rest) = target.split_once(':')?;
        let (agent, mode) = match agent.split_once('[') {
            Some((agent, mode)) => (agent, Some(mode.strip_suffix(']')?)),
            None => (agent, None),
        };
        let (provider, model) =
            rest.split_once(':').map_or((None, rest), |(provider, model)| (Some(provider), model));
        let parts = [Some(agent), mode, provider, Some(model)];
        let [agent, mode, provider, model] = parts.map(|part| part.map(str::to_owned));
        (!parts.contains(&Some(""))).then_some(Self { agent, mode, provider, model })
    }

    /// The agent's command, and its own timeout.
    fn resolve(
        &self,
        state: &State,
        settings: &Settings,
    ) -> Result<(Kind, Option<TimeLimit>), String> {
        let id = self
            .agent
            .as_ref()
            .ok_or("this state has no worker; set `agent` or `program`, or name one after `--`")?;
        let agent = settings.agents.get(id).ok_or_else(|| {
            format!("there is no agent `{id}`; define it under `agents` in {PROJECT_FILE}, or name a worker after `--`")
        })?;
        let mut arguments = agent.command.clone();
        // A default mode is for the agents that have modes.
        let is_own_mode = state.agent_mode.is_some() || state.target.is_some();
        if let Some(mode) = self.mode.as_ref().filter(|_| is_own_mode || !agent.modes.is_empty()) {
            arguments.extend_from_slice(agent.modes.get(mode).ok_or_else(|| {
                format_unknown_name(&format!("`{id}` mode"), mode, agent.modes.keys())
            })?);
        }
        if let (Some(flag), Some(model)) = (&agent.model_flag, &self.model) {
            arguments.extend([flag.clone(), model.clone()]);
        }
        let prompt_flag = agent.prompt_flag.clone().filter(|_| !agent.stdin_prompt);
        let root_flag = agent.writable_roots.as_ref().map(|roots| roots.path_flag.clone());
        Ok((Kind::Agent { arguments, prompt_flag, root_flag }, agent.timeout))
    }
}
