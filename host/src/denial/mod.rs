//! Finds what the sandbox denied a failed check, among the operations that the check attempted. The
//! result is a hint for the user, and never changes a status.

mod files;
mod mentions;
mod network;

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use self::mentions::Mentions;
use crate::capabilities::{Capabilities, Tier};
use crate::capture::CapturedOutput;
use crate::job::{Outcome, Termination};
use crate::layout::LayoutInputs;
use crate::read_set::{Attempt, ReadSet};

/// An interpreter makes about a hundred file system calls to print a traceback.
const MAX_CALLS_AFTER_CAUSE: u64 = 250;
/// Bash sets these in every check.
const SHELL_VARIABLES: [&str; 6] = ["HOSTNAME", "OLDPWD", "PWD", "SHELL", "SHLVL", "TERM"];

/// What the sandbox denied a check that failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Denial {
    pub what: String,
    /// The flag that grants it, such as `--allow-port 5432`.
    pub flag: String,
    /// Nothing ties the denial to the failure, so it must not excuse the failure.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uncertain: bool,
}

impl Denial {
    const COPY_FLAG: &str = "--scratch copy";

    fn new(what: impl Into<String>, flag: impl Into<String>) -> Self {
        Self { what: what.into(), flag: flag.into(), uncertain: false }
    }

    /// Whether overlayfs rejected an operation that a plain directory allows.
    pub fn is_caused_by_overlay(&self) -> bool {
        self.flag == Self::COPY_FLAG
    }
}

impl std::fmt::Display for Denial {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let qualifier = if self.uncertain { ", which may be unrelated" } else { "" };
        write!(f, "the sandbox denied {}{qualifier}; `{}` grants it", self.what, self.flag)
    }
}

/// The properties of the sandbox in which the check ran.
pub struct DenialContext<'a> {
    pub capabilities: &'a Capabilities,
    pub layout_inputs: &'a LayoutInputs,
    pub env: &'a BTreeMap<String, String>,
    pub state_directory: &'a Path,
    pub workspace: &'a Path,
    pub tier: Tier,
    pub has_overlay: bool,
}

/// `read_set` is of the run that gave `outcome`, or of a repetition of it.
pub fn find_denial(
    context: &DenialContext<'_>,
    command: &str,
    outcome: &Outcome,
    read_set: &ReadSet,
) -> Option<Denial> {
    if context.tier == Tier::None
        || !matches!(
            outcome.termination,
            Termination::Exited(_) | Termination::TimedOut | Termination::Signaled(_)
        )
    {
        return None;
    }
    if context.has_overlay && files::has_overlay_rejection(context.workspace, read_set) {
        return Some(Denial::new(
            "renaming an existing directory, or changing another user's file, in the overlay",
            Denial::COPY_FLAG,
        ));
    }
    let [stderr, stdout] =
        [&outcome.stderr, &outcome.stdout].map(|stream| stream.to_text(CapturedOutput::LIMIT));
    let mentions = Mentions([command, &stderr, &stdout].join("\n"));
    // A shell's statuses for a program that it cannot execute or find.
    let is_exec_failure = matches!(outcome.termination, Termination::Exited(126 | 127));
    let denials = files::list_file_denials(context, read_set, &mentions, is_exec_failure)
        .into_iter()
        .chain(network::list_network_denials(context.capabilities, read_set))
        .chain(find_file_limit_denial(context.capabilities, read_set))
        .chain(find_variable_denial(context, &mentions));
    denials.min_by_key(|denial| denial.uncertain)
}

/// Whether `attempt` was among the last operations of the check.
fn is_recent(attempt: &Attempt) -> bool {
    attempt.later_call_count <= MAX_CALLS_AFTER_CAUSE
}

/// A lower limit that donegate itself inherited is not the sandbox's.
fn find_file_limit_denial(capabilities: &Capabilities, read_set: &ReadSet) -> Option<Denial> {
    let limit =
        read_set.reached_file_limit.filter(|limit| *limit >= capabilities.limits.open_files())?;
    Some(Denial::new(
        format!("more than the limit of {limit} open files"),
        "--policy FILE, with limits.open_files",
    ))
}

/// Reading a variable makes no system call, so only a mention shows that one was needed.
fn find_variable_denial(context: &DenialContext<'_>, mentions: &Mentions) -> Option<Denial> {
    let name = mentions.list_identifiers().find(|name| {
        name.len() > 2
            && name.starts_with(|character: char| character.is_ascii_uppercase())
            && !name.contains(|character: char| character.is_ascii_lowercase())
            && !SHELL_VARIABLES.contains(name)
            && !context.env.contains_key(*name)
            && std::env::var_os(name).is_some()
    })?;
    let denial = Denial::new(format!("the variable {name}"), format!("--allow-env {name}"));
    Some(Denial { uncertain: true, ..denial })
}
