use std::path::Path;

use super::removals::subtract_names;
use super::test_edits::{is_test_file, restore_inline_tests};
use super::*;
use crate::criteria::Check;
use crate::report::{CheckReport, Engine, Status, TestCounts, TestResults};

fn create_failure(stdout: &str) -> CheckReport {
    let report = CheckReport::new(&Check::default(), Engine::Wrapped, Status::Fail, "exit 1");
    CheckReport { stdout: stdout.into(), exit_code: Some(1), ..report }
}

fn split_names(names: &str) -> Vec<String> {
    names.split_terminator(',').map(str::to_owned).collect()
}

/// Parses `passing|failing|skipping`.
fn create_results(text: &str) -> TestResults {
    let mut lists = text.split('|').map(split_names);
    let [passing, failing, skipping] = [(); 3].map(|()| lists.next().unwrap_or_default());
    let [passed, failed, skipped] = [&passing, &failing, &skipping].map(|it| it.len() as u64);
    let counts = TestCounts { passed, failed, skipped };
    TestResults { counts, passing, failing, skipping, ..TestResults::default() }
}

#[test]
fn failure_is_preexisting_only_without_new_diagnostics_or_output() {
    for (base, current, expected) in [
        ("a.py:1: error: x\nFound 1 error", "a.py:9: error: x\nFound 1 error", true),
        ("a.py:1: x\nb.py:2: y\nFound 2 errors", "b.py:7: y\nFound 1 error", true),
        ("a.py:1: x", "a.py:1: x\na.py:5: x", false),
        ("a.py:1: x", "b.py:1: x", false),
        ("a.py:1: expected 2 arguments", "a.py:1: expected 3 arguments", false),
        ("a.py:4: defined on line 1", "a.py:6: defined on line 3", true),
        ("a.py:1: x", "a.py:1: x\nAssertionError: 1 != 2", false),
        ("a.ts(1,2): error TS1: x", "a.ts(8,4): error TS1: x", true),
        ("error: x\n --> a.rs:1:2\n1 | old", "error: x\n  --> a.rs:10:2\n10 | new error", true),
        ("error: x\n --> a.rs:1:2", "error: y\n --> a.rs:1:2", false),
        ("/a.js\n  1:2  error  x  rule", "/a.js\n  10:2  error  x    rule", true),
        ("/a.js\n  1:2  error  x  rule", "/b.js\n  1:2  error  x  rule", false),
        ("a.py:1: x", "cannot start", false),
        ("broken after 0.5s", "broken after 12s", true),
        ("the answer is 41", "the answer is 40", false),
        ("broken", "", false),
        ("", "", true),
    ] {
        let mut check = create_failure(current);
        compare_failures(&mut check, &create_failure(base));
        assert_eq!(check.preexisting, expected, "{base:?} {current:?}");
    }
}

#[test]
fn failure_is_new_if_the_base_passed_exited_differently_or_was_truncated() {
    let failure = create_failure("a.py:1: x");
    for base in [
        CheckReport { status: Status::Pass, ..failure.clone() },
        CheckReport { exit_code: Some(2), ..failure.clone() },
        CheckReport { truncated: true, ..failure.clone() },
    ] {
        let mut check = failure.clone();
        compare_failures(&mut check, &base);
        assert!(!check.preexisting, "{base:?}");
    }
}

#[test]
fn subtract_names_matches_names_with_and_without_files() {
    for (names, others, expected) in [
        ("adds,sums", "a.js::sums > adds", ""),
        ("a.js::sums > adds", "adds,sums", ""),
        ("a.js::sums > adds", "b.js::sums > adds", "a.js::sums > adds"),
        ("subtracts", "a.js::sums > adds", "subtracts"),
        ("a.js::adds,a.js::adds", "a.js::adds", "a.js::adds"),
        ("a.py::test[1]", "a.py::test", "a.py::test[1]"),
    ] {
        assert_eq!(
            subtract_names(&split_names(names), &split_names(others)),
            split_names(expected)
        );
    }
}

#[test]
fn removed_tests_are_those_that_vanished_and_fail_in_the_mixed_run() {
    let edits = TestEdits { may_remove_tests: true, ..TestEdits::default() };
    // The results on the base, in the workspace and in the mixed run.
    for (base, current, mixed, expected) in [
        ("a,b", "a,renamed", "a,b", ""),
        ("a,b", "a,x,y,z", "a|b", "b"),
        ("a,b", "a||b", "a|b", "b"),
        ("a,b", "a||b", "a||b", "b"),
        ("a,b", "a", "", "b"),
        ("a,b,c", "a,c", "a,b|c", ""),
        ("a|b", "a", "a|b", "b"),
        ("a|b", "a,renamed", "a,b", ""),
        ("a|b", "a||b", "a||b", "b"),
        ("|load_error", "a,b", "a,b", ""),
        ("|load_error", "a", "a|b", "b"),
    ] {
        let [base, current, mixed] = [base, current, mixed].map(create_results);
        let removals = TestRemovals::new(Some(&base), &current);
        assert!(removals.needs_mixed_run(&edits), "{base:?} {current:?}");
        assert_eq!(removals.list_removed(&edits, &mixed), split_names(expected), "{mixed:?}");
    }
}

#[test]
fn source_edit_is_a_sign_only_if_it_can_remove_a_test() {
    for (old, new, expected) in [
        ("def test_a():\n  assert 1", "def test_a():\n  assert 2\ndef test_b(): pass", false),
        ("def test_a():\n  assert 1", "def check_a():\n  assert 1", true),
        ("class TestA:\n  def test_a(): pass", "class A:\n  def test_a(): pass", true),
        ("@parametrize([\n1,\n2])\ndef test_a(): 1", "@parametrize([\n2])\ndef test_a(): 1", true),
        ("it('adds', () => {\n1 })", "it('adds', () => {\n2 })", false),
        ("it('adds', () => {})", "xit('adds', () => {})", true),
        ("func TestA(t *T) {}", "func testA(t *T) {}", true),
        ("#[test]\nfn adds() {}", "fn adds() {}", true),
        ("case 1\ncase 2", "case 1", true),
        ("case 1", "case 1\ncase 2", false),
    ] {
        let mut edits = TestEdits::default();
        edits.compare_source(old, new, true);
        assert_eq!(edits.may_remove_tests, expected, "{old:?} {new:?}");
    }
}

#[test]
fn restore_inline_tests_keeps_the_new_code() {
    let old = "fn old() {\n}\n#[cfg(test)]\nmod tests {\n    fn a() {}\n}\n";
    let new = "#[ignore]\n#[test]\nfn b() {}\nfn new() {\n}\n";
    let expected = "fn new() {\n}\n\n#[cfg(test)]\nmod tests {\n    fn a() {}\n}\n";
    assert_eq!(restore_inline_tests(old, new).as_deref(), Some(expected));
    assert_eq!(restore_inline_tests(old, &old.replace("old", "new")), None);
}

#[test]
fn code_with_a_test_name_is_not_a_test_file() {
    for (path, source, expected) in [
        ("ab_test.py", "value = 1", false),
        ("ab_test.py", "def test_value(): pass", true),
        ("src/testing.py", "class Runner: pass", false),
        ("src/test_rules.rs", "#[test]\nfn adds() {}", false),
        ("src/rules/tests.rs", "", true),
        ("testing.go", "", false),
        ("helpers_test.go", "", true),
        ("a.test.ts", "", true),
        ("SumTests.cs", "", true),
        ("tests/data.json", "", true),
    ] {
        assert_eq!(is_test_file(Path::new(path), source), expected, "{path}");
    }
}
