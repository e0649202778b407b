//! Every exit status that a command could end with. It errs towards more statuses, never fewer.

use std::collections::BTreeSet;

use super::arguments;
use super::command_tree::{Call, CommandTree, Link};
use super::programs::Role;

pub type Statuses = BTreeSet<u8>;

/// Represents any status, since callers only test whether a single status is certain.
const ANY: [u8; 3] = [0, 1, 2];

/// The shell options that carry a failure further, where they may be on.
#[derive(Clone, Copy, Default)]
pub struct Options {
    pub errexit: bool,
    pub pipefail: bool,
}

impl Options {
    pub const UNKNOWN: Options = Options { errexit: true, pipefail: true };

    pub fn update(&mut self, call: &Call) {
        if call.role == Role::DynamicCode {
            *self = Options::UNKNOWN;
        }
        if arguments::get_program_name(&call.words) != "set" {
            return;
        }
        let mut on = true;
        for word in &call.words[1..] {
            if word.starts_with(['-', '+']) {
                on = word.starts_with('-');
            }
            if word == "errexit" || word.starts_with(['-', '+']) && word.contains('e') {
                self.errexit = on;
            } else if word == "pipefail" {
                self.pipefail = on;
            }
        }
    }
}

/// The statuses of `tree`, assuming that the setup commands before its first real command succeed.
pub fn find_possible_statuses(tree: &CommandTree) -> Statuses {
    Analyzer { options: Options::default(), exits: Statuses::new(), has_seen_work: false }
        .walk_subshell(tree, false)
}

struct Analyzer {
    options: Options,
    /// The statuses with which the current shell may already have ended.
    exits: Statuses,
    has_seen_work: bool,
}

impl Analyzer {
    /// Walks `tree` as a shell of its own, which an `exit` inside it ends.
    fn walk_subshell(&mut self, tree: &CommandTree, tested: bool) -> Statuses {
        let options = self.options;
        let exits = std::mem::take(&mut self.exits);
        let mut statuses = self.walk(tree, tested);
        statuses.append(&mut self.exits);
        self.options = options;
        self.exits = exits;
        statuses
    }

    /// The statuses with which execution continues. Bash ignores `set -e` in a `tested` command.
    fn walk(&mut self, tree: &CommandTree, tested: bool) -> Statuses {
        let mut statuses = match tree {
            CommandTree::Call(call) => self.call(call),
            CommandTree::Pipe(stages) => self.pipe(stages, tested),
            CommandTree::Subshell(inner) => self.walk_subshell(inner, tested),
            CommandTree::Shell(inner) => {
                let outer = std::mem::take(&mut self.options);
                let statuses = self.walk_subshell(inner, false);
                self.options = outer;
                statuses
            }
            _ => return self.control(tree, tested),
        };
        if self.options.errexit && !tested {
            self.exits.extend(statuses.iter().filter(|&&status| status != 0));
            statuses.insert(0);
        }
        statuses
    }

    fn control(&mut self, tree: &CommandTree, tested: bool) -> Statuses {
        match tree {
            CommandTree::Not(inner) => {
                self.walk(inner, true).iter().map(|&status| u8::from(status == 0)).collect()
            }
            CommandTree::Chain(links) => self.chain(links, tested),
            CommandTree::List(items) => {
                let mut statuses = Statuses::from([0]);
                for item in items {
                    if !statuses.is_empty() {
                        statuses = self.walk(item, tested);
                    }
                }
                statuses
            }
            CommandTree::Background(inner) => {
                self.walk_subshell(inner, tested);
                [0].into()
            }
            CommandTree::If { branches, otherwise } => {
                let mut statuses = Statuses::new();
                for (condition, body) in branches {
                    self.walk(condition, true);
                    statuses.extend(self.walk(body, tested));
                }
                statuses
                    .extend(otherwise.as_ref().map_or([0].into(), |body| self.walk(body, tested)));
                statuses
            }
            CommandTree::For { body, .. } => {
                self.walk(body, tested).into_iter().chain([0]).collect()
            }
            CommandTree::While { condition, body } if condition.reads_lines() => {
                self.walk(body, tested).into_iter().chain([0]).collect()
            }
            // A loop that waits for something fails by its timeout.
            _ => {
                self.options = Options::UNKNOWN;
                self.exits.extend(ANY);
                ANY.into()
            }
        }
    }

    fn chain(&mut self, links: &[(Link, CommandTree)], tested: bool) -> Statuses {
        let mut statuses = Statuses::from([0]);
        for (index, (link, tree)) in links.iter().enumerate() {
            let runs = |status: &u8| (*status == 0) == (*link == Link::And);
            if statuses.iter().any(runs) {
                statuses.retain(|status| !runs(status));
                statuses.extend(self.walk(tree, tested || index + 1 < links.len()));
            }
        }
        statuses
    }

    fn pipe(&mut self, stages: &[CommandTree], tested: bool) -> Statuses {
        let mut statuses = Statuses::new();
        for stage in stages {
            if !self.options.pipefail {
                statuses.clear();
            }
            statuses.extend(self.walk_subshell(stage, tested));
        }
        statuses
    }

    fn call(&mut self, call: &Call) -> Statuses {
        self.options.update(call);
        let substituted = call.embedded.iter().map(|tree| self.walk_subshell(tree, true)).last();
        self.has_seen_work |= call.role.is_real();
        // `${x:?}` and `kill $$` end the shell itself.
        if call.role == Role::DynamicCode || call.text.contains(":?") || call.text.contains("$$") {
            self.exits.extend(ANY);
        }
        match call.role {
            Role::Setup if call.words.is_empty() && call.text.contains(['(', '`']) => {
                substituted.unwrap_or(ANY.into())
            }
            Role::Print | Role::Filter | Role::Setup | Role::Jump => [0].into(),
            Role::FallibleSetup if !self.has_seen_work => [0].into(),
            Role::Exit(status) => {
                self.exits.extend(status.map_or(ANY.to_vec(), |status| vec![status]));
                Statuses::new()
            }
            Role::FallibleSetup
            | Role::Fail
            | Role::DynamicCode
            | Role::Work
            | Role::Verifier(_) => ANY.into(),
        }
    }
}
