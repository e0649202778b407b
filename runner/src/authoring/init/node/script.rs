//! What a script in `package.json` runs.

use std::collections::HashSet;

use regex::Regex;
use serde_json::Value;

/// One command's words, without variable assignments and launchers such as `npx`.
pub(super) type Command = Vec<String>;

const MANAGERS: [&str; 4] = ["npm", "pnpm", "yarn", "bun"];
const MAX_SCRIPT_COUNT: usize = 200;
const WATCH_FLAGS: [&str; 4] = ["--watch", "--watchAll", "--watch=true", "--watchAll=true"];

/// The commands that must succeed for the script `name` to succeed, through other scripts and,
/// if `runs_hooks`, their `pre` and `post` scripts.
pub(super) fn list_commands(scripts: &Value, name: &str, runs_hooks: bool) -> Vec<Command> {
    let mut expander =
        Expander { scripts, runs_hooks, visited: HashSet::new(), commands: Vec::new() };
    expander.expand_script(name, &[]);
    expander.commands
}

struct Expander<'a> {
    scripts: &'a Value,
    runs_hooks: bool,
    visited: HashSet<String>,
    commands: Vec<Command>,
}

impl Expander<'_> {
    fn expand_script(&mut self, name: &str, arguments: &[String]) {
        let Some(text) = self.scripts[name].as_str() else { return };
        if self.visited.len() >= MAX_SCRIPT_COUNT || !self.visited.insert(name.to_owned()) {
            return;
        }
        if self.runs_hooks {
            self.expand_script(&format!("pre{name}"), &[]);
        }
        let mut parts = text.split("&&").peekable();
        while let Some(part) = parts.next() {
            let mut words = split_words(part);
            if parts.peek().is_none() {
                words.extend_from_slice(arguments);
            }
            // After `||`, `;` or `|`, the failure of a called script would go unnoticed.
            if part.contains(['|', ';']) {
                self.commands.push(words);
            } else {
                self.expand_command(words);
            }
        }
        if self.runs_hooks {
            self.expand_script(&format!("post{name}"), &[]);
        }
    }

    fn expand_command(&mut self, words: Vec<String>) {
        let mut words = strip_launchers(&words).to_vec();
        let Some((program, arguments)) = words.split_first() else { return };
        let operands = arguments.iter().filter(|word| !word.starts_with('-'));
        match program.as_str() {
            "run-s" | "run-p" | "npm-run-all" | "npm-run-all2" => {
                return operands.for_each(|pattern| self.expand_pattern(pattern));
            }
            "concurrently" | "conc" => {
                return operands.for_each(|operand| match operand.split_once(':') {
                    Some((manager, name)) if MANAGERS.contains(&manager) => {
                        self.expand_pattern(name)
                    }
                    _ if operand.contains(['|', ';', '&']) => {
                        self.commands.push(split_words(operand))
                    }
                    _ => self.expand_command(split_words(operand)),
                });
            }
            _ => {}
        }
        if let Some([name, arguments @ ..]) = parse_script_call(&words).as_deref() {
            if self.scripts[name].is_string() {
                return self.expand_script(name, arguments);
            }
            // pnpm takes a regular expression between slashes.
            let pattern = name.strip_prefix('/').and_then(|name| name.strip_suffix('/'));
            if let Some(Ok(pattern)) = pattern.map(Regex::new) {
                return self.expand_matches(|name| pattern.is_match(name));
            }
            // These managers also start installed programs.
            if matches!(program.as_str(), "pnpm" | "yarn") && !name.starts_with('-') {
                words = [std::slice::from_ref(name), arguments].concat();
            }
        }
        self.commands.push(words);
    }

    /// Expands the scripts that match `pattern`, in which `*` matches up to a colon.
    fn expand_pattern(&mut self, pattern: &str) {
        let glob =
            globset::GlobBuilder::new(&pattern.replace(':', "/")).literal_separator(true).build();
        let Ok(matcher) = glob.map(|glob| glob.compile_matcher()) else { return };
        self.expand_matches(|name| matcher.is_match(name.replace(':', "/")));
    }

    fn expand_matches(&mut self, is_match: impl Fn(&str) -> bool) {
        let scripts = self.scripts;
        for name in scripts.as_object().into_iter().flat_map(|scripts| scripts.keys()) {
            if is_match(name) {
                self.expand_script(name, &[]);
            }
        }
    }
}

fn split_words(text: &str) -> Vec<String> {
    shlex::split(text).unwrap_or_else(|| text.split_whitespace().map(str::to_owned).collect())
}

fn strip_launchers(mut words: &[String]) -> &[String] {
    loop {
        words = match words {
            [first, second, rest @ ..]
                if MANAGERS.contains(&first.as_str()) && second == "exec" =>
            {
                rest
            }
            [first, rest @ ..]
                if first.contains('=')
                    || ["cross-env", "npx", "bunx"].contains(&first.as_str()) =>
            {
                rest
            }
            _ => return words,
        }
    }
}

/// The script's name and arguments, if `words` may run a script of the same package.
fn parse_script_call(words: &[String]) -> Option<Vec<String>> {
    const IGNORED: [&str; 7] =
        ["run", "run-script", "--run", "-s", "--silent", "--if-present", "--"];
    let (program, arguments) = words.split_first()?;
    let first = arguments.first()?;
    let is_call = match program.as_str() {
        "node" => first == "--run",
        "bun" => first != "test" && first != "build",
        program => MANAGERS.contains(&program),
    };
    let name_index = arguments.iter().position(|word| !IGNORED.contains(&word.as_str()))?;
    let call = arguments[name_index..].iter().filter(|word| !IGNORED[3..].contains(&word.as_str()));
    (is_call && !selects_packages(words)).then(|| call.cloned().collect())
}

/// Whether a package manager's command applies to other packages.
fn selects_packages(words: &[String]) -> bool {
    const SELECTORS: &str = "-r --recursive -F --filter -w -ws --workspace --workspaces workspace workspaces -C --dir --prefix --cwd";
    let options = words.iter().take_while(|word| *word != "--");
    options
        .filter_map(|word| word.split('=').next())
        .any(|it| SELECTORS.split(' ').any(|known| known == it))
}

/// Whether `command` runs scripts of the workspace's members.
pub(super) fn delegates_to_members(command: &Command) -> bool {
    let program = command.first().map_or("", String::as_str);
    ["turbo", "nx", "lerna"].contains(&program)
        || selects_packages(command) && has_word(command, &["test"])
}

/// Whether `command` does nothing but run `test` in every package of the workspace.
pub(super) fn is_recursive_test(command: &Command) -> bool {
    const ALL_PACKAGES: [&str; 5] = ["-r", "--recursive", "-ws", "--workspaces", "workspaces"];
    const NEUTRAL: &str = "npm pnpm yarn run foreach --if-present --parallel --stream --color \
        --no-bail --silent --all -A -p -t -v -pt -Apt --topological";
    let is_selector = |word: &&String| ALL_PACKAGES.contains(&word.as_str());
    let rest = command
        .iter()
        .filter(|word| !is_selector(word) && !NEUTRAL.split(' ').any(|it| it == *word));
    command.iter().any(|word| is_selector(&word)) && rest.eq(["test"])
}

/// Whether a success of `command` implies a success of `other`.
pub(super) fn covers_command(command: &Command, other: &Command) -> bool {
    let list_compiler_inputs = |command: &Command| -> Vec<String> {
        let neutral = ["--noEmit", "--pretty", "-p", "--project", "tsconfig.json", "."];
        command.iter().filter(|word| !neutral.contains(&word.as_str())).cloned().collect()
    };
    command == other
        || has_word(other, &["--noEmit"])
            && list_compiler_inputs(command) == list_compiler_inputs(other)
}

pub(super) fn has_word(command: &Command, words: &[&str]) -> bool {
    command.iter().any(|word| words.contains(&word.as_str()))
}

fn has_subcommand(command: &Command, program: &str, subcommands: &[&str]) -> bool {
    command
        .array_windows::<2>()
        .any(|[first, second]| first == program && subcommands.contains(&second.as_str()))
}

/// Whether `command` stays in watch mode unless the variable `CI` is set.
pub(super) fn watches_without_ci(command: &Command) -> bool {
    let runs_once =
        has_word(command, &["run", "--run", "--no-watch", "--watch=false", "--watchAll=false"]);
    let wrappers = ["react-scripts", "react-app-rewired", "craco", "rescripts"];
    !runs_once
        && (has_word(command, &["vitest"])
            || wrappers.iter().any(|program| has_subcommand(command, program, &["test"])))
}

/// If `command` stays in watch mode even with `CI`, returns its words for a single run.
pub(super) fn remove_watch_mode(command: &Command) -> Option<Command> {
    let is_vitest = has_word(command, &["vitest"]);
    let has_short_flag = has_word(command, &["vitest", "mocha", "ava", "tsc", "tap", "rollup"]);
    let is_watch_word = |word: &str| {
        WATCH_FLAGS.contains(&word)
            || has_short_flag && word == "-w"
            || is_vitest && ["watch", "dev", "--ui"].contains(&word)
    };
    let mut words: Command = command.iter().filter(|word| !is_watch_word(word)).cloned().collect();
    if has_subcommand(command, "ng", &["test"])
        && !has_word(command, &["--watch=false", "--no-watch", "false"])
    {
        words.push("--watch=false".to_owned());
    } else if has_subcommand(command, "karma", &["start"]) && !has_word(command, &["--single-run"])
    {
        words.push("--single-run".to_owned());
    }
    (words != *command).then_some(words)
}

/// Whether `command` queries a registry, which a check cannot reach.
pub(super) fn needs_network(command: &Command) -> bool {
    matches!(
        command.first().map(String::as_str),
        Some("aud" | "audit" | "audit-ci" | "snyk" | "nsp")
    ) || command.array_windows::<2>().any(|[program, subcommand]| {
        subcommand == "audit" && MANAGERS.iter().any(|manager| program.starts_with(manager))
    })
}

pub(super) fn needs_browser(command: &Command) -> bool {
    has_word(command, &["playwright", "cypress"])
}

pub(super) fn rewrites_sources(command: &Command) -> bool {
    has_word(command, &["--fix", "--write", "--apply"])
}
