//! Finds a test runner, linter or probe whose exit status is ignored.

use super::arguments;
use super::command_tree::{Call, CommandTree, Link};
use super::programs::{Role, VerifierKind};
use super::statuses::Options;

/// What a check verifies besides its exit status.
#[derive(Clone, Copy, Default)]
pub struct CheckedOutputs {
    pub output: bool,
    pub tests: bool,
}

/// How the script uses a command's status.
#[derive(Clone, Copy)]
struct StatusUsage {
    used: bool,
    /// Bash ignores `set -e` here.
    tested: bool,
    /// It is what a `&&` or `||` decides on.
    selects_branch: bool,
    negated: bool,
}

const USED: StatusUsage =
    StatusUsage { used: true, tested: false, selects_branch: false, negated: false };

/// The first verifier in `tree` that can fail without any effect on the check.
pub fn find(tree: &CommandTree, checked: CheckedOutputs) -> Option<&Call> {
    let reads_job_status = tree.list_calls().iter().any(|call| {
        call.text.contains("PIPESTATUS")
            || arguments::get_program_name(&call.words) == "wait" && call.words.len() > 1
    });
    Analyzer { options: Options::default(), checked, reads_job_status }.walk(tree, USED)
}

struct Analyzer {
    options: Options,
    checked: CheckedOutputs,
    /// The script reads the status of pipeline stages or background jobs.
    reads_job_status: bool,
}

impl Analyzer {
    fn walk<'a>(&mut self, tree: &'a CommandTree, usage: StatusUsage) -> Option<&'a Call> {
        let checked =
            StatusUsage { used: usage.used || self.options.errexit && !usage.tested, ..usage };
        match tree {
            CommandTree::Call(call) => {
                self.options.update(call);
                (!checked.used && self.is_significant(call, usage)).then_some(call)
            }
            CommandTree::Not(inner) => {
                self.walk(inner, StatusUsage { tested: true, negated: true, ..usage })
            }
            CommandTree::Pipe(stages) => self.pipe(stages, checked),
            CommandTree::Chain(links) => self.chain(links, usage),
            CommandTree::List(items) => items.iter().enumerate().find_map(|(index, item)| {
                let used = items
                    .get(index + 1)
                    .map_or(usage.used, |next| reads_previous_status(next, usage.used));
                self.walk(item, StatusUsage { used, ..usage })
            }),
            CommandTree::Background(inner) => self.walk_subshell(
                inner,
                self.options,
                StatusUsage { used: self.reads_job_status, tested: true, ..USED },
            ),
            CommandTree::Subshell(inner) => self.walk_subshell(inner, self.options, checked),
            CommandTree::Shell(inner) => self.walk_subshell(
                inner,
                Options::default(),
                StatusUsage { tested: false, ..checked },
            ),
            CommandTree::If { branches, otherwise } => {
                let bodies = branches.iter().map(|(_, body)| body).chain(otherwise.as_deref());
                bodies.into_iter().find_map(|body| self.walk(body, usage))
            }
            CommandTree::For { repeats, body, .. } => {
                self.walk(body, StatusUsage { used: usage.used && !repeats, ..usage })
            }
            CommandTree::While { condition, body } if condition.reads_lines() => {
                self.walk(body, StatusUsage { used: false, ..usage })
            }
            CommandTree::While { .. } => None,
            CommandTree::Opaque(_) => {
                self.options = Options::UNKNOWN;
                None
            }
        }
    }

    /// Walks a shell of its own, whose options do not outlive it.
    fn walk_subshell<'a>(
        &mut self,
        tree: &'a CommandTree,
        options: Options,
        usage: StatusUsage,
    ) -> Option<&'a Call> {
        Analyzer { options, ..*self }.walk(tree, usage)
    }

    fn pipe<'a>(&mut self, stages: &'a [CommandTree], usage: StatusUsage) -> Option<&'a Call> {
        let is_filter = |stage: &CommandTree| matches!(stage, CommandTree::Call(call) if call.role == Role::Filter);
        let last_reader = stages.iter().rposition(|stage| !is_filter(stage));
        stages.iter().enumerate().find_map(|(index, stage)| {
            let last = index + 1 == stages.len();
            let used = last_reader > Some(index)
                || self.reads_job_status
                || usage.used && (last || self.options.pipefail);
            self.walk_subshell(
                stage,
                self.options,
                StatusUsage { used, tested: usage.tested || !last, ..usage },
            )
        })
    }

    fn chain<'a>(
        &mut self,
        links: &'a [(Link, CommandTree)],
        usage: StatusUsage,
    ) -> Option<&'a Call> {
        let last_effect = links
            .iter()
            .rposition(|(_, tree)| !tree.only_prints() || self.has_checked_output(tree));
        let last_or = links.iter().rposition(|(link, _)| *link == Link::Or);
        links.iter().enumerate().find_map(|(index, (_, tree))| {
            let selects_branch = index + 1 < links.len();
            let used = last_effect > Some(index) || usage.used && last_or <= Some(index);
            self.walk(
                tree,
                StatusUsage {
                    used,
                    tested: usage.tested || selects_branch,
                    selects_branch,
                    ..usage
                },
            )
        })
    }

    /// Whether the output of `tree` has an expectation.
    fn has_checked_output(&self, tree: &CommandTree) -> bool {
        self.checked.output && tree.list_calls().iter().any(|call| call.words.len() > 1)
    }

    fn is_significant(&self, call: &Call, usage: StatusUsage) -> bool {
        let is_output_checked = self.checked.output && !call.text.contains("> /dev/null");
        match call.role {
            Role::Verifier(VerifierKind::Tests(_)) => !is_output_checked && !self.checked.tests,
            Role::Verifier(VerifierKind::Linter) => !is_output_checked,
            Role::Verifier(VerifierKind::Probe) => true,
            Role::Verifier(VerifierKind::Guard) => !usage.selects_branch,
            Role::Work => usage.negated && !is_output_checked,
            _ => false,
        }
    }
}

/// Whether `next` reads the status of the command before it.
fn reads_previous_status(next: &CommandTree, is_status_used: bool) -> bool {
    match next.list_calls().first() {
        _ if next.has_opaque() => true,
        Some(call) if call.role == Role::Exit(None) && call.words.len() == 1 => is_status_used,
        Some(call) => ["$?", "${?}", "PIPESTATUS"].iter().any(|status| call.text.contains(status)),
        None => false,
    }
}
