//! Reads a change for signs that it removes tests, so that other changes need no run on the base.
//! A sign only starts that run.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use donegate_host::{Inject, InjectedFile};
use donegate_tree::{ChangeKind, EntryKind};
use regex::Regex;

use super::diagnostics::compile_regex;
use super::failures::subtract_lines;
use crate::report::TestResults;
use crate::rules::base::ChangeSet;
use crate::rules::test_paths::{get_stem, has_test_name, is_in_test_directory};
use crate::rules::test_results::TestNamePatterns;

/// A test in Python, PHP, Go, Rust, Java, Kotlin, JavaScript or Ruby. The group is its name.
static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(concat!(
        r"(?:def|function) +(test\w*)|func +((?:Test|Example|Fuzz)\w*)",
        r"|(?:#\[(?:\w+::)*test[\](]|@Test)[^{]*?(?:fn|void|fun) +(\w+)",
        r#"|(?-u:\b)(?:it|test)[( ]\s*(?:'(.+?)'|"(.+?)"|`(.+?)`)\s*(?:,|do)"#,
    ))
});
static SUITE: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"^\s*(pub )?(class|describe|suite|context|mod)[ (.]"));
static PARAMETERS: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?i-u)paramet(e?r)ize|params *=|\.each|\.for\(|foreach|for \(|t\.run\(|rstest|test_case|dataprovider",
    )
});
static SKIP: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"(?i-u)skip|xfail|expectedfail|todo|ignore|disabled|pending"));

/// What a change does to the source of the base's tests.
#[derive(Default)]
pub struct TestEdits {
    /// Whether a test may have vanished or become skipped.
    pub may_remove_tests: bool,
    /// The tests of changed files that are no longer declared or run, by the names in its source.
    pub deleted_tests: Vec<String>,
    /// The changed files that have tests or fixtures, and no code under test.
    pub test_files: HashSet<PathBuf>,
    /// The files that may have lost tests.
    pub edited_paths: Vec<PathBuf>,
    /// The Rust files whose inline tests changed, with the new code and the base's tests.
    pub inline_tests: Vec<Inject>,
}

impl TestEdits {
    /// `results` are those of each check in the workspace.
    pub fn from_changes(changes: &ChangeSet, results: &[&TestResults]) -> Self {
        let mut edits = Self::default();
        let has_skips = results.iter().any(|tests| tests.counts.skipped > 0);
        let list_executed = || results.iter().flat_map(|tests| tests.list_executed());
        let executed_files: HashSet<_> =
            list_executed().filter_map(|name| Some(Path::new(name.split_once("::")?.0))).collect();
        let mut declared = BTreeSet::new();
        for change in &changes.changes {
            let path = change.path.as_path();
            let is_rust = path.extension().is_some_and(|extension| extension == "rs");
            let has_test_path = is_in_test_directory(path) || may_have_test_name(path);
            let may_have_tests = has_test_path || is_rust || executed_files.contains(path);
            if !may_have_tests && !has_skips {
                continue;
            }
            let old = changes.read_base_file(path).unwrap_or_else(|_| {
                edits.may_remove_tests |= may_have_tests;
                edits.deleted_tests.extend(has_test_path.then(|| path.display().to_string()));
                None
            });
            let new = changes.read_file(path).unwrap_or_default();
            let old = old.map_or_default(|(_, content)| content);
            let (old, new) = (String::from_utf8_lossy(&old), String::from_utf8_lossy(&new));
            edits.may_remove_tests |=
                has_skips && SKIP.find_iter(&new).count() > SKIP.find_iter(&old).count();
            let is_test =
                is_test_file(path, if change.kind == ChangeKind::Added { &new } else { &old });
            if is_test {
                edits.test_files.insert(path.into());
                edits.edited_paths.extend((change.kind != ChangeKind::Added).then(|| path.into()));
                edits.may_remove_tests |=
                    change.kind == ChangeKind::Removed || path.ends_with("conftest.py");
            }
            if may_have_tests {
                edits.compare_source(&old, &new, is_test);
                declared.extend(list_declarations(&old).into_iter().map(str::to_owned));
            }
            if is_rust
                && !is_test
                && changes.get_file_kind(path).is_some_and(|kind| kind != EntryKind::Symlink)
                && let Some(source) = restore_inline_tests(&old, &new)
            {
                let file = InjectedFile {
                    path: path.into(),
                    bytes: source.into_bytes().into(),
                    executable: false,
                    is_symlink: false,
                };
                edits.edited_paths.extend((!old.is_empty()).then(|| path.into()));
                edits.inline_tests.push(Inject { path: path.into(), files: vec![file] });
            }
        }
        // A test that is still declared can be commented out, shadowed or skipped.
        if results.iter().all(|tests| tests.has_names()) {
            let patterns = TestNamePatterns::from_literals(declared.iter().map(String::as_str));
            let indexes: HashSet<_> =
                list_executed().flat_map(|name| patterns.list_matches(name)).collect();
            let absent = declared.into_iter().enumerate().filter(|(it, _)| !indexes.contains(it));
            edits.deleted_tests.extend(absent.map(|(_, name)| name));
            edits.may_remove_tests |= !edits.deleted_tests.is_empty();
        }
        edits
    }

    pub(super) fn compare_source(&mut self, old: &str, new: &str, is_test_file: bool) {
        let declarations = list_declarations(old);
        let deleted = subtract_lines(&declarations, &list_declarations(new));
        let [old_lines, new_lines] = [old, new].map(|text| text.lines().collect::<Vec<_>>());
        let mut removed_lines = subtract_lines(&old_lines, &new_lines);
        removed_lines.retain(|line| !line.trim().is_empty());
        // Any line can be a test case in a data file, an unknown language or a table of parameters.
        let has_undeclared_cases =
            if declarations.is_empty() { is_test_file } else { PARAMETERS.is_match(old) };
        self.may_remove_tests |= !deleted.is_empty()
            || removed_lines.iter().any(|line| has_undeclared_cases || SUITE.is_match(line));
        self.deleted_tests.extend(deleted);
    }
}

/// Whether the file at the workspace-relative `path` has tests or fixtures, and no code under test.
/// A name such as `ab_test.py` is not enough in a language whose declarations are recognized.
pub(super) fn is_test_file(path: &Path, source: &str) -> bool {
    let stem = get_stem(path);
    let is_named_test = match path.extension().and_then(OsStr::to_str) {
        _ if stem == "conftest" || stem.ends_with(".test") || stem.ends_with(".spec") => true,
        Some("go") => stem.ends_with("_test"),
        Some("rs") => stem == "tests",
        Some("py" | "js" | "cjs" | "mjs" | "jsx" | "ts" | "tsx" | "java" | "kt" | "php" | "rb") => {
            may_have_test_name(path) && DECLARATION.is_match(source)
        }
        _ => may_have_test_name(path),
    };
    is_named_test || is_in_test_directory(path)
}

/// Some runners collect every name with this prefix, such as `testfoo.py` or `test-foo.js`.
fn may_have_test_name(path: &Path) -> bool {
    get_stem(path).starts_with("test") || has_test_name(path)
}

fn list_declarations(source: &str) -> Vec<&str> {
    let captures = DECLARATION.captures_iter(source);
    captures.filter_map(|groups| Some(groups.iter().skip(1).flatten().next()?.as_str())).collect()
}

/// The code of the Rust file `new` with the tests of `old`, or `None` if their tests are equal.
/// Restoring the whole file would test the old code.
pub(super) fn restore_inline_tests(old: &str, new: &str) -> Option<String> {
    let [(_, old_tests), (code, new_tests)] = [old, new].map(split_inline_tests);
    (old_tests != new_tests).then(|| format!("{code}\n{old_tests}"))
}

/// Splits Rust `source` into its code and its top-level test items, which end at an unindented `}`
/// or `;` as rustfmt writes them.
fn split_inline_tests(source: &str) -> (String, String) {
    let (mut code, mut tests, mut item) = (String::new(), String::new(), String::new());
    let mut is_test = false;
    for line in source.split_inclusive('\n') {
        item += line;
        let is_attribute = line.starts_with("#[");
        is_test |=
            is_attribute && ["#[cfg(test)]", "[test]", "::test"].iter().any(|it| line.contains(it));
        if !line.starts_with([' ', '\t', '/']) && line.trim_end().ends_with(['}', ';']) {
            let output = if is_test { &mut tests } else { &mut code };
            output.push_str(&item);
            item.clear();
            is_test = false;
        }
    }
    if is_test { (code, tests + &item) } else { (code + &item, tests) }
}
