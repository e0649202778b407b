//! Finds an `expect_exit` that a command can never produce.

use crate::lint::arguments::get_program_name;
use crate::lint::command_tree::{Call, CommandTree, Link};
use crate::lint::programs::Role;

/// The reason and the remedy, if `tree` provably never exits with `expect_exit`. A command that
/// never exits 0, such as `false`, is a usual placeholder, and is accepted.
pub fn find_unreachable_exit(tree: &CommandTree, expect_exit: u8) -> Option<String> {
    let may_end_shell = |call: &&Call| {
        matches!(call.role, Role::DynamicCode | Role::Exit(None))
            || call.role == Role::Exit(Some(expect_exit))
            || matches!(get_program_name(&call.words), "set" | "kill" | "trap")
            || ["${", "$((", "$$"].iter().any(|expansion| call.text.contains(expansion))
    };
    let can_end = match tree {
        _ if expect_exit != 0 => can_end_with(tree, expect_exit),
        // As in `! grep x f | head`.
        CommandTree::Not(inner) if matches!(**inner, CommandTree::Pipe(_)) => {
            can_end_with(inner, 1)
        }
        _ => true,
    };
    let is_reachable = can_end || tree.has_opaque() || tree.list_calls().iter().any(may_end_shell);
    (!is_reachable).then(|| {
        format!(
            "the command can never exit {expect_exit}, so the check can never pass; change `expect_exit`, or end the command with the program whose status is expected (`!` gives 0 or 1, and a pipeline gives its last stage's status)"
        )
    })
}

/// Whether the last command of `tree` can give the non-zero `status`.
fn can_end_with(tree: &CommandTree, status: u8) -> bool {
    let can_end = |tree: &CommandTree| can_end_with(tree, status);
    match tree {
        CommandTree::Call(call) => can_return(call, status),
        CommandTree::Not(_) => status == 1,
        CommandTree::Pipe(parts) | CommandTree::List(parts) => parts.last().is_some_and(can_end),
        CommandTree::Chain(links) => links.iter().fold(false, |is_possible, (link, tree)| {
            is_possible && *link == Link::And || can_end(tree)
        }),
        CommandTree::Background(_) => false,
        CommandTree::Subshell(inner) | CommandTree::Shell(inner) => can_end(inner),
        CommandTree::If { branches, otherwise } => {
            branches.iter().map(|(_, body)| body).chain(otherwise.as_deref()).any(can_end)
        }
        CommandTree::For { body, .. } | CommandTree::While { body, .. } => can_end(body),
        CommandTree::Opaque(_) => true,
    }
}

fn can_return(call: &Call, status: u8) -> bool {
    // A launcher such as `timeout` has statuses of its own.
    let has_launcher = call.source_words.len() > call.words.len();
    // A redirection that fails gives 1.
    let may_fail_to_open = status == 1 && (call.redirected || !call.redirects.is_empty());
    if has_launcher || may_fail_to_open {
        return true;
    }
    // From 126, a status means a program that cannot start, or a signal.
    let is_abnormal = status >= 126;
    match call.words.first().map_or("", String::as_str) {
        "true" | ":" | "echo" | "exit" => false,
        "false" => status == 1,
        "test" | "[" => status <= 2,
        "grep" | "egrep" | "fgrep" | "rg" | "diff" | "cmp" => status <= 2 || is_abnormal,
        "cat" | "head" | "tail" | "wc" if call.role == Role::Filter && call.has_input => {
            is_abnormal
        }
        _ => true,
    }
}
