//! Matches the test names in criteria against the names that runners report.

use std::collections::HashMap;

/// Patterns that match a suffix of a test's name. `*` matches any text.
pub(crate) struct TestNamePatterns {
    literals: HashMap<String, Vec<usize>>,
    wildcards: Vec<(String, usize)>,
}

impl TestNamePatterns {
    pub fn new(patterns: &[String]) -> Self {
        let mut all = Self { literals: HashMap::new(), wildcards: Vec::new() };
        for (pattern, index) in patterns.iter().map(|pattern| normalize_test_name(pattern)).zip(0..)
        {
            if pattern.contains('*') {
                all.wildcards.push((pattern, index))
            } else {
                all.literals.entry(pattern).or_default().push(index)
            }
        }
        all
    }

    /// Patterns in which `*` has no special meaning.
    pub fn from_literals<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        let literals = names.zip(0..).map(|(name, index)| (normalize_test_name(name), vec![index]));
        Self { literals: literals.collect(), wildcards: Vec::new() }
    }

    /// The indexes of the patterns that match the test `name`.
    pub fn list_matches(&self, name: &str) -> Vec<usize> {
        if self.literals.is_empty() && self.wildcards.is_empty() {
            return Vec::new();
        }
        let name = normalize_test_name(name);
        let bare =
            name.split_once('[').filter(|_| name.ends_with(']')).map_or(&*name, |(bare, _)| bare);
        let starts = [0]
            .into_iter()
            .chain(bare.match_indices('.').map(|(dot, _)| dot + 1))
            .take(MAX_NAME_COMPONENTS);
        let mut found = Vec::new();
        for suffix in starts.flat_map(|start| [&name[start..], &bare[start..]]) {
            found.extend(self.literals.get(suffix).into_iter().flatten());
            found.extend(
                self.wildcards
                    .iter()
                    .filter(|(pattern, _)| matches_wildcard(pattern, suffix))
                    .map(|(_, index)| index),
            );
        }
        found
    }

    pub fn is_match(&self, name: &str) -> bool {
        !self.list_matches(name).is_empty()
    }
}

/// Keeps matching linear in the length of a name.
const MAX_NAME_COMPONENTS: usize = 32;

/// Normalizes separators, so that pytest's `tests/test_a.py::Class` equals its report's
/// `tests.test_a.Class`.
pub(crate) fn normalize_test_name(name: &str) -> String {
    name.trim().replace(".py::", ".").replace("::", ".").replace(" > ", ".").replace('/', ".")
}

fn matches_wildcard(pattern: &str, text: &str) -> bool {
    let mut pieces = pattern.split('*');
    let first = pieces.next().unwrap_or("");
    let last = pieces.next_back().unwrap_or("");
    let middle = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    middle
        .and_then(|middle| pieces.try_fold(middle, |rest, piece| Some(rest.split_once(piece)?.1)))
        .is_some()
}
