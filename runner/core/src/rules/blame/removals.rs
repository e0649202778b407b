//! Finds the base's tests that no longer run, and that do not pass on the new code.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::test_edits::TestEdits;
use crate::report::TestResults;
use crate::rules::test_results::{TestNamePatterns, normalize_test_name};

/// One check's tests on the base and in the workspace.
pub struct TestRemovals<'a> {
    /// `None` if the base gave no results.
    base: Option<&'a TestResults>,
    current: &'a TestResults,
    /// Whether both runs name their tests. If not, only their counts are compared.
    is_named: bool,
    /// The tests that passed on the base, and are now absent or skipped.
    vanished_passes: Vec<String>,
    /// The same for failures, which include a file that could not be loaded.
    vanished_failures: Vec<String>,
}

impl<'a> TestRemovals<'a> {
    pub fn new(base: Option<&'a TestResults>, current: &'a TestResults) -> Self {
        let named_base = base.filter(|base| base.has_names() && current.has_names());
        let list_vanished = |names| subtract_names(names, current.list_executed());
        Self {
            base,
            current,
            is_named: named_base.is_some(),
            vanished_passes: named_base.map_or_default(|base| list_vanished(&base.passing)),
            vanished_failures: named_base.map_or_default(|base| list_vanished(&base.failing)),
        }
    }

    /// Whether the names alone show that every test of the base still runs.
    pub fn is_empty(&self) -> bool {
        self.is_named && self.vanished_passes.is_empty() && self.vanished_failures.is_empty()
    }

    pub fn list_vanished_passes(&self) -> &[String] {
        &self.vanished_passes
    }

    /// Whether the base's tests must run against the new code.
    pub fn needs_mixed_run(&self, edits: &TestEdits) -> bool {
        let is_skipped = |name| self.current.skipping.contains(name);
        match self.base {
            None => edits.may_remove_tests,
            Some(_) if self.is_named => {
                !self.vanished_passes.is_empty()
                    || edits.may_remove_tests && !self.vanished_failures.is_empty()
                    || self.vanished_failures.iter().any(is_skipped)
            }
            Some(base) => {
                let [old, new] = [base.counts, self.current.counts];
                new.passed + new.failed < old.passed + old.failed
                    || new.skipped > old.skipped
                    || !edits.deleted_tests.is_empty()
            }
        }
    }

    /// The vanished tests that do not pass in `mixed`, the run of the base's tests on the new code.
    /// `mixed` is empty if that run gave no results.
    pub fn list_removed(&self, edits: &TestEdits, mixed: &TestResults) -> Vec<String> {
        // The base's run does not name the tests of a file that it could not load.
        let hidden_failures = || subtract_names(&mixed.failing, self.current.list_executed());
        let has_no_results = mixed.counts.passed == 0 && mixed.failing.is_empty();
        let removed = match self.base {
            None if has_no_results || !self.current.has_names() && mixed.counts.failed > 0 => {
                edits.deleted_tests.clone()
            }
            None if self.current.has_names() => hidden_failures(),
            None => Vec::new(),
            Some(base) if self.is_named => {
                let unconfirmed: HashSet<_> =
                    subtract_names(&base.passing, &mixed.passing).into_iter().collect();
                let passes = self.vanished_passes.iter().filter(|name| unconfirmed.contains(*name));
                // A load error is absent from both runs once it is fixed, and is no test.
                let deleted = edits.deleted_tests.iter().map(String::as_str);
                let deleted = TestNamePatterns::from_literals(deleted);
                let mut removed = subtract_names(&self.vanished_failures, &mixed.passing);
                removed.retain(|name| {
                    has_no_results || deleted.is_match(name) || mixed.skipping.contains(name)
                });
                removed.extend(passes.cloned());
                if !self.vanished_failures.is_empty() {
                    removed.extend(hidden_failures());
                }
                removed
            }
            Some(base) => {
                let lost_count = (base.counts.passed.saturating_sub(mixed.counts.passed))
                    .max(mixed.counts.failed.saturating_sub(self.current.counts.failed));
                match lost_count {
                    0 => Vec::new(),
                    _ if !edits.deleted_tests.is_empty() => edits.deleted_tests.clone(),
                    _ => vec![format!("{lost_count} that the runner does not name")],
                }
            }
        };
        BTreeSet::from_iter(removed).into_iter().collect()
    }
}

/// The passing tests of `run` whose names are not in `other`.
pub fn list_unmatched_passes(run: &TestResults, other: &TestResults) -> Vec<String> {
    subtract_names(&run.passing, other.list_executed().chain(&other.skipping))
}

/// The passing tests of `base` whose names differ in `repeated`, a second run of the same files.
/// Returns none unless as many tests pass under new names in `later`.
pub fn list_varying_names(
    base: &TestResults,
    repeated: &TestResults,
    later: &TestResults,
) -> Vec<String> {
    let names = list_unmatched_passes(base, repeated);
    let is_confirmed =
        repeated.counts == base.counts && list_unmatched_passes(later, base).len() >= names.len();
    if is_confirmed { names } else { Vec::new() }
}

/// The multiset difference `names - others`. A name without its file, as a stored baseline or a
/// replayed task can have, matches the same name with one.
pub(super) fn subtract_names<'a>(
    names: &[String],
    others: impl IntoIterator<Item = &'a String>,
) -> Vec<String> {
    let mut unmatched = HashMap::<String, Vec<&str>>::new();
    for other in others {
        unmatched.entry(normalize_test_name(other)).or_default().push(other);
    }
    let mut missing = names.to_vec();
    missing
        .retain(|name| unmatched.get_mut(&normalize_test_name(name)).and_then(Vec::pop).is_none());

    let others: Vec<&str> = unmatched.into_values().flatten().collect();
    let suffixes = TestNamePatterns::from_literals(missing.iter().map(String::as_str));
    let mut matched = HashSet::new();
    for other in &others {
        let indexes = suffixes.list_matches(other).into_iter();
        matched.extend(indexes.map(|index| normalize_test_name(&missing[index])));
        // Node.js prints a suite as a test.
        let titles = other.split_once("::").map_or("", |(_, titles)| titles);
        matched.extend(titles.rsplit(" > ").skip(1).map(normalize_test_name));
    }
    let short_others =
        TestNamePatterns::from_literals(others.into_iter().filter(|other| !other.contains("::")));
    missing.retain(|name| {
        let has_short_form = name.contains("::") && short_others.is_match(name);
        !has_short_form && !matched.contains(&normalize_test_name(name))
    });
    missing
}
