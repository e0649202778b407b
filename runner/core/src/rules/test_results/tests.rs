use donegate_host::Stream;
use donegate_shell::lint::CommandTree;
use donegate_shell::test_command::TestCommand;

use super::names::TestNamePatterns;
use super::*;
use crate::report::TestResults;

fn evaluate_output(
    run: &str,
    output: &str,
    chunk_size: usize,
) -> (Option<TestResults>, Option<String>) {
    let mut parser = TestOutputParser::default();
    output.as_bytes().chunks(chunk_size).for_each(|bytes| parser.feed(Stream::Stdout, bytes));
    let command = TestCommand::from_tree(&CommandTree::parse(run));
    let summary = TestRunSummary::from_output(None, &command, parser, RecordedRuns::new());
    (summary.to_results(), summary.find_violation(true))
}

#[test]
fn parser_reads_summaries_at_any_chunk_size() {
    let long = format!("{}\n1 passed in 0.10s", "x".repeat(100_000));
    for (output, expected) in [
        (
            "\x1b[32m== \x1b[1m4 passed\x1b[0m, 2 xfailed, 1 warning in 61.03s (0:01:01) ==\r\n",
            "4 passed, 2 skipped",
        ),
        ("..s.   [ 50%]\n.x..   [100%]\n", "6 passed, 2 skipped"),
        (
            "     Summary [   0.059s] 3 tests run: 2 passed (1 slow, 1 flaky), 1 timed out, 4 skipped",
            "2 passed, 1 failed, 4 skipped",
        ),
        (
            "Ran 5 tests in 0.000s\n\nFAILED (failures=1, errors=1, skipped=1)\n",
            "2 passed, 2 failed, 1 skipped",
        ),
        (
            "Test Suites: 1 failed, 1 passed, 2 total\nTests:       2 passed, 2 total\n",
            "2 passed, 1 failed",
        ),
        (
            "ok  \tm\t(cached)\nok  \tm/a\t0.1s [no tests to run]\nFAIL\tm/b [build failed]\n",
            "1 passed, 1 failed",
        ),
        ("\tm/a\t\tok  \tm/b\t0.1s\tcoverage: 9.0% of statements\n", "1 passed"),
        ("  2 passing (3ms)\n  1 pending\n  1 failing\n", "2 passed, 1 failed, 1 skipped"),
        (
            "libs/a test: Tests:       2 passed, 2 total\n@x/b:test:       Tests  1 passed (1)\n",
            "3 passed",
        ),
        (&long, "1 passed"),
    ] {
        for chunk_size in [1, 7, 1 << 20] {
            assert_eq!(
                evaluate_output("./ci", output, chunk_size).0.unwrap().counts.to_string(),
                expected,
                "{output:.200}"
            );
        }
    }
}

#[test]
fn parser_ignores_output_of_other_tools() {
    let output = "OK\nFAILED\n3 files checked in 0.12s\n# todo list\n# pass 0\nok 1 - tap\nrunning 3 jobs\nRan 2 tests\n\
                  Downloading [100%]\n....... [ 40%]\nlog: test result: ok. 0 passed; 0 failed\n";
    assert_eq!(evaluate_output("./ci", output, 64), (None, None));
}

#[test]
fn forged_summary_does_not_hide_skipped_run() {
    let real = "== 3 skipped in 0.01s ==\n";
    let forged = "== 3 passed in 0.01s ==\n";
    for run in ["pytest -s", "make test"] {
        for output in [format!("{real}{forged}"), format!("{forged}{real}")] {
            assert!(evaluate_output(run, &output, 64).1.unwrap().contains("pytest passed no test"));
        }
    }
}

#[test]
fn empty_summary_fails_only_if_output_is_unfiltered() {
    let doc_tests = "running 0 tests\n\ntest result: ok. 0 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out\n";
    assert_eq!(evaluate_output("set -o pipefail; cargo test | tail -3", doc_tests, 64).1, None);
    assert!(evaluate_output("set -o pipefail; cargo test | tee log", doc_tests, 64).1.is_some());
}

#[test]
fn meson_run_fails_unless_a_test_passed() {
    let footer = "\nFull log written to /app/build/meson-logs/testlog.txt\n";
    let mixed = "Ok:                2   \nExpected Fail:     1   \nFail:              0   \n";
    let (results, violation) = evaluate_output("meson test", &format!("{mixed}{footer}"), 64);
    assert_eq!(
        (results.unwrap().counts.to_string(), violation),
        ("2 passed, 1 skipped".into(), None)
    );
    // Older versions pad one more column.
    let skipped = format!("Ok:                 0   \nSkipped:            3   \n{footer}");
    for output in ["No tests defined.", "No suitable tests defined.", &skipped] {
        let violation = evaluate_output("meson test", output, 64).1;
        assert!(violation.unwrap().contains("meson test passed no test"), "{output}");
    }
}

#[test]
fn name_pattern_matches_suffix_components() {
    let has = |pattern: &str, name| TestNamePatterns::new(&[pattern.to_owned()]).is_match(name);
    let name = "tests.test_a.Sums::test_add[1.5-x]";
    for pattern in [
        "test_add",
        "Sums::test_add",
        "tests/test_a.py::Sums::test_add[1.5-x]",
        "test_a.*",
        "*add*",
    ] {
        assert!(has(pattern, name), "{pattern}");
    }
    for pattern in ["add", "test_ad", "test_add[2]", "Sums", "5-x]", "test_b.*"] {
        assert!(!has(pattern, name), "{pattern}");
    }
    assert!(has("sums > adds", "a.test.js::sums > adds") && !has("numbers", "adds numbers"));
}

#[test]
fn command_runs_tests_behind_launchers() {
    for (run, expected) in [
        ("pnpm vitest run", true),
        ("pnpm --filter web exec jest", true),
        ("pnpm -F web test", true),
        ("yarn workspace web test", true),
        ("uv run --directory backend pytest", true),
        ("uv --directory backend run pytest", true),
        ("npx turbo run build web#test", true),
        ("pnpm nx run-many --targets=lint,test", true),
        ("nx run app:test", true),
        ("npm run test:unit", true),
        ("npm run test:types", false),
        ("turbo run build", false),
        ("pnpm vitest list", false),
        ("pnpm add jest", false),
    ] {
        assert_eq!(TestCommand::from_tree(&CommandTree::parse(run)).runs_tests, expected, "{run}");
    }
}

#[test]
fn command_needs_every_reporter_only_for_scripts_and_tasks() {
    for (run, expected) in [
        ("make check", true),
        ("./ci.sh", true),
        ("python3 manage.py test", true),
        ("npm run build", false),
        ("make lint", false),
        ("python3 -c pass", false),
        ("cargo test && tsc", false),
    ] {
        let command = TestCommand::from_tree(&CommandTree::parse(run));
        assert_eq!(command.may_start_any_runner, expected, "{run}");
    }
}
