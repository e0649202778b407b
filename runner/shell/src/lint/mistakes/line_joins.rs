//! Decides whether a line break that became a space had separated two commands.

use brush_parser::Token;

use crate::compile;
use crate::lint::arguments::get_program_name;
use crate::lint::command_tree::unquote;
use crate::lint::programs::{self, PACKAGE_MANAGERS, Role};

/// Programs that start a command, and that `classify_role` does not know without arguments.
const PROGRAMS: &[&str] = &[
    "!", "bash", "black", "cargo", "cmake", "cmp", "curl", "deno", "diff", "dotnet", "egrep",
    "find", "git", "go", "gofmt", "gradle", "grep", "jq", "just", "ls", "make", "mvn", "node",
    "npx", "pip", "poetry", "prettier", "rg", "ruff", "sh", "uv", "uvx",
];
/// Programs and options that take a command among their arguments.
const LAUNCHERS: &[&str] = &[
    "bunx", "command", "docker", "env", "exec", "-exec", "nice", "nix", "npx", "podman", "ssh",
    "sudo", "time", "timeout", "uv", "uvx", "which", "xargs", "xvfb-run", "poetry", "pipenv",
    "pip", "install", "add",
];
/// Reserved words that a command follows.
const KEYWORDS: &[&str] = &["!", "{", "do", "elif", "else", "if", "then", "until", "while"];

/// The index of the first of `offsets` that joins two commands. Each is the byte offset in `source`
/// of a space that replaced a line break, in ascending order.
pub fn find_joined_commands(source: &str, offsets: &[usize]) -> Option<usize> {
    // This also bounds the tokenizer's recursion.
    compile::parse(source).ok()?.program()?;
    let tokens = brush_parser::uncached_tokenize_str(source, &Default::default()).ok()?;
    let get_start = |token: &Token| token.location().start.byte_offset;
    let get_end = |token: &Token| token.location().end.byte_offset;
    offsets.iter().position(|&offset| {
        let (before, after) = tokens.split_at(tokens.partition_point(|it| get_start(it) <= offset));
        let previous_end = before.last().map_or(0, get_end);
        let Some(gap) = source.get(previous_end..offset) else {
            // Inside a word, a line continuation becomes an escaped space.
            return source[..offset].ends_with('\\');
        };
        if gap.rsplit('\n').next().is_some_and(|line| line.contains('#')) {
            return !source[offset..].trim_start().starts_with('#');
        }
        let is_word = |token: &&Token| matches!(token, Token::Word(..));
        let read_word = |token: &Token| unquote(token.to_str());
        const MAX_WORDS: usize = 64;
        let start_index = before.iter().rposition(is_separator).map_or(0, |index| index + 1);
        let previous = before[start_index..].iter().take(MAX_WORDS).map(read_word);
        let previous: Vec<_> =
            previous.skip_while(|word| KEYWORDS.contains(&word.as_str())).collect();
        let next: Vec<_> =
            after.iter().take_while(is_word).take(MAX_WORDS).map(read_word).collect();
        let is_quoted = after.first().is_some_and(|it| it.to_str().starts_with(['\'', '"']));
        !is_quoted && starts_new_command(&previous, &next)
    })
}

fn is_separator(token: &Token) -> bool {
    matches!(token, Token::Operator(operator, _) if !operator.contains(['<', '>']))
}

/// Whether `next` reads as a command, and not as more arguments of `previous`.
fn starts_new_command(previous: &[String], next: &[String]) -> bool {
    let (Some(last_word), Some(name)) = (previous.last(), next.first()) else {
        return false;
    };
    let program = get_program_name(previous);
    let is_next_export = program == "export" && next.iter().all(|word| word.contains('='));
    if name.starts_with('-') || is_next_export || matches!(program, "for" | "case" | "[[") {
        return false;
    }
    // These ignore extra arguments, so the second command would be lost without an error.
    if matches!(program, "echo" | "export" | "set" | "cd" | "true" | ":") {
        return previous.len() > 1 || matches!(program, "true" | ":");
    }
    if *name == previous[0] {
        return true;
    }
    let mut launched = previous.to_vec();
    programs::strip_launchers(&mut launched);
    // A launcher that already has its command was stripped.
    let expects_command = previous.iter().all(|word| word.contains('='))
        || matches!(last_word.as_str(), "run" | "--" | "-m")
        || launched.iter().any(|word| LAUNCHERS.contains(&word.as_str()));
    // `cargo` then `test`, or `pytest -q` then `test`.
    let may_be_operand = name == "test"
        && next.get(1).is_none_or(|word| word.len() != 2 && !word.contains('$'))
        || previous.len() == 1
            && (PROGRAMS.contains(&program) || PACKAGE_MANAGERS.contains(&program))
            && program != "make"
        || last_word.starts_with('-')
            && next.len() == 1
            && !matches!(programs::classify_role(next), Role::Verifier(_));
    let is_program = PROGRAMS.contains(&name.as_str())
        || PACKAGE_MANAGERS.contains(&name.as_str())
        || programs::is_python(name)
        || name.starts_with("./") && previous[0].starts_with("./") && name.ends_with(".sh")
        || !name.contains('/') && name != "." && programs::classify_role(&next[..1]) != Role::Work;
    is_program && !expects_command && !may_be_operand
}
