//! Classifies a program by its name and arguments.

use donegate_runners::{Runner, detect_runner};

use super::arguments::{get_program_name, has_letter, has_option, list_operands};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Prints and succeeds: `echo`, `true`.
    Print,
    /// Passes its input on and succeeds: `tail`, `wc`.
    Filter,
    /// Prepares something and is not expected to fail: `export`, `sleep`.
    Setup,
    /// Prepares something and may fail: `cd`, `cp`.
    FallibleSetup,
    /// `false`.
    Fail,
    /// `exit`, with its status when that is a plain number.
    Exit(Option<u8>),
    /// `break` and `continue`.
    Jump,
    /// Runs shell code that cannot be seen from here: `eval`, `source`.
    DynamicCode,
    /// Any other program.
    Work,
    /// A program that is run for its exit status.
    Verifier(VerifierKind),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum VerifierKind {
    /// A test runner, or a task such as `npm test` that starts one.
    Tests(Option<Runner>),
    Linter,
    /// Reports only through its status: `test -f`, `grep -q`.
    Probe,
    /// A `test` of strings, which often only picks what to print.
    Guard,
}

impl Role {
    /// Whether it examines or builds the work, so that masking it matters.
    pub fn is_real(self) -> bool {
        matches!(self, Role::Work | Role::Verifier(_))
    }
}

const LINTERS: &[&str] = &[
    "actionlint",
    "bandit",
    "eslint",
    "flake8",
    "golangci-lint",
    "hadolint",
    "markdownlint",
    "mypy",
    "oxlint",
    "phpstan",
    "pycodestyle",
    "pyflakes",
    "pylint",
    "pyright",
    "rubocop",
    "shellcheck",
    "staticcheck",
    "stylelint",
    "svelte-check",
    "tsc",
    "vue-tsc",
    "yamllint",
];
const OTHER_TEST_RUNNERS: &[&str] = &["ava", "bats", "ctest", "nox", "phpunit", "rspec", "tox"];
pub const PACKAGE_MANAGERS: &[&str] = &["npm", "pnpm", "yarn", "bun"];
const TASK_RUNNERS: &[&str] = &[
    "biome",
    "cargo",
    "deno",
    "dotnet",
    "go",
    "gradle",
    "gradlew",
    "just",
    "make",
    "mix",
    "mvn",
    "mvnw",
    "playwright",
    "rake",
    "ruff",
    "swift",
    "task",
];

pub fn is_python(name: &str) -> bool {
    name.strip_prefix("python")
        .is_some_and(|version| version.chars().all(|c| c.is_ascii_digit() || c == '.'))
}

pub fn is_shell(name: &str) -> bool {
    matches!(name, "bash" | "sh" | "dash")
}

/// Options of launchers that take a value.
const LAUNCHER_OPTIONS: &[&str] = &[
    "--with",
    "--extra",
    "--group",
    "--python",
    "--package",
    "--project",
    "--directory",
    "--env-file",
    "--filter",
    "--workspace",
    "-u",
    "-s",
];

/// Drops the words of programs that only start another and pass its status on.
pub fn strip_launchers(words: &mut Vec<String>) {
    let mut rest = &words[..];
    loop {
        let second = rest.get(1).map_or("", String::as_str);
        let subcommand_end = || {
            rest.iter()
                .position(|word| Some(word.as_str()) == find_task(rest))
                .map(|index| index + 1)
        };
        let own = match (get_program_name(rest), second) {
            ("command", "-v" | "-V") => break,
            ("uv" | "poetry" | "pipenv" | "pdm" | "coverage", _)
                if find_task(rest) == Some("run") =>
            {
                subcommand_end().unwrap_or(2)
            }
            ("pnpm" | "npm" | "yarn" | "bundle", _)
                if matches!(find_task(rest), Some("exec" | "dlx")) =>
            {
                subcommand_end().unwrap_or(2)
            }
            (
                "env" | "command" | "nice" | "nohup" | "setsid" | "timeout" | "time" | "xvfb-run",
                _,
            ) => 1,
            ("npx" | "bunx" | "uvx" | "corepack" | "cross-env" | "c8" | "nyc", _) => 1,
            (python, "-m") if is_python(python) => 2,
            _ => break,
        };
        let mut next = own;
        while let Some(word) = rest.get(next) {
            if LAUNCHER_OPTIONS.contains(&word.as_str()) {
                next += 1;
            } else if !(word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
                || word.contains('='))
            {
                break;
            }
            next += 1;
        }
        if next >= rest.len() {
            break;
        }
        rest = &rest[next..];
    }
    let launchers = words.len() - rest.len();
    words.drain(..launchers);
}

/// For `bash -c SCRIPT`: the options that it sets, as arguments of `set`, and the script.
pub fn find_inline_script(words: &[String]) -> Option<(String, &str)> {
    if !is_shell(get_program_name(words)) || !has_letter(words, 'c') {
        return None;
    }
    let script =
        words.iter().skip(1).position(|word| !word.starts_with('-') && word != "pipefail")? + 1;
    let options = &words[..script];
    let errexit = has_letter(options, 'e').then_some("-e");
    let pipefail = options.iter().any(|word| word == "pipefail").then_some("-o pipefail");
    Some((errexit.into_iter().chain(pipefail).collect::<Vec<_>>().join(" "), &words[script]))
}

pub fn classify_role(words: &[String]) -> Role {
    let mentions = |text| words.iter().skip(1).any(|word| word.contains(text));
    let first = list_operands(words).next().unwrap_or("");
    match get_program_name(words) {
        "echo" | "printf" | "true" | ":" => Role::Print,
        "false" => Role::Fail,
        "exit" => Role::Exit(first.parse().ok()),
        "break" | "continue" => Role::Jump,
        "" | "export" | "set" | "unset" | "local" | "declare" | "readonly" | "umask" | "ulimit"
        | "sleep" | "yes" | "seq" | "pwd" | "date" | "env" | "id" | "whoami" | "uname"
        | "hostname" | "popd" | "disown" | "sync" | "mktemp" | "basename" | "dirname" => {
            Role::Setup
        }
        "wait" if words.len() == 1 => Role::Setup,
        "cd" if matches!(first, "" | "..") => Role::Setup,
        "rm" if has_letter(words, 'f') => Role::Setup,
        "mkdir" if has_letter(words, 'p') => Role::Setup,
        "cd" | "pushd" | "mkdir" | "touch" | "rm" | "rmdir" | "cp" | "mv" | "ln" | "chmod"
        | "mkfifo" | "kill" | "wait" | "read" | "dd" => Role::FallibleSetup,
        "source" | "." if ["activate", "env", "nvm.sh"].iter().any(|end| first.ends_with(end)) => {
            Role::FallibleSetup
        }
        "trap" if !mentions("exit") && !mentions("ERR") => Role::Setup,
        "source" | "." | "eval" | "trap" | "exec" | "shopt" | "alias" | "builtin" => {
            Role::DynamicCode
        }
        "tee" | "tr" => Role::Filter,
        "sort"
            if has_letter(words, 'c')
                || has_letter(words, 'C')
                || has_option(words, &["--check"]) =>
        {
            Role::Work
        }
        "cat" | "head" | "tail" | "wc" | "sort" | "uniq" | "nl" | "tac" | "rev" | "column"
        | "fold" | "less" | "more" | "cut" => filter_unless(list_operands(words).any(is_file)),
        "awk" | "gawk" => filter_unless(
            mentions("exit") || has_letter(words, 'f') || list_operands(words).count() > 1,
        ),
        "sed" => filter_unless(
            first.contains(['q', 'Q'])
                || has_letter(words, 'f')
                || list_operands(words).count() > 1,
        ),
        "test" | "[" | "[[" if !words[0].contains('/') => {
            let of_strings = |word: &String| !word.starts_with('-') || word == "-n" || word == "-z";
            let guard = words.iter().all(of_strings) && !mentions("$(");
            Role::Verifier(if guard { VerifierKind::Guard } else { VerifierKind::Probe })
        }
        "grep" | "egrep" | "fgrep" | "rg" | "diff"
            if has_letter(words, 'q') || has_option(words, &["--quiet"]) =>
        {
            Role::Verifier(VerifierKind::Probe)
        }
        "cmp" if has_letter(words, 's') => Role::Verifier(VerifierKind::Probe),
        "git" if first == "diff" && has_option(words, &["--quiet", "--exit-code"]) => {
            Role::Verifier(VerifierKind::Linter)
        }
        "jq" if has_letter(words, 'e') => Role::Verifier(VerifierKind::Linter),
        _ => classify_verifier(words).map_or(Role::Work, Role::Verifier),
    }
}

fn is_file(operand: &str) -> bool {
    operand.len() > 1
        && !operand.starts_with(|c: char| c.is_ascii_digit())
        && !operand.starts_with("/dev/")
}

fn filter_unless(can_fail: bool) -> Role {
    if can_fail { Role::Work } else { Role::Filter }
}

fn classify_verifier(words: &[String]) -> Option<VerifierKind> {
    if let Some(runner) = detect_runner(words) {
        return Some(VerifierKind::Tests(Some(runner)));
    }
    if has_option(words, &["--version", "--help", "--fix", "--write", "--init", "--exit-zero"]) {
        return None;
    }
    let program = get_program_name(words);
    if LINTERS.contains(&program) || has_option(words, &["--check"]) {
        return Some(VerifierKind::Linter);
    }
    if OTHER_TEST_RUNNERS.contains(&program) {
        return Some(VerifierKind::Tests(None));
    }
    let is_monorepo_task = matches!(program, "turbo" | "nx" | "lerna")
        || program == "yarn" && matches!(find_task(words), Some("workspace" | "workspaces"));
    if is_monorepo_task {
        // As in `turbo run build web#test`, `nx run app:test` and `nx run-many --targets=lint,test`.
        let mut names = words.iter().flat_map(|word| word.split(['=', ',', ':', '#']));
        return names.any(|name| name == "test").then_some(VerifierKind::Tests(None));
    }
    if !PACKAGE_MANAGERS.contains(&program) && !TASK_RUNNERS.contains(&program) {
        return None;
    }
    let task = find_task(words)?;
    if matches!(task, "test:types" | "test:typecheck" | "test:lint" | "test:format") {
        return Some(VerifierKind::Linter);
    }
    match task.split([':', '-']).next()? {
        "test" | "tests" | "t" | "verify" => Some(VerifierKind::Tests(None)),
        "lint" | "typecheck" | "check" | "clippy" | "vet" if !task.ends_with("fix") => {
            Some(VerifierKind::Linter)
        }
        // `pnpm vitest` runs the script of that name if there is one, and otherwise the program.
        _ if PACKAGE_MANAGERS.contains(&program) => {
            let index = words.iter().skip(1).position(|word| word == task)? + 1;
            let runs_tests = matches!(classify_verifier(&words[index..])?, VerifierKind::Tests(_));
            runs_tests.then_some(VerifierKind::Tests(None))
        }
        _ => None,
    }
}

/// Options of package managers and `make` whose value is the directory or package to work in.
const TARGET_OPTIONS: &[&str] = &[
    "-C",
    "--prefix",
    "--dir",
    "--cwd",
    "--directory",
    "--filter",
    "--workspace",
    "--project",
    "-w",
    "-f",
    "-F",
];

/// The task or subcommand that a package manager or task runner runs.
pub fn find_task(words: &[String]) -> Option<&str> {
    let is_task = |(before, word): &(&String, &String)| {
        let runs_script = PACKAGE_MANAGERS.contains(&get_program_name(words))
            && matches!(word.as_str(), "run" | "run-script");
        !word.starts_with(['-', '+'])
            && !word.contains('=')
            && !runs_script
            && !TARGET_OPTIONS.contains(&before.as_str())
    };
    words.iter().zip(words.iter().skip(1)).find(is_task).map(|(_, word)| word.as_str())
}
