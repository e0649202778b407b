//! Warns where a check's tests were not counted, or may have been skipped because of the sandbox.

use std::collections::BTreeSet;
use std::path::Path;

use donegate_host::{Outcome, Sandbox};

use super::reporters::read_source;
use super::summary::TestRunSummary;
use crate::criteria::Check;
use crate::report::Warning;
use crate::support::text::{format_list, pluralize};

/// Variables that a shell or terminal sets, and that no user would pass to a check.
const SHELL_VARIABLES: &[&str] = &["_", "OLDPWD", "PWD", "SHELL", "SHLVL", "TERM", "TMPDIR"];
const MAX_SOURCE_FILES: usize = 200;

pub fn find_uncounted_warning(check: &Check, summary: &TestRunSummary) -> Option<Warning> {
    let reason = summary.find_uncounted_reason()?;
    let message =
        format!("{reason}, so a run with no tests would pass; name a report with tests.report");
    Some(Warning::new("tests_not_counted", format_args!("check {}", check.id), message))
}

/// Searches the output and the files of skipped tests for variables that the check did not receive.
pub fn find_withheld_variable_warning(
    check: &Check,
    summary: &TestRunSummary,
    outcome: &Outcome,
    workspace: &Path,
    sandbox: &mut Sandbox,
) -> Option<Warning> {
    let skipped_count = summary.get_counts()?.skipped;
    if skipped_count == 0 {
        return None;
    }
    let mut paths = BTreeSet::new();
    for (file, _) in summary.list_skipped_names().filter_map(|name| name.split_once("::")) {
        let path = Path::new(file);
        paths.insert(path.to_owned());
        if file.ends_with(".py") {
            paths.extend(path.ancestors().skip(1).map(|directory| directory.join("conftest.py")));
        }
    }
    let mut withheld: BTreeSet<_> =
        std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).collect();
    withheld.retain(|name| {
        !sandbox.environment().contains_key(name)
            && !check.env.contains_key(name)
            && !SHELL_VARIABLES.contains(&name.as_str())
    });
    let output = [&outcome.stdout, &outcome.stderr].map(|stream| stream.to_text(usize::MAX));
    let sources =
        paths.iter().take(MAX_SOURCE_FILES).map(|path| read_source(&workspace.join(path), sandbox));
    let mut named = BTreeSet::new();
    for text in output.into_iter().chain(sources) {
        let words = text.lines().flat_map(list_variable_names);
        named.extend(words.filter_map(|word| withheld.get(word)).map(String::as_str));
    }
    let named = Vec::from_iter(named);
    let message = format!(
        "{} skipped, and the tests name {}, which the sandbox withheld; pass --allow-env {}",
        pluralize(skipped_count as usize, "test"),
        format_list(&named),
        named.first()?,
    );
    Some(Warning::new("withheld_variable", format_args!("check {}", check.id), message))
}

/// The words of `line` that may name an environment variable. A single word such as `T` or `DEBUG`
/// is usually an identifier, so it counts only next to `environ`, `process.env` or the like.
fn list_variable_names(line: &str) -> impl Iterator<Item = &str> {
    let reads_environment = ["env", "Env", "ENV"].iter().any(|marker| line.contains(marker));
    line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(move |word| word.len() > 1 && (reads_environment || word.contains('_')))
}
