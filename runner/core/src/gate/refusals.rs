//! Finds the reasons that a valid check would not measure what its author intended.

use donegate_shell::lint::{self, CheckSettings, CheckedOutputs, CommandTree, TextKind};
use donegate_shell::status::StatusWatch;

use crate::criteria::Check;

/// An error in new criteria. In a stored gate or a bundle, which cannot be edited, it is a warning.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub field: &'static str,
    pub code: &'static str,
    pub message: String,
}

/// `tree` and `watch` describe the `run` of `check`.
pub fn list_refusals(
    check: &Check,
    tree: Option<&CommandTree>,
    watch: &StatusWatch,
) -> Vec<Refusal> {
    let values = [("expect_line", &check.expect_line), ("reject_line", &check.reject_line)];
    let values = values.into_iter().filter_map(|(field, text)| Some((field, text.as_ref()?)));
    let values = values.chain(check.args.iter().map(|argument| ("args", argument)));
    let texts = check.run.iter().map(|run| ("run", run, TextKind::Command));
    let texts = texts.chain(values.map(|(field, text)| (field, text, TextKind::Value)));
    let characters = texts.filter_map(|(field, text, kind)| {
        let message = lint::find_control_character(text, kind)?;
        Some(Refusal { field, code: "bad_character", message })
    });
    characters.chain(tree.and_then(|tree| inspect_command(check, tree, watch))).collect()
}

fn inspect_command(check: &Check, tree: &CommandTree, watch: &StatusWatch) -> Option<Refusal> {
    // These can turn on `pipefail` and `errexit` where the command does not show it.
    let sets_options = ["SHELLOPTS", "BASH_ENV"].iter().any(|name| check.env.contains_key(*name));
    let run = check.run.as_deref().filter(|_| check.is_required() && !sets_options)?;
    let checked =
        CheckedOutputs { output: check.has_output_expectation(), tests: check.tests.is_some() };
    let settings =
        CheckSettings { expect_exit: check.expect_exit, checked, has_stdin: check.stdin.is_some() };
    let (code, message) = lint::find_mistake(tree, settings).or_else(|| {
        let can_fail_strictly = watch.list_hidden_statuses().next().is_some();
        let find = if can_fail_strictly { lint::find_strict_masking } else { lint::find_masking };
        let masking = find(run, tree, check.expect_exit, checked)?;
        Some((masking.code, masking.message))
    })?;
    Some(Refusal { field: "run", code, message })
}
