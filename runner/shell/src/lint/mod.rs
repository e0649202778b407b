//! Finds checks that pass regardless of the workspace's content, and proposes a rewrite.

mod command_tree;
mod discarded_condition;
mod ignored_status;
mod mistakes;
mod programs;
mod rewrite;
mod statuses;
#[cfg(test)]
mod tests;

use donegate_runners::arguments;
pub use donegate_runners::arguments::{
    get_program_name, has_letter, has_option, list_operands, list_option_values,
};
pub use donegate_runners::{Runner, detect_runner, may_run_nothing, stops_early};

pub use self::command_tree::{Call, CommandTree, Link, unquote};
pub use self::ignored_status::CheckedOutputs;
pub use self::mistakes::{
    CheckSettings, TextKind, find_control_character, find_joined_commands, find_mistake,
};
pub use self::programs::{
    PACKAGE_MANAGERS, Role, VerifierKind, classify_role, find_inline_script, find_task, is_python,
    is_shell, strip_launchers,
};
use self::rewrite::Rewrite;

/// The reason that a check is refused.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Masking {
    /// `cannot_fail` or `masked_failure`.
    pub code: &'static str,
    /// With a rewrite that has no such problem, where one is found.
    pub message: String,
}

/// The problem with a required check, if one can be proved statically.
pub fn find_masking(
    source: &str,
    tree: &CommandTree,
    expect_exit: u8,
    checked: CheckedOutputs,
) -> Option<Masking> {
    let (code, reason) = find_problem(tree, expect_exit, checked)?;
    let remedy = suggest_remedy(source, tree, expect_exit, checked);
    let other = if code == "cannot_fail" {
        ", or judge its output with expect_stdout or expect_line"
    } else {
        ""
    };
    Some(Masking { code, message: format!("{reason}; {remedy}{other}") })
}

/// Like [`find_masking`], for a check that fails on the statuses that nothing tests.
pub fn find_strict_masking(
    source: &str,
    tree: &CommandTree,
    expect_exit: u8,
    checked: CheckedOutputs,
) -> Option<Masking> {
    let commands = discarded_condition::list_discarded_conditions(tree, true);
    let (_, reason) = commands.into_iter().find_map(|it| find_problem(it, expect_exit, checked))?;
    Some(Masking {
        code: "masked_failure",
        message: format!("{reason}; {}", suggest_remedy(source, tree, expect_exit, checked)),
    })
}

fn suggest_remedy(
    source: &str,
    tree: &CommandTree,
    expect_exit: u8,
    checked: CheckedOutputs,
) -> String {
    let is_accepted = |text: &str| {
        let tree = CommandTree::parse(text);
        let settings = CheckSettings { expect_exit, checked, has_stdin: true };
        !tree.has_opaque()
            && find_problem(&tree, expect_exit, checked).is_none()
            && find_mistake(&tree, settings).is_none()
    };
    let strict = format!("set -eo pipefail; {source}");
    match rewrite::rewrite_unmasked(tree) {
        Some(Rewrite::Single(text)) if is_accepted(&text) => format!("write `{text}`"),
        Some(Rewrite::Both { positive, negated }) if is_accepted(&positive) => {
            format!("write `{positive}`, or for the opposite result `{negated}`")
        }
        Some(Rewrite::Single(_)) | None if is_accepted(&strict) => format!("write `{strict}`"),
        _ => "join the conditions with `&&`, and put `!` before each one that must fail".into(),
    }
}

fn find_problem(
    tree: &CommandTree,
    expect_exit: u8,
    checked: CheckedOutputs,
) -> Option<(&'static str, String)> {
    let calls = tree.list_calls();
    let verifier = calls.iter().find(|call| matches!(call.role, Role::Verifier(_)));
    let real = verifier
        .or_else(|| calls.iter().find(|call| call.role.is_real() || call.role == Role::Fail))?;
    if !checked.output
        && !checked.tests
        && statuses::find_possible_statuses(tree) == [expect_exit].into()
    {
        return Some((
            "cannot_fail",
            format!("it exits {expect_exit} whatever `{}` does", real.text),
        ));
    }
    let call = ignored_status::find(tree, checked)?;
    Some((
        "masked_failure",
        format!("nothing looks at the status of `{}`, so its failure would pass", call.text),
    ))
}
