//! The words and redirections of one command.

use brush_parser::ast::{
    self, CommandPrefixOrSuffixItem as Item, IoFileRedirectKind as Kind,
    IoFileRedirectTarget as Target, IoRedirect,
};

use crate::lint::{self, Role, VerifierKind};

/// Prints a description of the module in its argument if `python -m` cannot find it, and imports
/// none of it.
const MODULE_PROBE: &str = "import sys,functools as f,importlib.util as u,importlib.machinery as m;\
    n=sys.argv[1].split(\".\");\
    f.reduce(lambda s,p:m.PathFinder.find_spec(p,list(s.submodule_search_locations))\
    if s and s.submodule_search_locations else s,n[1:]+[\"__main__\"],u.find_spec(n[0]))\
    or print(\"the module\",sys.argv[1])";

/// A simple command. A compound command has only its redirections, and no words.
#[derive(Clone, Default)]
pub struct Invocation {
    /// Unquoted but not expanded, without launchers.
    pub words: Vec<String>,
    /// The words of launchers such as `timeout 5`.
    pub launchers: Vec<String>,
    /// For each redirected file and a `python -m` module, the `test` operator and word that show
    /// whether it was opened.
    pub file_tests: Vec<String>,
    pub merges_stderr: bool,
    pub discards_stderr: bool,
    pub writes_file: bool,
    /// The files that receive its output.
    pub output_files: Vec<String>,
}

pub fn list_items(simple: &ast::SimpleCommand) -> impl Iterator<Item = &Item> {
    let prefix = simple.prefix.iter().flat_map(|prefix| &prefix.0);
    prefix.chain(simple.suffix.iter().flat_map(|suffix| &suffix.0))
}

/// The command's name and arguments, as written.
pub fn list_words(simple: &ast::SimpleCommand) -> impl Iterator<Item = &ast::Word> {
    let suffix = simple.suffix.iter().flat_map(|suffix| &suffix.0);
    simple.word_or_name.iter().chain(suffix.filter_map(|item| match item {
        Item::Word(word) | Item::AssignmentWord(_, word) => Some(word),
        _ => None,
    }))
}

pub fn list_redirects(command: &ast::Command) -> Vec<&IoRedirect> {
    match command {
        ast::Command::Simple(simple) => list_items(simple)
            .filter_map(
                |item| if let Item::IoRedirect(redirect) = item { Some(redirect) } else { None },
            )
            .collect(),
        ast::Command::Compound(_, redirects) => redirects.iter().flat_map(|list| &list.0).collect(),
        ast::Command::Function(_) => Vec::new(),
    }
}

impl Invocation {
    pub fn from_command(command: &ast::Command) -> Self {
        let mut invocation = Self::default();
        if let ast::Command::Simple(simple) = command {
            invocation.words = list_words(simple).map(|word| lint::unquote(&word.value)).collect();
            invocation.launchers.clone_from(&invocation.words);
            lint::strip_launchers(&mut invocation.words);
            invocation.launchers.truncate(invocation.launchers.len() - invocation.words.len());
            invocation.file_tests.extend(invocation.format_module_test(simple));
        }
        for redirect in list_redirects(command) {
            invocation.add_redirect(redirect);
        }
        invocation
    }

    /// A test that fails if `simple` runs a missing Python module, whose status is 1.
    fn format_module_test(&self, simple: &ast::SimpleCommand) -> Option<String> {
        let words: Vec<_> = self.launchers.iter().chain(&self.words).collect();
        let mut programs = words.iter().take(self.launchers.len() + 1);
        let python_index =
            programs.position(|word| lint::is_python(word.rsplit('/').next().unwrap_or(word)))?;
        let mut options = words[python_index + 1..].iter().take_while(|it| it.starts_with('-'));
        let flag_index = python_index + 1 + options.position(|word| *word == "-m")?;
        // That only probes whether the module is installed.
        if words.get(flag_index + 2..)? == ["--version"] {
            return None;
        }
        let assignments = simple.prefix.iter().flat_map(|it| &it.0).filter_map(|item| {
            if let Item::AssignmentWord(_, word) = item { Some(word) } else { None }
        });
        let interpreter = assignments.chain(list_words(simple).take(flag_index));
        let interpreter = Vec::from_iter(interpreter.map(|word| word.value.as_str())).join(" ");
        let module = &list_words(simple).nth(flag_index + 1)?.value;
        // The test expands the words again, so they must have no side effect.
        [&interpreter, module]
            .iter()
            .all(|text| !text.contains(['(', '`', '\n']))
            .then(|| format!("-z \"$({interpreter} -c '{MODULE_PROBE}' {module} </dev/null)\""))
    }

    fn add_redirect(&mut self, redirect: &IoRedirect) {
        let (descriptor, operator, word) = match redirect {
            IoRedirect::File(Some(2), Kind::DuplicateOutput, _) => {
                self.merges_stderr = true;
                return;
            }
            IoRedirect::File(_, Kind::Read, Target::Filename(word)) => (0, "-r", word),
            IoRedirect::File(descriptor, _, Target::Filename(word)) => {
                (descriptor.unwrap_or(1), "-w", word)
            }
            IoRedirect::OutputAndError(word, _) => (1, "-w", word),
            _ => return,
        };
        if lint::unquote(&word.value).starts_with("/dev/") {
            self.discards_stderr |= descriptor == 2;
            return;
        }
        self.writes_file |= descriptor == 1;
        if descriptor != 0 {
            self.output_files.push(lint::unquote(&word.value));
        }
        // The test expands the word again, so it must have no side effect.
        if !word.value.contains(['(', '`', '\n']) {
            self.file_tests.push(format!("{operator} {}", word.value));
        }
    }

    pub fn get_name(&self) -> &str {
        lint::get_program_name(&self.words)
    }

    pub fn get_subcommand(&self) -> &str {
        lint::find_task(&self.words).unwrap_or_default()
    }

    pub fn get_role(&self) -> Role {
        lint::classify_role(&self.words)
    }

    pub fn has_flag(&self, letter: char, long_option: &str) -> bool {
        lint::has_letter(&self.words, letter) || lint::has_option(&self.words, &[long_option])
    }

    pub fn runs_tests(&self) -> bool {
        matches!(self.get_role(), Role::Verifier(VerifierKind::Tests(_)))
    }

    pub fn runs_tests_or_linter(&self) -> bool {
        self.runs_tests() || self.get_role() == Role::Verifier(VerifierKind::Linter)
    }

    pub fn verifies_or_builds(&self) -> bool {
        const BUILD_TOOLS: &[&str] = &[
            "cargo", "cc", "clang", "cmake", "dotnet", "g++", "gcc", "go", "gradle", "gradlew",
            "make", "mvn", "ninja", "npm", "pnpm", "yarn",
        ];
        let runs_program = self.get_subcommand() == "run" || self.get_subcommand() == "start";
        self.runs_tests_or_linter() || BUILD_TOOLS.contains(&self.get_name()) && !runs_program
    }

    /// Whether `find` or `xargs` runs a search, and so also fails if nothing matches.
    pub fn starts_search(&self) -> bool {
        self.words.iter().any(|word| word == "grep" || word == "rg")
    }

    /// The index of `grep` or `rg` in `words`, if it is the program that a plain `xargs` starts.
    pub fn find_xargs_search(&self) -> Option<usize> {
        let index = self.words.iter().position(|word| word == "grep" || word == "rg")?;
        // Any other placeholder could occur in the text that reports the search's status.
        let is_option = |word: &String| {
            matches!(word.as_str(), "-I" | "-I{}" | "{}" | "\\n")
                || word.parse::<usize>().is_ok()
                || word.starts_with('-') && !word.contains(['I', 'i']) && !word.starts_with("--rep")
                || word == "--no-run-if-empty"
        };
        let options = self.words.get(1..index)?;
        let has_placeholder = |pair: &[String]| pair[0] != "-I" || pair[1] == "{}";
        (self.get_name() == "xargs"
            && self.launchers.is_empty()
            && options.iter().all(is_option)
            && self.words[..=index].windows(2).all(has_placeholder))
        .then_some(index)
    }

    /// Whether status 1 means that nothing matched.
    pub fn is_search(&self) -> bool {
        match self.get_name() {
            "grep" | "egrep" | "fgrep" | "zgrep" | "rg" | "ag" | "pgrep" => true,
            "git" => self.get_subcommand() == "grep",
            _ => false,
        }
    }

    /// Whether, as a pipeline stage, it only reformats its input and so tests nothing.
    pub fn is_filter(&self) -> bool {
        match self.get_name() {
            "" | "xargs" | "sed" | "cut" | "head" | "tail" | "tee" | "cat" | "paste" => true,
            "jq" => !self.has_flag('e', "--exit-status"),
            _ if self.is_search() => self.has_flag('v', "--invert-match"),
            _ => self.get_role() == Role::Filter,
        }
    }

    /// A file that the program needs, whose absence has the status of a negative result.
    pub fn find_required_file(&self) -> Option<&str> {
        let name = self.get_name();
        // `pnpm exec` and an option of a launcher can change the directory.
        if self.launchers.iter().any(|word| word.starts_with('-') || word == "exec") {
            return None;
        }
        let is_switch = |word: &&String| {
            matches!(word.as_str(), "-u" | "-B" | "-x")
                && (lint::is_python(name) || lint::is_shell(name))
        };
        let file = self.words.iter().skip(1).find(|word| !is_switch(word))?;
        let is_interpreter = lint::is_python(name)
            || lint::is_shell(name)
            || matches!(name, "node" | "ruby" | "perl");
        let is_required =
            is_interpreter && file.contains('.') || name == "find" && self.starts_search();
        (is_required && !file.contains(['$', '`', '*', '~']) && !file.starts_with(['-', '(', '!']))
            .then_some(file)
    }

    /// The words from the name of a shell on, if the command runs one with its own environment.
    pub fn find_shell_words(&self) -> Option<Vec<String>> {
        let is_shell = |word: &String| {
            lint::is_shell(word.rsplit('/').next().unwrap_or(word))
                || matches!(word.as_str(), "$BASH" | "$SHELL" | "${BASH}" | "${SHELL}")
        };
        let start = self.words.iter().position(is_shell)?;
        let starts_program =
            matches!(self.get_name(), "exec" | "find" | "flock" | "stdbuf" | "xargs");
        (start == 0 || starts_program)
            .then(|| [&["sh".to_owned()], &self.words[start + 1..]].concat())
    }
}
