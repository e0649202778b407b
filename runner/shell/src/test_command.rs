//! What a check's command shows about the tests that it will run.

use crate::lint::{self, Call, CommandTree, Link, Role, Runner, VerifierKind};

/// These may show a runner's old log, but run no test.
const READERS: &[&str] = &[
    "awk", "cat", "diff", "find", "git", "grep", "head", "jq", "ls", "rg", "sed", "sort", "tail",
    "wc",
];

/// These run scripts that the project defines.
const TASK_RUNNERS: &[&str] = &["just", "lerna", "make", "nx", "rake", "task", "turbo"];

#[derive(Debug, Clone, Default)]
pub struct TestCommand {
    pub may_run_tests: bool,
    /// It starts a runner, or a task whose name says that it runs tests.
    pub runs_tests: bool,
    /// It runs a script or task, behind which there may be any runner.
    pub may_start_any_runner: bool,
    /// The files that probably define those scripts and tasks, relative to the working directory.
    pub scripts: Vec<String>,
    pub may_run_nothing: bool,
    /// It succeeds only if each of its commands ran and succeeded.
    pub is_unconditional: bool,
    /// Some of what its commands print may not reach the check's output.
    pub is_filtered: bool,
    /// The runners that it starts by name.
    pub runners: Vec<Runner>,
    /// Those of them that are sure to print a summary.
    pub runners_with_summary: Vec<Runner>,
}

impl TestCommand {
    pub fn from_tree(tree: &CommandTree) -> TestCommand {
        let calls = tree.list_calls();
        let could_test = |call: &&&Call| match call.role {
            Role::Verifier(VerifierKind::Tests(_)) | Role::DynamicCode => true,
            Role::Work | Role::Verifier(VerifierKind::Linter) => {
                !READERS.contains(&lint::get_program_name(&call.words))
            }
            _ => false,
        };
        let named = || {
            calls.iter().filter_map(|call| Some((lint::detect_runner(&call.words)?, &call.words)))
        };
        let straight = is_straight(tree);
        let filtered = is_filtered(tree);
        TestCommand {
            may_run_tests: tree.has_opaque() || calls.iter().any(|call| could_test(&call)),
            runs_tests: calls
                .iter()
                .any(|call| matches!(call.role, Role::Verifier(VerifierKind::Tests(_)))),
            may_start_any_runner: tree.has_opaque()
                || calls.iter().filter(could_test).any(|call| may_start_any_runner(call)),
            scripts: calls
                .iter()
                .filter_map(|call| find_script(&call.words))
                .map(Into::into)
                .collect(),
            may_run_nothing: calls
                .iter()
                .filter(could_test)
                .any(|call| lint::may_run_nothing(&call.words)),
            is_unconditional: straight,
            is_filtered: filtered,
            runners: named().map(|(runner, _)| runner).collect(),
            runners_with_summary: named()
                .filter(|(runner, words)| {
                    straight && !filtered && (runner.always_prints_summary)(words)
                })
                .map(|(runner, _)| runner)
                .collect(),
        }
    }
}

fn may_start_any_runner(call: &Call) -> bool {
    match call.role {
        Role::Verifier(VerifierKind::Tests(runner)) => runner.is_none(),
        Role::DynamicCode => true,
        _ if is_task_without_tests(&call.words) => false,
        _ => {
            find_script(&call.words).is_some()
                || call.words.first().is_some_and(|program| program.starts_with('$'))
                || TASK_RUNNERS.contains(&lint::get_program_name(&call.words))
                || call.role == Role::Work && call.words.iter().any(|word| word.contains("test"))
        }
    }
}

/// Such a task gets no reporters. If it does run tests, their output is still parsed.
fn is_task_without_tests(words: &[String]) -> bool {
    const TASKS: &[&str] = &["build", "fmt", "format", "install", "lint", "typecheck"];
    let program = lint::get_program_name(words);
    let task = lint::find_task(words).and_then(|task| task.split([':', '-']).next());
    (lint::PACKAGE_MANAGERS.contains(&program) || TASK_RUNNERS.contains(&program))
        && task.is_some_and(|task| TASKS.contains(&task))
        && !words.iter().any(|word| word.contains("test"))
}

fn find_script(words: &[String]) -> Option<&str> {
    match lint::get_program_name(words) {
        "make" => Some("Makefile"),
        name if lint::PACKAGE_MANAGERS.contains(&name) => Some("package.json"),
        name if lint::is_shell(name) || matches!(name, "source" | ".") => {
            lint::list_operands(words).find(|word| *word != "pipefail")
        }
        _ => words
            .first()
            .map(String::as_str)
            .filter(|path| path.contains('/') && !path.starts_with('/')),
    }
}

pub(crate) fn is_straight(tree: &CommandTree) -> bool {
    let is_match = match tree {
        CommandTree::Call(call) => {
            !matches!(call.role, Role::Exit(_) | Role::DynamicCode) && !call.text.contains("$?")
        }
        CommandTree::Chain(links) => links.iter().all(|(link, _)| *link == Link::And),
        CommandTree::List(_)
        | CommandTree::Pipe(_)
        | CommandTree::Subshell(_)
        | CommandTree::Shell(_) => true,
        _ => false,
    };
    is_match && tree.list_children().into_iter().all(is_straight)
}

fn is_filtered(tree: &CommandTree) -> bool {
    let forwards_all_output = |stage: &CommandTree| matches!(stage, CommandTree::Call(call) if matches!(lint::get_program_name(&call.words), "tee" | "cat") && !call.redirected);
    let is_match = match tree {
        CommandTree::Call(call) => {
            let hides = call.redirected || call.text.contains("2> ");
            hides && call.role.is_real()
                || call
                    .embedded
                    .iter()
                    .any(|inner| !TestCommand::from_tree(inner).runners.is_empty())
        }
        CommandTree::Pipe(stages) => !stages.iter().skip(1).all(forwards_all_output),
        _ => false,
    };
    is_match || tree.list_children().into_iter().any(is_filtered)
}

/// The reason that a failing status of `tree` may not be due to known failures alone.
pub fn find_known_failures_conflict(tree: &CommandTree) -> Option<String> {
    let calls = tree.list_calls();
    if let Some(call) = calls
        .iter()
        .find(|call| lint::stops_early(&call.words) && matches!(call.role, Role::Verifier(_)))
    {
        return Some(format!(
            "`{}` stops at the first failure, so the other tests would not run",
            call.text
        ));
    }
    let real: Vec<_> = calls.iter().filter(|call| call.role.is_real()).collect();
    let tests = real
        .iter()
        .position(|call| matches!(call.role, Role::Verifier(VerifierKind::Tests(_))))
        .unwrap_or(0);
    let next = real.get(tests + 1)?;
    Some(format!(
        "a tolerated failure would hide what `{}` does; make that a check of its own",
        next.text
    ))
}
