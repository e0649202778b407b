//! The watched commands of a check, and the state that its nested scripts share.

use std::collections::HashMap;

use super::command::Invocation;
use super::failing::{StatusSet, find_failing_statuses};
use super::usage::{Context, StatusUsage, WatchOptions};
use crate::compile::WatchIndex;

const MAX_COMMAND_CHARS: usize = 120;

#[derive(Clone, Debug)]
pub struct WatchedCommand {
    pub text: String,
    /// Whether it examines or builds the work, and an ordinary failure of it counts.
    pub hides_failure: bool,
}

/// The state that a script shares with the scripts nested in it.
pub struct Analysis<'a> {
    pub root: &'a str,
    pub options: WatchOptions,
    pub depth: usize,
    /// The last command of each function defined so far, which gives the function its status.
    /// `None` for a function that ends with a short `if`, such as `[ -n "$DEBUG" ] && echo`.
    pub functions: HashMap<String, Option<Invocation>>,
    pub has_dynamic_code: bool,
    pub commands: Vec<WatchedCommand>,
    pub index: WatchIndex,
    pub unwatched: Vec<String>,
}

impl<'a> Analysis<'a> {
    pub fn new(root: &'a str, options: WatchOptions) -> Self {
        Self {
            root,
            options,
            depth: 0,
            functions: HashMap::new(),
            // `||` would make an ERR trap see the note as the failed command.
            has_dynamic_code: root.contains("ERR"),
            commands: Vec::new(),
            index: WatchIndex::default(),
            unwatched: Vec::new(),
        }
    }

    pub fn add_unwatched(&mut self, text: &str, reason: &str) {
        self.unwatched.push(format!("`{}` {reason}", abbreviate_command(text)));
    }

    /// The statuses of `invocation` that fail this check.
    pub fn find_statuses(&self, invocation: &Invocation, context: Context) -> StatusSet {
        let mut statuses = match self.functions.get(invocation.get_name()) {
            Some(None) => find_failing_statuses(invocation, context).difference(&[(1, 1)]),
            Some(Some(last_command)) => find_failing_statuses(last_command, context),
            None => find_failing_statuses(invocation, context),
        };
        let expected = self.options.expect_exit;
        let propagates_failures =
            ["set -e", "errexit", "pipefail"].iter().any(|text| self.root.contains(text));
        if expected != 0 && propagates_failures {
            statuses = statuses.difference(&[(expected, expected)]);
        }
        if context.status == StatusUsage::Read {
            let text = self.root.replace("2>", "");
            let words =
                text.split(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '.' | '/' | '_'));
            for status in words.filter_map(|word| word.parse::<u8>().ok()) {
                // 128 starts the range of signals.
                statuses =
                    statuses.difference(&[(status, if status == 128 { 159 } else { status })]);
            }
        }
        if self.options.has_known_failures && invocation.runs_tests() {
            statuses = statuses.difference(&[(1, 1), (100, 101)]);
        }
        if invocation.get_name() == "wait" && self.root.contains("kill") {
            statuses = statuses.difference(&[(129, 159)]);
        }
        statuses
    }
}

pub fn abbreviate_command(text: &str) -> String {
    let line = text.trim().lines().next().unwrap_or_default();
    let start: String = line.chars().take(MAX_COMMAND_CHARS).collect();
    if start.len() < text.trim().len() { start + " ..." } else { start }
}
