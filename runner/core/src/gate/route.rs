//! Selects the WASI module that runs a check.

use donegate_host::Program;
use donegate_shell::compile::{self, CompileOptions, Compiled, Script};
use donegate_shell::status::StatusWatch;

use super::frozen::Gate;
use crate::criteria::Check;
use crate::report::Engine;
use crate::script::FrozenScript;

pub enum Route<'a> {
    Compiled(Compiled),
    /// Real bash, with the reason that the command is not compiled.
    Wrapped(String),
    Module(&'a Program),
    Script(&'a FrozenScript),
}

impl<'a> Route<'a> {
    /// The route of the gate's check at `index`.
    pub fn select(gate: &'a Gate, index: usize, passthrough: Option<Passthrough>) -> Self {
        let prepared = &gate.prepared()[index];
        if let Some(script) = &prepared.frozen_script {
            return Self::Script(script);
        }
        match &prepared.program {
            Some(program) => Self::Module(program),
            None if passthrough.is_some_and(|options| options.engine == Some(Engine::Wrapped)) => {
                Self::Wrapped("`--engine wrapped` is set".to_owned())
            }
            None => Self::select_for_command(
                &gate.criteria().checks[index],
                prepared.script.as_ref(),
                &prepared.watch,
                passthrough.is_some_and(|options| options.forwards_stdin),
            ),
        }
    }

    /// The route of a check's `run`. `script` is `None` if it did not parse.
    pub fn select_for_command(
        check: &Check,
        script: Option<&Script>,
        watch: &StatusWatch,
        forwards_stdin: bool,
    ) -> Self {
        let setting = CompileOptions {
            env_names: check.env.keys().map(String::as_str).collect(),
            has_stdin: forwards_stdin || check.stdin.is_some(),
            watches: watch.index.as_ref(),
            ..CompileOptions::default()
        };
        match script.map(|script| compile::compile(script, &setting)) {
            Some(Ok(compiled)) => Self::Compiled(compiled),
            Some(Err(reason)) => Self::Wrapped(reason.to_string()),
            None => Self::Wrapped("it does not parse".to_owned()),
        }
    }

    pub fn get_engine(&self) -> Engine {
        match self {
            Self::Compiled(_) => Engine::Compiled,
            Self::Wrapped(_) => Engine::Wrapped,
            Self::Module(_) | Self::Script(_) => Engine::Module,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Passthrough {
    /// Forces this engine.
    pub engine: Option<Engine>,
    /// Whether the command reads this process's standard input, and not `/dev/null`.
    pub forwards_stdin: bool,
}
