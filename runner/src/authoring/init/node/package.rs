//! Selects the scripts of one package that become checks.

use donegate_core::support::document::Format;
use serde_json::Value;

use super::script::{self, Command};
use crate::authoring::init::directory::Directory;
use crate::authoring::init::project::quote_word;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Build,
    Types,
    Lint,
    Test,
}

/// The usual names of each kind of script, most preferred first.
const SCRIPT_NAMES: [(Kind, &str); 4] = [
    (Kind::Build, "build"),
    (
        Kind::Types,
        "typecheck type-check check-types check:types check:type types:check test:types \
         lint:types lint:tsc ts:check tsc types",
    ),
    (Kind::Lint, "lint lint:check check:lint lint:ci test:lint eslint lint:js check"),
    (Kind::Test, "test test:run test:unit test-unit tests-only unit tests test:ci"),
];

pub(super) struct Package<'a> {
    pub directory: Directory<'a>,
    pub manifest: Value,
    pub manager: &'static str,
    /// Yarn 2 and later run no `pre` and `post` scripts.
    pub runs_hooks: bool,
}

/// A script that becomes a check.
pub(super) struct Step {
    pub name: &'static str,
    /// Its own kind, then those of the scripts that it runs.
    pub kinds: Vec<Kind>,
    pub run: String,
    pub commands: Vec<Command>,
    pub disabled_reason: Option<&'static str>,
}

impl<'a> Package<'a> {
    pub fn load(directory: Directory<'a>, manager: &'static str, runs_hooks: bool) -> Self {
        let manifest = directory.read_document("package.json", Format::Json);
        Self { directory, manifest, manager, runs_hooks }
    }

    pub fn list_dependencies(&self) -> impl Iterator<Item = &String> {
        let tables = ["dependencies", "devDependencies", "peerDependencies"].into_iter();
        tables.filter_map(|key| self.manifest[key].as_object()).flat_map(|table| table.keys())
    }

    /// The best script of each kind.
    pub fn list_steps(&self) -> Vec<Step> {
        let select = |(kind, names): (Kind, &'static str)| {
            let steps = names.split(' ').filter_map(|name| self.create_step(kind, name));
            steps.min_by_key(|step| {
                let has = |predicate: fn(&Command) -> bool| step.commands.iter().any(predicate);
                (
                    step.disabled_reason.is_some(),
                    has(script::needs_browser),
                    has(|command| script::remove_watch_mode(command).is_some()),
                    kind == Kind::Lint && has(script::rewrites_sources),
                )
            })
        };
        SCRIPT_NAMES.into_iter().filter_map(select).collect()
    }

    pub fn create_step(&self, kind: Kind, name: &'static str) -> Option<Step> {
        let (scripts, manager) = (&self.manifest["scripts"], self.manager);
        let text = scripts[name].as_str()?;
        let commands = script::list_commands(scripts, name, self.runs_hooks);
        let has = |predicate: fn(&Command) -> bool| commands.iter().any(predicate);
        // `npm init` writes a test script that only prints and fails.
        let is_placeholder = !has(|command| {
            command.first().is_some_and(|it| !["echo", "exit", "true"].contains(&it.as_str()))
        });
        // Some scripts of that name generate types.
        let is_generator = name == "types"
            && !has(|it| script::has_word(it, &["tsc", "tsgo", "vue-tsc", "tsd", "svelte-check"]));
        if is_placeholder || is_generator {
            return None;
        }

        let mut run = match name {
            // `bun test` is bun's own runner, and not the script.
            "test" if manager != "bun" => format!("{manager} test"),
            _ => format!("{manager} run {name}"),
        };
        let mut disabled_reason = None;
        if has(|command| script::remove_watch_mode(command).is_some()) {
            match self.format_single_run(text, &commands) {
                Some(single_run) => run = single_run,
                None => disabled_reason = Some("it stays in watch mode"),
            }
        }
        if has(script::watches_without_ci) {
            run.insert_str(0, "CI=true ");
        }
        let downloads_fonts = has(|command| command.starts_with(&["next".into(), "build".into()]))
            && self.directory.contains_text(&[".js", ".jsx", ".ts", ".tsx"], &["next/font/google"]);
        if has(script::needs_network) || downloads_fonts {
            disabled_reason = Some("it needs the network");
        }
        Some(Step { name, kinds: vec![kind], run, commands, disabled_reason })
    }

    /// Runs the script `text` once, if it is one command with no expansion.
    fn format_single_run(&self, text: &str, commands: &[Command]) -> Option<String> {
        let words = shlex::split(text).filter(|_| !text.contains(['$', '|', ';', '>', '`']))?;
        let [command] = commands else { return None };
        let prefix = words.strip_suffix(command.as_slice())?;
        let launcher = match self.manager {
            "npm" => "npx --no-install",
            "pnpm" => "pnpm exec",
            "yarn" => "yarn run",
            _ => "bun run",
        };
        let variables = prefix.iter().filter_map(|word| word.split_once('='));
        let variables = variables.map(|(name, value)| format!("{name}={}", quote_word(value)));
        let single_run = script::remove_watch_mode(command)?;
        let launcher = (single_run.first()? != "node").then(|| launcher.to_owned());
        let arguments = single_run.iter().map(|word| quote_word(word));
        Some(variables.chain(launcher).chain(arguments).collect::<Vec<_>>().join(" "))
    }
}

/// Removes each step whose commands another step runs, and adds its kinds to that step.
pub(super) fn remove_duplicates(steps: &mut Vec<Step>) {
    for index in (0..steps.len()).rev() {
        let covers = |other: &Step| {
            let is_covered =
                |command| other.commands.iter().any(|it| script::covers_command(it, command));
            other.disabled_reason.is_none() && steps[index].commands.iter().all(is_covered)
        };
        if let Some(other) = (0..steps.len()).find(|&other| other != index && covers(&steps[other]))
        {
            let kinds = steps[index].kinds.clone();
            steps[other].kinds.extend(kinds);
            steps.remove(index);
        }
    }
}
