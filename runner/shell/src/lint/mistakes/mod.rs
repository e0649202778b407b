//! Finds a command that does not mean what it appears to mean, whichever statuses are recorded.

mod characters;
mod constant_test;
mod ignored_result;
mod line_joins;
mod missing_input;
mod printed_result;
#[cfg(test)]
mod tests;
mod unreachable_exit;
mod word_summary;

use self::characters::find_typographic_character;
pub use self::characters::{TextKind, find_control_character};
use self::constant_test::find_constant_test;
use self::ignored_result::find_ignored_result;
pub use self::line_joins::find_joined_commands;
use self::missing_input::find_missing_input;
use self::unreachable_exit::find_unreachable_exit;
use super::arguments::get_program_name;
use super::command_tree::CommandTree;
use super::ignored_status::CheckedOutputs;

/// The fields of a check that decide whether its command is mistaken.
#[derive(Clone, Copy, Default)]
pub struct CheckSettings {
    pub expect_exit: u8,
    pub checked: CheckedOutputs,
    pub has_stdin: bool,
}

/// The code and the message for the first mistake in a required check.
pub fn find_mistake(tree: &CommandTree, settings: CheckSettings) -> Option<(&'static str, String)> {
    let calls = tree.list_calls();
    if let Some(message) = calls.iter().find_map(|call| find_typographic_character(call)) {
        return Some(("bad_character", message));
    }
    if let Some(message) = find_unreachable_exit(tree, settings.expect_exit) {
        return Some(("cannot_pass", message));
    }
    let has_stdin =
        settings.has_stdin || calls.iter().any(|call| get_program_name(&call.words) == "exec");
    let message = calls.iter().find_map(|call| {
        find_constant_test(call).or_else(|| find_missing_input(call).filter(|_| !has_stdin))
    });
    // A non-zero `expect_exit` tests for an error, which these programs do report.
    let find_ignored =
        || (settings.expect_exit == 0).then(|| find_ignored_result(tree, settings.checked))?;
    Some(("cannot_fail", message.or_else(find_ignored)?))
}
