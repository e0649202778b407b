//! Resolves the checks' commands to their definitions: scripts, package scripts, make rules and the
//! test runners' configuration.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use donegate_fs::normalize;
use donegate_shell::lint::{self, Call, CommandTree, PACKAGE_MANAGERS, Role, Runner, VerifierKind};
use serde::{Deserialize, Serialize};

use super::files::ProjectFiles;
use super::sections::{self, Ecosystem, FileSection};
use super::{makefile, plugins};
use crate::gate::{ExcludedDirectories, Gate};

const MAX_DEPTH: usize = 8;
const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
const PACKAGE_MANAGER_SETTINGS: [&str; 5] =
    [".npmrc", ".yarnrc", ".yarnrc.yml", "pnpm-workspace.yaml", "bunfig.toml"];
/// In the working directory, these shadow the real runner under `python -m pytest`.
const SHADOWING_MODULES: [&str; 6] = [
    "pytest.py",
    "pytest/__init__.py",
    "_pytest/__init__.py",
    "pluggy.py",
    "unittest.py",
    "unittest/__init__.py",
];
const CHECKER_WORDS: [&str; 10] =
    ["test", "check", "verif", "valid", "spec", "lint", "grade", "assert", "smoke", "e2e"];
/// Shell expressions for a script's own directory.
const SCRIPT_DIRECTORY_EXPRESSIONS: [&str; 4] =
    [r#"$(dirname "$0")"#, "$(dirname $0)", r#"$(dirname "${BASH_SOURCE[0]}")"#, "${0%/*}"];

/// What is protected by default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DefaultProtection {
    #[serde(rename = "families")]
    pub ecosystems: BTreeSet<Ecosystem>,
    /// Each section must stay unchanged, and an absent one must stay absent.
    #[serde(rename = "named")]
    pub referenced_sections: BTreeSet<(PathBuf, FileSection)>,
}

struct DefinitionSearch<'a> {
    root: &'a Path,
    files: &'a dyn ProjectFiles,
    skips: &'a ExcludedDirectories,
    outputs: Vec<PathBuf>,
    found: DefaultProtection,
}

/// The context in which a command runs.
#[derive(Clone)]
struct ResolveContext {
    cwd: PathBuf,
    depth: usize,
    /// Whether another command checks its output, which suggests that it is the program under test.
    is_output_checked: bool,
}

impl DefaultProtection {
    pub(super) fn find(
        gate: &Gate,
        root: &Path,
        files: &dyn ProjectFiles,
        skips: &ExcludedDirectories,
    ) -> Self {
        let outputs = gate
            .criteria()
            .outputs
            .iter()
            .map(|path| normalize(&gate.start().join(path)))
            .collect();
        let mut search = DefinitionSearch { root, files, skips, outputs, found: Self::default() };
        for check in gate.criteria().checks.iter().filter(|check| check.is_required()) {
            let cwd =
                search.resolve_path(gate.start(), check.cwd.as_deref().unwrap_or(Path::new("")));
            if let Some((run, cwd)) = check.run.as_deref().zip(cwd) {
                search.visit_tree(
                    &CommandTree::parse(run),
                    &mut ResolveContext {
                        cwd,
                        depth: 0,
                        is_output_checked: check.has_output_expectation(),
                    },
                );
            }
        }
        for ecosystem in search.found.ecosystems.clone() {
            let loaded: Vec<_> = search
                .list_project_files()
                .flat_map(|path| plugins::list_loaded_plugins(root, files, &path, ecosystem))
                .collect();
            for (path, part) in loaded {
                search.add_section(path, part);
            }
        }
        search.found
    }
}

impl DefinitionSearch<'_> {
    /// Resolves `path` against `cwd` to a workspace-relative path. `None` if it is outside the
    /// workspace.
    fn resolve_path(&self, cwd: &Path, path: impl AsRef<Path>) -> Option<PathBuf> {
        Some(normalize(&self.root.join(cwd).join(path)).strip_prefix(self.root).ok()?.to_owned())
    }

    fn read_text(&self, path: &Path) -> Option<String> {
        String::from_utf8(self.files.read_file(path)?).ok().filter(|text| !text.contains('\0'))
    }

    fn add_section(&mut self, path: PathBuf, part: FileSection) -> bool {
        !self.outputs.contains(&path) && self.found.referenced_sections.insert((path, part))
    }

    fn visit_source(&mut self, source: &str, cwd: &Path, from: &ResolveContext) {
        if from.depth < MAX_DEPTH {
            self.visit_tree(
                &CommandTree::parse(source),
                &mut ResolveContext {
                    cwd: cwd.to_owned(),
                    depth: from.depth + 1,
                    is_output_checked: false,
                },
            );
        }
    }

    fn visit_tree(&mut self, shape: &CommandTree, context: &mut ResolveContext) {
        let examined = |context: &ResolveContext| ResolveContext {
            is_output_checked: true,
            ..context.clone()
        };
        match shape {
            CommandTree::Call(call) => {
                self.visit_call(call, context);
                call.embedded
                    .iter()
                    .for_each(|inner| self.visit_tree(inner, &mut examined(context)));
            }
            CommandTree::Pipe(stages) => {
                let verifier_index = stages
                    .iter()
                    .rposition(|stage| stage.list_calls().iter().any(|call| call.role.is_real()));
                for (index, stage) in stages.iter().enumerate() {
                    self.visit_tree(
                        stage,
                        &mut if Some(index) < verifier_index {
                            examined(context)
                        } else {
                            context.clone()
                        },
                    );
                }
            }
            CommandTree::Background(inner) => self.visit_tree(inner, &mut examined(context)),
            CommandTree::Subshell(inner) | CommandTree::Shell(inner) => {
                self.visit_tree(inner, &mut context.clone())
            }
            _ => {
                shape.list_children().into_iter().for_each(|inner| self.visit_tree(inner, context))
            }
        }
    }

    fn visit_call(&mut self, call: &Call, context: &mut ResolveContext) -> Option<()> {
        let words = &call.words[..];
        let name = lint::get_program_name(words);
        let operand = lint::list_operands(words).find(|word| *word != "pipefail");
        let is_interpreter = lint::is_shell(name)
            || lint::is_python(name)
            || matches!(
                name,
                "source" | "." | "node" | "tsx" | "ts-node" | "ruby" | "perl" | "php"
            );
        match call.role {
            _ if name == "cd" => {
                context.cwd = self.resolve_path(
                    &context.cwd,
                    operand.filter(|directory| !directory.contains('$'))?,
                )?
            }
            _ if name == "exec" && words.len() > 1 => self.visit_source(
                &shlex::try_join(words[1..].iter().map(String::as_str)).ok()?,
                &context.cwd,
                context,
            ),
            _ if PACKAGE_MANAGERS.contains(&name) => self.visit_package_task(words, context)?,
            _ if name == "make" => self.visit_make(words, context)?,
            Role::Verifier(VerifierKind::Tests(Some(runner))) => {
                self.visit_runner(runner, words, context)
            }
            _ if is_interpreter => self.visit_script(operand?, call, context)?,
            _ if words.first()?.contains('/') => self.visit_script(&words[0], call, context)?,
            // Such as tox, or `just test`: any runner may be behind it.
            Role::Verifier(VerifierKind::Tests(None)) => {
                self.found.ecosystems.extend([Ecosystem::Python, Ecosystem::Node, Ecosystem::Cargo])
            }
            _ if name == "cargo" => self.found.ecosystems.extend([Ecosystem::Cargo]),
            _ => {}
        }
        Some(())
    }

    fn visit_runner(&mut self, runner: Runner, words: &[String], context: &ResolveContext) {
        let ecosystem = match runner {
            Runner::Pytest | Runner::Unittest => Ecosystem::Python,
            Runner::Jest | Runner::Vitest => Ecosystem::Node,
            Runner::CargoTest | Runner::Nextest => Ecosystem::Cargo,
            _ => return,
        };
        self.found.ecosystems.insert(ecosystem);
        if ecosystem == Ecosystem::Python {
            for shadow in SHADOWING_MODULES {
                self.add_section(context.cwd.join(shadow), FileSection::Whole);
            }
        }
        for file in lint::list_option_values(words, &["-c", "--config", "--config-file"]) {
            let path = self.resolve_path(&context.cwd, file).filter(|path| {
                ecosystem.list_config_sections(path).is_empty() && self.read_text(path).is_some()
            });
            if let Some(path) = path {
                self.add_section(path, FileSection::Whole);
            }
        }
    }

    fn visit_script(
        &mut self,
        argument: &str,
        call: &Call,
        context: &ResolveContext,
    ) -> Option<()> {
        let path = self.resolve_path(&context.cwd, argument)?;
        let text = self.read_text(&path).filter(|_| self.skips.is_project_file(&path))?;
        let interpreter = text.lines().next().filter(|line| line.starts_with("#!"));
        let is_shell = interpreter
            .map_or(path.extension().is_none_or(|kind| kind == "sh"), |line| line.contains("sh"));
        let name = path.to_string_lossy().to_lowercase();
        let gives_verdict =
            !context.is_output_checked && !call.redirected && (is_shell || context.depth == 0);
        if (gives_verdict || CHECKER_WORDS.iter().any(|word| name.contains(word)))
            && self.add_section(path.clone(), FileSection::Whole)
        {
            if is_shell {
                let directory = self.root.join(path.parent()?);
                let text = SCRIPT_DIRECTORY_EXPRESSIONS
                    .iter()
                    .fold(text, |text, form| text.replace(form, &directory.to_string_lossy()));
                self.visit_source(&text, &context.cwd, context);
            } else if text.contains("pytest") {
                self.found.ecosystems.insert(Ecosystem::Python);
            }
        }
        Some(())
    }

    fn visit_package_task(&mut self, words: &[String], context: &ResolveContext) -> Option<()> {
        let task = lint::find_task(words).map(|task| if task == "t" { "test" } else { task })?;
        let directory = lint::list_option_values(words, &["-C", "--prefix", "--dir", "--cwd"])
            .last()
            .unwrap_or("");
        let cwd = self.resolve_path(&context.cwd, directory)?;
        let mut manifests = Vec::new();
        let is_recursive = lint::has_option(
            words,
            &["-r", "--recursive", "--filter", "-w", "--workspace", "--workspaces", "-ws"],
        );
        if is_recursive {
            manifests
                .extend(self.list_project_files().filter(|path| path.ends_with("package.json")));
        } else {
            for directory in cwd.ancestors() {
                manifests.push(directory.join("package.json"));
                if self.files.read_file(&directory.join("package.json")).is_some() {
                    break;
                }
            }
        }
        let script = |search: &Self, manifest: &Path, name: &str| {
            Some(
                sections::parse_document(manifest, &search.files.read_file(manifest)?)?["scripts"]
                    [name]
                    .as_str()?
                    .to_owned(),
            )
        };
        // A script that does not exist yet is unprotected, so that the agent can add it.
        if !manifests.iter().any(|manifest| script(self, manifest, task).is_some()) {
            let program = words.iter().skip_while(|word| *word != task).map(String::as_str);
            self.visit_source(&shlex::try_join(program).ok()?, &cwd, context);
            return None;
        }
        for manifest in manifests {
            // A workspace member also has the settings of the directories above it.
            for directory in manifest.ancestors().skip(1) {
                for name in PACKAGE_MANAGER_SETTINGS {
                    self.add_section(directory.join(name), FileSection::ScriptSettings);
                }
                self.add_section(directory.join(".pnpmfile.cjs"), FileSection::Whole);
            }
            if is_recursive {
                self.add_section(manifest.clone(), FileSection::from_keys(["workspaces"]));
            }
            for name in [format!("pre{task}"), task.to_owned(), format!("post{task}")] {
                if self.add_section(manifest.clone(), FileSection::from_keys(["scripts", &name]))
                    && let Some(source) = script(self, &manifest, &name)
                {
                    self.visit_source(&source, manifest.parent()?, context);
                }
            }
        }
        Some(())
    }

    fn visit_make(&mut self, words: &[String], context: &ResolveContext) -> Option<()> {
        let cwd = self.resolve_path(
            &context.cwd,
            lint::list_option_values(words, &["-C", "--directory"]).last().unwrap_or(""),
        )?;
        let names = lint::list_option_values(words, &["-f"])
            .last()
            .map_or(MAKEFILES.to_vec(), |name| vec![name]);
        let paths: Vec<_> = names.iter().filter_map(|name| self.resolve_path(&cwd, name)).collect();
        let (index, makefile) = paths
            .iter()
            .enumerate()
            .find_map(|(index, path)| Some((index, self.read_text(path)?)))?;
        // Test and lint targets are protected. Build targets are not.
        let is_checker = |target: &&str| {
            *target == "ci"
                || CHECKER_WORDS.iter().any(|word| target.contains(word))
                    && !target.contains(['.', '/', '$'])
        };
        let mut targets: Vec<_> = lint::list_operands(words).filter(is_checker).collect();
        while let Some(target) = targets.pop() {
            let lines: Vec<_> = makefile::list_rule_lines(&makefile, target).collect();
            if lines.is_empty()
                || !self.add_section(paths[index].clone(), FileSection::Recipe(target.into()))
            {
                continue;
            }
            for preferred in &paths[..index] {
                self.add_section(preferred.clone(), FileSection::Whole);
            }
            for name in makefile::list_includes(&makefile) {
                if let Some(included) = self.resolve_path(&cwd, name) {
                    self.add_section(included, FileSection::Recipe(target.into()));
                }
            }
            for line in lines {
                match line.strip_prefix('\t') {
                    Some(command) => self.visit_source(
                        &expand_make_variables(
                            command.trim_start_matches(['@', '-', '+']),
                            &makefile,
                        ),
                        &cwd,
                        context,
                    ),
                    None => targets.extend(line.split_whitespace().skip(1).filter(is_checker)),
                }
            }
        }
        Some(())
    }

    fn list_project_files(&self) -> impl Iterator<Item = PathBuf> {
        let paths = self.files.list_files().into_iter().map(|(path, _)| path);
        paths.filter(|path| self.skips.is_project_file(path)).map(Path::to_owned)
    }
}

/// `command` with the makefile's literal variables expanded.
fn expand_make_variables(command: &str, makefile: &str) -> String {
    let variables = makefile
        .lines()
        .filter_map(makefile::parse_assignment)
        .filter(|(_, value)| !value.contains('$'))
        .chain([("MAKE", "make")]);
    variables.fold(command.trim_end_matches('\\').to_owned(), |text, (name, value)| {
        text.replace(&format!("$({name})"), value)
    })
}
