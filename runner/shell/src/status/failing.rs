//! The exit statuses of one command that fail the check.

use super::command::Invocation;
use super::usage::{Context, OutputUsage, StatusUsage};
use crate::lint;

const SIGPIPE_STATUS: u8 = 141;
/// Python's status if it cannot flush a closed standard output.
const PYTHON_FLUSH_STATUS: u8 = 120;
/// The status of `xargs` if a command that it ran exited with 1 to 125.
const XARGS_FAILURE_STATUS: u8 = 123;

/// These report an object, a reference or a remote that does not exist with an error status.
const GIT_LOOKUPS: &[&str] =
    &["cat-file", "describe", "remote", "rev-parse", "show", "show-ref", "symbolic-ref"];

/// A set of exit statuses.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct StatusSet([u128; 2]);

impl StatusSet {
    pub fn from_ranges(ranges: &[(u8, u8)]) -> Self {
        let mut set = Self::default();
        for status in ranges.iter().flat_map(|&(first, last)| first..=last) {
            set.0[usize::from(status >> 7)] |= 1 << (status & 127);
        }
        set
    }

    pub fn contains(self, status: u8) -> bool {
        self.0[usize::from(status >> 7)] >> (status & 127) & 1 == 1
    }

    pub fn union(self, ranges: &[(u8, u8)]) -> Self {
        let other = Self::from_ranges(ranges);
        Self([self.0[0] | other.0[0], self.0[1] | other.0[1]])
    }

    pub fn difference(self, ranges: &[(u8, u8)]) -> Self {
        let other = Self::from_ranges(ranges);
        Self([self.0[0] & !other.0[0], self.0[1] & !other.0[1]])
    }

    /// The first and last status of each run of consecutive statuses.
    pub fn to_ranges(self) -> Vec<(u8, u8)> {
        let mut ranges: Vec<(u8, u8)> = Vec::new();
        for status in (0..=u8::MAX).filter(|&status| self.contains(status)) {
            match ranges.last_mut() {
                Some((_, last)) if *last + 1 == status => *last = status,
                _ => ranges.push((status, status)),
            }
        }
        ranges
    }
}

pub fn find_failing_statuses(command: &Invocation, context: Context) -> StatusSet {
    let statuses = match context.status {
        StatusUsage::Final | StatusUsage::Handled => StatusSet::default(),
        StatusUsage::Discarded | StatusUsage::Fallback => find_concealed_errors(command, context),
        StatusUsage::Condition | StatusUsage::Read => find_errors(command, context),
        StatusUsage::Ignored => find_failures(command, context),
    };
    if context.fails_on_success { statuses.union(&[(0, 0)]) } else { statuses }
}

/// The statuses of each search that `xargs` starts in a condition that fail the check.
pub fn find_search_statuses(context: Context) -> StatusSet {
    if context.status != StatusUsage::Condition || context.output == OutputUsage::Captured {
        return StatusSet::default();
    }
    let errors = StatusSet::from_ranges(&[(2, 127)]);
    if context.is_forbidden { errors.union(&[(0, 0)]) } else { errors }
}

/// Every failure, except the statuses with which `command` reports a valid result.
fn find_failures(command: &Invocation, context: Context) -> StatusSet {
    // The script examines the error message itself, as in `$(tool --bad 2>&1)`.
    let is_captured = context.output == OutputUsage::Captured;
    if is_captured && command.merges_stderr && !command.verifies_or_builds() {
        return find_errors(command, Context { output: OutputUsage::Unread, ..context });
    }
    let failures = StatusSet::from_ranges(&[(1, u8::MAX)]);
    if command.runs_tests() {
        // After SIGPIPE the remaining tests have not run.
        return failures;
    }
    let failures = failures.difference(&[(SIGPIPE_STATUS, SIGPIPE_STATUS)]);
    let is_data = is_captured || context.output == OutputUsage::ExpectedAbsent;
    let allows_no_match = is_data || context.allows_no_match || command.writes_file;
    let name = command.get_name();
    let valid_status = match name {
        _ if command.is_search() => {
            let prints_matches = !command.has_flag('q', "--quiet");
            (prints_matches && allows_no_match || command.has_flag('c', "--count")).then_some(1)
        }
        "xargs" if allows_no_match && command.starts_search() => Some(XARGS_FAILURE_STATUS),
        "find" if allows_no_match && command.starts_search() => Some(1),
        // The commands of the script are watched themselves.
        _ if is_captured && lint::find_inline_script(&command.words).is_some() => Some(1),
        "ls" if allows_no_match && lists_optional_files(command) => Some(2),
        "diff" | "cmp" | "which" | "command" | "type" | "printenv" | "expr" if is_captured => {
            Some(1)
        }
        "git" if is_captured && matches!(command.get_subcommand(), "config" | "check-ignore") => {
            Some(1)
        }
        _ if lint::is_python(name) => Some(PYTHON_FLUSH_STATUS),
        _ => None,
    };
    valid_status.map_or(failures, |status| failures.difference(&[(status, status)]))
}

/// Whether an `ls` failure means that no such file exists, as in `ls *.tmp`.
fn lists_optional_files(command: &Invocation) -> bool {
    command.discards_stderr || command.words.iter().any(|word| word.contains('*'))
}

/// Whether `xargs` runs a program whose every failure is an error.
fn starts_reader(command: &Invocation) -> bool {
    let is_reader = |word: &String| {
        ["cat", "cut", "head", "sort", "tail", "uniq", "wc"].contains(&word.as_str())
    };
    command.words.iter().any(is_reader) && !command.starts_search()
}

/// The statuses that mean that `command` produced no result, not even a negative one.
fn find_errors(command: &Invocation, context: Context) -> StatusSet {
    let is_captured = context.output == OutputUsage::Captured;
    let program_errors: &[(u8, u8)] = match command.get_name() {
        // A probe of whether the program is installed.
        _ if !is_captured && command.words.get(1..) == Some(&["--version".to_owned()]) => {
            return StatusSet::default();
        }
        "cd" | "pushd" => &[(1, 125)],
        "find" if command.starts_search() => &[],

        "git" if GIT_LOOKUPS.contains(&command.get_subcommand()) => {
            if is_captured {
                &[(128, 128)]
            } else {
                &[]
            }
        }
        "git" => &[(2, 128)],
        _ if command.is_search() => &[(2, 125)],
        "diff" | "cmp" | "test" | "[" | "[[" | "expr" | "pytest" | "eslint" | "ruff" | "mypy"
        | "prettier" | "shellcheck" => &[(2, 125)],
        "jq" => &[(2, 3), (5, 5)],
        "xargs" if is_captured && starts_reader(command) => &[(XARGS_FAILURE_STATUS, 125)],
        "xargs" => &[(124, 125)],
        "ls" if is_captured && !lists_optional_files(command) => &[(1, 2)],
        "cat" | "find" | "sed" | "awk" | "head" | "tail" | "wc" | "cut" | "tr" | "sort"
        | "uniq" | "gofmt"
            if is_captured =>
        {
            &[(1, 125)]
        }
        "awk" | "sort" => &[(2, 2)],
        // dash reports a program that is not installed with status 127.
        "command" | "type" => return StatusSet::default(),
        _ => &[],
    };
    let errors =
        StatusSet::from_ranges(&[(126, 127), (129, 140), (142, 159)]).union(program_errors);
    let has_timeout = command.launchers.iter().any(|word| word == "timeout");
    if has_timeout { errors.union(&[(124, 125)]) } else { errors }
}

/// The errors that `|| true` or `|| echo` would turn into empty output, which is then read.
fn find_concealed_errors(command: &Invocation, context: Context) -> StatusSet {
    let is_discarded = context.status == StatusUsage::Discarded;
    match context.output {
        OutputUsage::Unread => StatusSet::default(),
        OutputUsage::Expected if is_discarded => StatusSet::default(),
        _ if command.is_search() => find_errors(command, context),
        _ if is_discarded && !matches!(command.get_name(), "command" | "type") => {
            StatusSet::from_ranges(&[(126, 127)])
        }
        _ => StatusSet::default(),
    }
}
