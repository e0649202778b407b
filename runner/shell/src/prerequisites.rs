//! What a command needs from outside the workspace, whatever the workspace contains.

use crate::lint::{self, Call, CommandTree, Role, VerifierKind};
use crate::test_command::is_straight;

/// These run the next word that is no assignment or number, as the shell would.
const TRANSPARENT_LAUNCHERS: &[&str] = &["env", "exec", "nice", "nohup", "time", "timeout"];
/// These need not read their operands.
const NON_READERS: &[&str] = &["[", "[[", "echo", "ls", "mkdir", "printf", "rm", "stat", "test"];
/// These can install nothing.
const INERT_PROGRAMS: &[&str] = &["cd", "echo", "export", "grep", "mkdir", "printf", "set", "test"];

/// Something without which a command cannot succeed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prerequisite {
    pub kind: PrerequisiteKind,
    /// A program's name or an absolute path, with no character that bash interprets.
    pub name: String,
    /// Whether no earlier command of the same source can have provided it.
    pub is_initial: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PrerequisiteKind {
    /// A known test runner or linter on `PATH`.
    Verifier,
    /// Any other program on `PATH`.
    Program,
    /// The pytest package of the named interpreter.
    Pytest,
    /// The path of a program, a script or tests.
    Input,
    /// Any other path, which may be an output.
    Operand,
}

/// Lists the prerequisites of `source`. It lists none if a command in it is conditional, or can
/// change where programs are found.
pub fn list_prerequisites(source: &str) -> Vec<Prerequisite> {
    let tree = CommandTree::parse(source);
    let calls = tree.list_calls();
    let sets_variable = |name: &str| {
        let mut words = calls.iter().flat_map(|call| &call.source_words);
        words.any(|word| word.strip_prefix(name).is_some_and(|rest| rest.starts_with(['=', '+'])))
    };
    let is_source = |call: &&Call| call.words.first().is_some_and(|it| it == "source" || it == ".");
    if !is_straight(&tree) || sets_variable("PATH") || calls.iter().any(is_source) {
        return Vec::new();
    }
    let mut prerequisites = Vec::new();
    let mut is_initial = true;
    for call in &calls {
        is_initial &= call.embedded.is_empty();
        let found = list_for_call(call).into_iter();
        prerequisites.extend(found.map(|(kind, name)| Prerequisite { kind, name, is_initial }));
        is_initial &= !call.redirected
            && call.words.first().is_none_or(|name| INERT_PROGRAMS.contains(&name.as_str()));
    }
    if sets_variable("PYTHONPATH") {
        prerequisites.retain(|it| it.kind != PrerequisiteKind::Pytest);
    }
    prerequisites
}

fn list_for_call(call: &Call) -> Vec<(PrerequisiteKind, String)> {
    let is_prefix = |word: &String| {
        TRANSPARENT_LAUNCHERS.contains(&word.as_str())
            || word.contains('=')
            || word.starts_with(|first: char| first.is_ascii_digit())
    };
    let words: Vec<_> =
        call.source_words.iter().map(|word| lint::unquote(word)).skip_while(is_prefix).collect();
    let is_literal = |word: &str| {
        word.chars().all(|character| character.is_alphanumeric() || "+-./_".contains(character))
    };
    let Some(name) = words.first().filter(|_| call.predicates.is_empty()) else {
        return Vec::new();
    };
    let is_verifier =
        matches!(call.role, Role::Verifier(VerifierKind::Tests(_) | VerifierKind::Linter));
    let mut prerequisites = Vec::new();
    if is_literal(name) && name.starts_with(char::is_alphabetic) && !name.contains('/') {
        let kind = if is_verifier { PrerequisiteKind::Verifier } else { PrerequisiteKind::Program };
        prerequisites.push((kind, name.clone()));
        if lint::is_python(name) && words.get(1..3).is_some_and(|it| it == ["-m", "pytest"]) {
            prerequisites.push((PrerequisiteKind::Pytest, name.clone()));
        }
    }
    if NON_READERS.contains(&name.as_str()) {
        return prerequisites;
    }
    let runs_operand =
        is_verifier || lint::is_python(name) || lint::is_shell(name) || name == "node";
    // A path after any other word may be an option's value, or a script's argument.
    let is_switch = |word: &&String| ["-m", "-q", "-v", "-x", "pytest"].contains(&word.as_str());
    let operand_index = 1 + words[1..].iter().take_while(is_switch).count();
    for (index, word) in words.iter().enumerate() {
        if word.starts_with('/') && is_literal(word) {
            let is_input = index == 0 || runs_operand && index == operand_index;
            let kind = if is_input { PrerequisiteKind::Input } else { PrerequisiteKind::Operand };
            prerequisites.push((kind, word.clone()));
        }
    }
    prerequisites
}
