//! Lists the commands that no watched status can decide, because they handle their own failure.

use super::command_tree::{CommandTree, Link};
use super::programs::{Role, VerifierKind};
use super::rewrite::is_search;

/// The commands of `tree` in which a verifier only selects what to print. Before the last command,
/// a single handler such as `|| true` is the author's choice, so only `&& echo A || echo B` counts.
pub fn list_discarded_conditions(tree: &CommandTree, is_last: bool) -> Vec<&CommandTree> {
    let is_discarded = match tree {
        CommandTree::List(items) => {
            let last_effect = items.iter().rposition(CommandTree::has_effect);
            let items = items.iter().enumerate().flat_map(|(index, item)| {
                list_discarded_conditions(item, is_last && last_effect == Some(index))
            });
            return items.collect();
        }
        CommandTree::Subshell(inner)
        | CommandTree::Shell(inner)
        | CommandTree::For { body: inner, .. } => {
            return list_discarded_conditions(inner, is_last);
        }
        CommandTree::Chain(links) => match &links[..] {
            [.., (_, condition), (Link::And, first), (Link::Or, second)]
                if !first.has_effect() && !second.has_effect() =>
            {
                is_last || has_verifier(condition)
            }
            [.., (_, condition), (Link::Or, handler)] => {
                let has_message = handler
                    .list_calls()
                    .iter()
                    .any(|call| call.role == Role::Print && call.words.len() > 1);
                is_last
                    && !handler.has_effect()
                    && (has_verifier(condition) || has_message && is_search(condition))
            }
            _ => false,
        },
        CommandTree::If { branches, otherwise: Some(otherwise) } => {
            is_last
                && !otherwise.has_effect()
                && !branches.iter().any(|(_, body)| body.has_effect())
        }
        _ => false,
    };
    Vec::from_iter(is_discarded.then_some(tree))
}

fn has_verifier(tree: &CommandTree) -> bool {
    let calls = tree.list_calls();
    calls
        .iter()
        .any(|call| matches!(call.role, Role::Verifier(kind) if kind != VerifierKind::Guard))
}
