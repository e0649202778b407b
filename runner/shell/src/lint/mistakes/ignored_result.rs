//! Finds a command whose result is only printed, where nothing reads the output.

use super::printed_result::{Remedy, StatusUse, classify_printed_result};
use crate::lint::arguments::get_program_name;
use crate::lint::command_tree::{Call, CommandTree, Link};
use crate::lint::ignored_status::CheckedOutputs;
use crate::lint::programs::{Role, VerifierKind};

/// The reason and the remedy for the first such command in `tree`.
pub fn find_ignored_result(tree: &CommandTree, checked: CheckedOutputs) -> Option<String> {
    let reads_stage_status = tree
        .list_calls()
        .iter()
        .any(|call| call.text.contains("pipefail") || call.text.contains("PIPESTATUS"));
    // With `tests`, the report decides, and the last command may only log.
    let status_use = if checked.tests { StatusUse::Sequence } else { StatusUse::Decision };
    let analyzer = Analyzer { is_output_checked: checked.output, reads_stage_status };
    match tree {
        // Next to other commands, such an `echo` only logs.
        CommandTree::Call(call) if call.role == Role::Print && !call.redirected => {
            call.embedded.iter().find_map(|tree| analyzer.walk(tree, status_use))
        }
        _ => analyzer.walk(tree, status_use),
    }
}

struct Analyzer {
    is_output_checked: bool,
    /// The script reads the status of a pipeline's earlier stages.
    reads_stage_status: bool,
}

impl Analyzer {
    fn walk(&self, tree: &CommandTree, status_use: StatusUse) -> Option<String> {
        match tree {
            CommandTree::Call(call) => self.inspect_pipeline(&[call], status_use),
            CommandTree::Not(inner) => self.walk(inner, StatusUse::Decision),
            CommandTree::Pipe(stages) => {
                let calls = stages.iter().map(|stage| match stage {
                    CommandTree::Call(call) => Some(&**call),
                    _ => None,
                });
                match calls.collect::<Option<Vec<_>>>() {
                    Some(calls) => self.inspect_pipeline(&calls, status_use),
                    None => self.walk(stages.last()?, status_use),
                }
            }
            CommandTree::Chain(links) => {
                let last_effect = links.iter().rposition(|(_, tree)| tree.has_effect());
                let last_or =
                    links.iter().rposition(|(link, tree)| *link == Link::Or && has_exit(tree));
                links.iter().enumerate().find_map(|(index, (_, tree))| {
                    let status_use = if last_or == Some(index + 1) {
                        StatusUse::Decision
                    } else if last_effect > Some(index) {
                        StatusUse::Guard
                    } else {
                        status_use
                    };
                    self.walk(tree, status_use)
                })
            }
            CommandTree::List(items) => {
                let last_effect = items.iter().rposition(CommandTree::has_effect);
                items.iter().enumerate().find_map(|(index, item)| {
                    let is_last = last_effect <= Some(index);
                    self.walk(item, if is_last { status_use } else { StatusUse::Sequence })
                })
            }
            CommandTree::Subshell(inner)
            | CommandTree::Shell(inner)
            | CommandTree::For { body: inner, .. }
            | CommandTree::While { body: inner, .. } => self.walk(inner, status_use),
            CommandTree::If { branches, otherwise } => {
                let parts = branches.iter().flat_map(|(condition, body)| {
                    [(condition, StatusUse::Decision), (body, status_use)]
                });
                let mut parts = parts.chain(otherwise.as_deref().map(|body| (body, status_use)));
                parts.find_map(|(tree, status_use)| self.walk(tree, status_use))
            }
            CommandTree::Background(_) | CommandTree::Opaque(_) => None,
        }
    }

    fn inspect_pipeline(&self, stages: &[&Call], status_use: StatusUse) -> Option<String> {
        let last_stage = stages.last()?;
        let is_discarded = last_stage.redirects.iter().any(|redirect| {
            matches!(redirect.to_string().as_str(), "> /dev/null" | "1> /dev/null" | "&> /dev/null")
        });
        let is_saved = last_stage.redirected
            || status_use < StatusUse::Decision
                && stages.iter().any(|stage| get_program_name(&stage.words) == "tee");
        if !is_discarded && (is_saved || self.is_output_checked) {
            return None;
        }
        // The output of this stage reaches nothing but filters.
        let source_index = stages.iter().rposition(|stage| stage.role != Role::Filter).unwrap_or(0);
        let source = stages[source_index];
        let is_status_decisive = self.reads_stage_status
            || matches!(source.role, Role::Verifier(VerifierKind::Tests(_) | VerifierKind::Linter));
        let inspects_filters = source.role.is_real() && !is_status_decisive;
        let end_index = if inspects_filters { stages.len() } else { source_index + 1 };
        let (call, result) = stages[source_index..end_index].iter().rev().find_map(|call| {
            let result = classify_printed_result(&call.words, is_discarded)?;
            (source.role.is_real() && status_use >= result.min_use).then_some((call, result))
        })?;
        let texts: Vec<_> = stages.iter().map(|stage| stage.text.as_str()).collect();
        let text = texts.join(" | ").replace(" > /dev/null", "");
        let remedy = match result.remedy {
            Remedy::TestOutput => format!(
                "write `test -z \"$({text})\"` if it must print nothing, or `test -n \"$({text})\"` if it must print something"
            ),
            Remedy::CompareCount => format!(
                "write `test \"$({text})\" -eq 0` if the count must be zero, or `test \"$({text})\" -ge 1` if it must not"
            ),
            Remedy::Advice(advice) => advice.to_owned(),
        };
        Some(format!(
            "`{}` exits 0 whatever its result is; {remedy}, or set expect_stdout or expect_line",
            call.text
        ))
    }
}

fn has_exit(tree: &CommandTree) -> bool {
    tree.list_calls().iter().any(|call| matches!(call.role, Role::Exit(_) | Role::Fail))
}
