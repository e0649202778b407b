//! Rewrites a command so that a failure of its real work is its exit status.

use super::arguments;
use super::command_tree::{CommandTree, Link};
use super::programs::{Role, VerifierKind};

pub enum Rewrite {
    Single(String),
    /// One condition only selected what to print, so either of its results may be the intended one.
    Both {
        positive: String,
        negated: String,
    },
    /// Several conditions did.
    Ambiguous,
}

/// `None` where the command contains syntax that cannot be rewritten.
pub fn rewrite_unmasked(tree: &CommandTree) -> Option<Rewrite> {
    let write = |negates| {
        let mut writer = Writer { negates, pipefail: false, condition_count: 0 };
        let text = writer.write(tree)?;
        let prefix = if writer.pipefail { "set -o pipefail; " } else { "" };
        Some((format!("{prefix}{text}"), writer.condition_count))
    };
    Some(match write(false)? {
        (text, 0) => Rewrite::Single(text),
        (positive, 1) => Rewrite::Both { positive, negated: write(true)?.0 },
        _ => Rewrite::Ambiguous,
    })
}

struct Writer {
    /// Whether to negate each condition that only selected what to print.
    negates: bool,
    pipefail: bool,
    condition_count: usize,
}

impl Writer {
    fn write(&mut self, tree: &CommandTree) -> Option<String> {
        match tree {
            CommandTree::Call(call) if call.role == Role::Print && !call.embedded.is_empty() => {
                let conditions = call.embedded.iter().map(|tree| self.write_condition(tree));
                Some(conditions.collect::<Option<Vec<_>>>()?.join(" && "))
            }
            CommandTree::Call(call) => Some(call.text.clone()),
            CommandTree::Not(inner) => Some(format!("! {}", self.part(inner)?)),
            CommandTree::Pipe(stages) => self.pipe(stages),
            CommandTree::Chain(links) => self.chain(links),
            CommandTree::List(items) => self.all(items),
            CommandTree::Shell(inner) => self.write(inner),
            CommandTree::Background(inner) if has_verifier(inner) => self.write(inner),
            CommandTree::Subshell(inner) => Some(format!("({})", self.write(inner)?)),
            CommandTree::If { branches, otherwise } => match &branches[..] {
                [(condition, body)]
                    if body.only_prints()
                        && otherwise.as_deref().is_none_or(CommandTree::only_prints) =>
                {
                    self.write_condition(condition)
                }
                _ => None,
            },
            CommandTree::For { header, body, .. } => {
                Some(format!("{header}; do {} || exit 1; done", self.write(body)?))
            }
            CommandTree::Background(_) | CommandTree::While { .. } | CommandTree::Opaque(_) => None,
        }
    }

    /// Writes `tree` so that it stays one command next to an operator.
    fn part(&mut self, tree: &CommandTree) -> Option<String> {
        let text = self.write(tree)?;
        let several = matches!(
            tree,
            CommandTree::Chain(_)
                | CommandTree::List(_)
                | CommandTree::Shell(_)
                | CommandTree::If { .. }
        );
        Some(if several { format!("{{ {text}; }}") } else { text })
    }

    fn all(&mut self, items: &[CommandTree]) -> Option<String> {
        let mut parts = Vec::new();
        for (index, item) in items.iter().enumerate() {
            let is_status_printed = items.get(index + 1).is_some_and(|next| {
                next.only_prints() && next.list_calls().iter().any(|call| call.text.contains("$?"))
            });
            let text = if is_status_printed && is_search(item) {
                self.write_condition(item)?
            } else {
                self.write(item)?
            };
            let has_or = text.contains(" || ")
                && !matches!(item, CommandTree::For { .. } | CommandTree::Call(_));
            parts.push(if has_or { format!("{{ {text}; }}") } else { text });
        }
        Some(parts.join(" && "))
    }

    fn chain(&mut self, links: &[(Link, CommandTree)]) -> Option<String> {
        let discards_status = |tree: &CommandTree| {
            let calls = tree.list_calls();
            calls
                .iter()
                .all(|call| matches!(call.role, Role::Print | Role::Setup | Role::Exit(Some(0))))
        };
        let mut text = String::new();
        let mut rest = links;
        while let [(link, tree), following @ ..] = rest {
            let handler_count = following.iter().take_while(|(_, it)| discards_status(it)).count();
            let handlers = &following[..handler_count];
            // What follows the last `||` runs on both results, and stays.
            let last_or = handlers.iter().rposition(|(link, _)| *link == Link::Or);
            let dropped_count = match last_or {
                Some(index) if !is_fallible_setup(tree) => index + 1,
                None if is_search(tree) && handlers.iter().all(|(_, it)| it.only_prints()) => {
                    handler_count
                }
                _ => 0,
            };
            if !text.is_empty() {
                text += if *link == Link::And { " && " } else { " || " };
            }
            // `make || true` can only mean that `make` should succeed.
            let is_condition = dropped_count > 1 || dropped_count == 1 && is_search(tree);
            text += &if is_condition { self.write_condition(tree)? } else { self.part(tree)? };
            rest = &following[dropped_count..];
        }
        Some(text)
    }

    /// Writes a condition that only selected what to print.
    fn write_condition(&mut self, condition: &CommandTree) -> Option<String> {
        self.condition_count += 1;
        match condition {
            _ if !self.negates => self.part(condition),
            CommandTree::Not(inner) => self.part(inner),
            _ => Some(format!("! {}", self.part(condition)?)),
        }
    }

    fn pipe(&mut self, stages: &[CommandTree]) -> Option<String> {
        let filter = |stage: &CommandTree| match stage {
            CommandTree::Call(call) if call.role == Role::Filter => {
                Some(arguments::get_program_name(&call.words).to_owned())
            }
            _ => None,
        };
        let filters: Vec<_> = stages[1..].iter().rev().map_while(filter).collect();
        // Under pipefail, `head` would fail a good run by closing the pipe early.
        let stage_count = if filters.iter().any(|name| name == "head") {
            stages.len() - filters.len()
        } else {
            stages.len()
        };
        // A search whose matches are only displayed may be expected to find none.
        if !filters.is_empty() && is_search(&stages[stages.len() - filters.len() - 1]) {
            return self.write_condition(&CommandTree::Pipe(
                stages[..stages.len() - filters.len()].to_vec(),
            ));
        }
        let text = stages[..stage_count]
            .iter()
            .map(|stage| self.part(stage))
            .collect::<Option<Vec<_>>>()?
            .join(" | ");
        self.pipefail |= stage_count == stages.len() && !filters.is_empty();
        Some(text)
    }
}

fn has_verifier(tree: &CommandTree) -> bool {
    tree.list_calls().iter().any(|call| matches!(call.role, Role::Verifier(_)))
}

fn is_fallible_setup(tree: &CommandTree) -> bool {
    tree.list_calls().iter().all(|call| call.role == Role::FallibleSetup)
}

/// Whether `tree` ends with a query for which both results are ordinary, such as `grep` or `test`.
pub fn is_search(tree: &CommandTree) -> bool {
    match tree {
        CommandTree::Call(call) => {
            matches!(call.role, Role::Verifier(VerifierKind::Probe | VerifierKind::Guard))
                || matches!(
                    arguments::get_program_name(&call.words),
                    "grep" | "egrep" | "fgrep" | "rg" | "ls" | "diff" | "cmp" | "pgrep"
                )
        }
        CommandTree::Not(inner) | CommandTree::Subshell(inner) => is_search(inner),
        CommandTree::Pipe(stages) => stages.last().is_some_and(is_search),
        CommandTree::Chain(links) => links.last().is_some_and(|(_, tree)| is_search(tree)),
        _ => false,
    }
}
