//! Counting the tests that a check ran, from real runners and from reports in each dialect.

mod reporters;

mod toolchains;

use serde_json::{Value, json};

use crate::support::{Project, Run, RunExt, find_installed, has_tools, list_toolchain_variables};

/// Runs each command as a check, and compares the counts and the reason with what is expected.
fn assert_runs(project: &Project, cases: &[(&str, [u64; 2], &str)]) {
    let Some(runners) = find_installed("test-runners") else {
        return;
    };
    let mut command = project.donegate(&["check", "--json", "--allow-read"]);
    command.arg(runners).envs(list_toolchain_variables());
    for (run, ..) in cases {
        command.args(["--run", run]);
    }
    let report = command.run().json();
    for (index, (run, get_counts, reason)) in cases.iter().enumerate() {
        let check = &report["checks"][index];
        let count = |name: &str| check["tests"][name].as_u64().unwrap_or(0);
        assert_eq!([count("passed"), count("skipped")], *get_counts, "{run}: {check:#}");
        let found = check["reason"].as_str().unwrap_or_default();
        assert!(
            found.contains(reason) && found.is_empty() == reason.is_empty(),
            "{run}: {check:#}"
        );
    }
}

#[test]
fn pytest_and_unittest_results_are_counted() {
    if !has_tools(&["pytest", "python3"]) {
        return;
    }
    let project = Project::new();
    project.write(
        "test_a.py",
        "import unittest\nclass T(unittest.TestCase):\n  def test_ok(self): pass\n  @unittest.skip('')\n  def test_skip(self): pass\n  \
         @unittest.expectedFailure\n  def test_known(self): assert 0\n",
    );
    assert_runs(
        &project,
        &[
            ("pytest --color=yes", [1, 2], ""),
            ("pytest -qq", [1, 2], ""),
            ("pytest -qq -k skip", [0, 1], "pytest passed no test"),
            ("pytest --collect-only", [0, 0], ""),
            ("PYTEST_ADDOPTS=--collect-only pytest", [0, 0], "pytest passed no test"),
            (
                "echo 'def test_z(): __import__(\"pytest\").exit(\"\", 0)' > test_z.py && pytest -q && rm test_z.py",
                [1, 2],
                "pytest was ended early",
            ),
            ("pytest >/dev/null", [1, 2], ""),
            ("python3 -m unittest -v", [1, 2], ""),
            ("python3 -m unittest -k skip", [0, 1], "unittest passed no test"),
        ],
    );
}

#[test]
fn jest_vitest_and_node_results_are_counted() {
    if !has_tools(&["jest", "vitest", "node"]) {
        return;
    }
    let project = Project::new();
    let tests = "test('a', () => {}); test.skip('s', () => {}); test.todo('t')";
    project
        .write("package.json", "{}")
        .write("a.test.js", tests)
        .write("node.cjs", format!("const test = require('node:test'); {tests}"));
    assert_runs(
        &project,
        &[
            ("jest", [1, 2], ""),
            ("jest -t typo", [0, 3], "jest passed no test"),
            ("jest typo --passWithNoTests", [0, 0], ""),
            ("vitest run --globals", [1, 2], ""),
            ("vitest run --globals -t typo", [0, 3], "vitest passed no test"),
            ("node --test --test-reporter=tap node.cjs", [1, 2], ""),
            ("node --test --test-reporter=spec node.cjs", [1, 2], ""),
            ("mkdir empty && cd empty && node --test", [0, 0], "node --test passed no test"),
        ],
    );
}

#[test]
fn cargo_test_and_nextest_results_are_counted() {
    if !has_tools(&["cargo", "cargo-nextest"]) {
        return;
    }
    let project = Project::new();
    project.write("Cargo.toml", "[package]\nname = 'a'\nedition = '2021'");
    project.write(
        "src/lib.rs",
        "#[test] fn a() {} #[test] #[ignore] fn quits() { std::process::exit(0) }",
    );
    assert_runs(
        &project,
        &[
            ("cargo test --no-run", [0, 0], ""),
            ("cargo test", [1, 1], ""),
            ("cargo test -q --lib typo", [0, 0], "cargo test passed no test"),
            ("cargo test -- --include-ignored", [0, 0], "cargo test was ended early"),
            ("cargo nextest run && cargo test --doc", [1, 1], ""),
            ("NEXTEST_NO_TESTS=pass cargo nextest run typo", [0, 2], "nextest passed no test"),
            ("cargo nextest run typo --no-tests=pass", [0, 2], ""),
        ],
    );
}

#[test]
fn go_test_results_are_counted() {
    if !has_tools(&["go"]) {
        return;
    }
    let project = Project::new();
    project.write("go.mod", "module m\ngo 1.18\n").write("empty/e.go", "package e\n");
    project.write("a_test.go", "package m\nimport \"testing\"\nfunc TestA(t *testing.T) {}\nfunc TestS(t *testing.T) { t.Skip() }\n");
    assert_runs(
        &project,
        &[
            ("go test -vet=off ./...", [1, 1], ""),
            ("GOFLAGS=-count=1 go test -vet=off ./...", [1, 0], ""),
            ("go test -vet=off -json ./...", [1, 1], ""),
            ("go test -vet=off -run Typo ./...", [0, 0], "go test passed no test"),
            ("go test -vet=off -v -run TestS .", [0, 1], "go test passed no test"),
            ("go test -vet=off -run '^$' .", [0, 0], ""),
        ],
    );
}

/// A check that writes `report` and exits with `status`.
fn check_with_report(report: impl AsRef<[u8]>, status: u8, mut rules: Value) -> Run {
    let project = Project::new();
    rules["report"] = json!("out/report");
    let check =
        json!({"run": format!("mkdir out; cp given out/report; exit {status}"), "tests": rules});
    project.write("given", report).write("gate.json", json!({"check": [check]}).to_string());
    project.check(&["gate.json"])
}

fn get_counts(run: Run) -> Value {
    let tests = &run.json()["checks"][0]["tests"];
    json!([tests["passed"], tests["failed"], tests["skipped"]])
}

#[test]
fn report_dialects_are_counted_by_test_case() {
    for (report, expected) in [
        // pytest's reruns, and a failure with an error in its teardown.
        (
            r#"<testsuites><testsuite tests="9"><testcase name="a"/><testcase name="a"><failure/></testcase><testcase name="a"><error/></testcase><testcase name="b"/><testcase name="b"/></testsuite></testsuites>"#,
            [1, 1, 0],
        ),
        // nextest's set-up scripts and retries.
        (
            r#"<testsuites><testsuite name="@setup-script:db"><testcase name="db"/></testsuite><testsuite><testcase name="a"><flakyFailure><failure/></flakyFailure></testcase><testcase name="b"><failure/><rerunFailure/></testcase></testsuite></testsuites>"#,
            [1, 1, 0],
        ),
        // Node.js: one name in two files.
        (
            r#"<testsuites><testcase name="a" classname="test" file="/a.js"/><testcase name="a" classname="test" file="/b.js"/></testsuites>"#,
            [2, 0, 0],
        ),
        // Surefire's bare suite, with a report quoted in its output.
        (
            "\u{feff}<?xml version=\"1.0\"?>\r\n<testsuite><testcase name=\"a &amp; b\" time=\"1,000.5\"><system-out><![CDATA[<testcase name=\"x\"/>]]></system-out></testcase><testcase name=\"s\"><skipped/></testcase></testsuite>",
            [1, 0, 1],
        ),
        // go-junit-report: one name in two packages, and a package that did not build.
        (
            r#"<testsuites><testsuite name="p"><testcase classname="p" name="T"/></testsuite><testsuite name="q"><testcase classname="q" name="T"/><testcase name="[build failed]"><error message="Build error"/></testcase></testsuite></testsuites>"#,
            [2, 1, 0],
        ),
        (
            r#"{"results": {"summary": {"passed": 9}, "tests": [{"name": "a", "status": "passed", "suite": ["s"]}, {"name": "b", "status": "pending"}, {"name": "c", "status": "failed", "suite": "s"}]}}"#,
            [1, 1, 1],
        ),
    ] {
        assert_eq!(
            get_counts(
                check_with_report(report, 0, json!({})).expect_code(i32::from(expected[1] > 0))
            ),
            json!(expected),
            "{report}"
        );
    }
}

#[test]
fn unreadable_report_fails_check() {
    let outside = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&outside, "canary").unwrap();
    let entity = format!(
        r#"<!DOCTYPE t [<!ENTITY e SYSTEM "file://{}">]><testsuite><testcase name="&e;"/></testsuite>"#,
        outside.path().display()
    );
    let deep = format!("{{\"results\": {{\"tests\": [{}", "[".repeat(100_000));
    for (report, cause) in [
        ("", "it is empty"),
        ("2 passed", "neither JUnit XML nor CTRF"),
        ("<testsuite>\n<testcase name=\"a\"/>", "line 2: it ends early"),
        ("<html><testcase name=\"a\"/></html>", "its root is <html>"),
        ("<testsuite tests=\"5\"/>", "no test passed"),
        (&entity, "not JUnit XML"),
        (&deep, "not CTRF"),
    ] {
        check_with_report(report, 0, json!({}))
            .expect_statuses(&["fail"])
            .expect_text(cause)
            .expect_no_text("canary");
    }
}

#[test]
fn test_rules_apply_and_allow_only_known_failures() {
    let report = r#"<testsuite><testcase name="good"/><testcase name="old"><failure/></testcase><testcase name="later"><skipped/></testcase></testsuite>"#;
    let known = |more: &str, value: Value| json!({"known_failures": ["old"], more: value});
    check_with_report(report, 1, known("min_passed", json!(1))).expect_code(0);
    check_with_report(report, 2, known("min_passed", json!(1)))
        .expect_code(1)
        .expect_text("exit status 2");
    check_with_report(report, 1, known("min_passed", json!(2)))
        .expect_code(1)
        .expect_text("1 test passed, but min_passed is 2");
    check_with_report(report, 1, known("max_skipped", json!(0)))
        .expect_code(1)
        .expect_text("max_skipped is 0");
    check_with_report(report, 1, known("must_pass", json!(["good", "old"])))
        .expect_code(1)
        .expect_text("old (failed)");
    check_with_report(report, 1, json!({"known_failures": ["other"]})).expect_code(1);
    check_with_report(report, 0, json!({})).expect_code(1).expect_text("1 failed test: old");
    check_with_report("<testsuite/>", 0, json!({"min_passed": 0})).expect_code(0);

    let project = Project::new();
    for (check, cause) in [
        ("run = 'pytest'\ntests = { known_failures = ['a'] }", "needs `report`"),
        (
            "run = 'pytest && mypy .'\ntests = { report = 'r', known_failures = ['a'] }",
            "would hide what `mypy .` does",
        ),
        (
            "run = 'pytest -x'\ntests = { report = 'r', known_failures = ['a'] }",
            "stops at the first failure",
        ),
        ("run = 'pytest'\ntests = { min_pased = 1 }", "min_passed"),
    ] {
        project
            .write_criteria(&format!("[[check]]\n{check}"))
            .check(&[])
            .expect_code(2)
            .expect_text(cause);
    }
}

#[test]
fn stale_report_is_rejected() {
    let report = "<testsuite><testcase name='a'/></testsuite>";
    for project in Project::for_each_user() {
        project
            .write("given", report)
            .write("r.xml", report)
            .write("all/TEST-old.xml", report.replace("'a'", "'old'"))
            .commit();
        let check =
            |run, report| format!("[[check]]\nrun = '{run}'\ntests = {{ report = '{report}' }}\n");
        let checks = [
            check("touch r.xml", "r.xml"),
            check("cp given r.xml", "r.xml"),
            check("true", "r.xml"),
            check(
                "cp given all/TEST-a.xml && sed s/name=./\\&b/ given > all/TEST-b.xml",
                "**/TEST-*.xml",
            ),
        ];
        let run = project
            .write_criteria(&checks.concat())
            .check(&[])
            .expect_statuses(&["fail", "pass", "fail", "pass"]);
        assert_eq!(run.json()["checks"][3]["tests"]["passing"], json!(["a", "ba"]));

        project
            .write_criteria(&checks[2])
            .check(&["--sandbox", "none"])
            .expect_code(1)
            .expect_text("wrote no test report");
        assert_eq!(project.read("r.xml"), report);
    }
}

#[test]
fn missing_baseline_test_fails_unless_in_may_vanish() {
    let project = Project::new();
    let pass = |names: &[&str]| {
        let tests: Vec<_> =
            names.iter().map(|name| json!({"name": name, "status": "passed"})).collect();
        project
            .write("given", json!({"results": {"tests": tests}}).to_string())
            .run(&["goal", "check"])
    };
    project.write_criteria(
        "[[check]]\nrun = 'cp given r.json'\ntests = { report = 'r.json', may_vanish = ['old_*'] }",
    );
    pass(&["a", "b", "old_c"]);
    project.run(&["goal", "new", "Work", "--baseline"]).expect_code(0).expect_text("3 passed");
    pass(&["a", "b"]).expect_code(0);
    pass(&["a", "x", "y", "z"]).expect_code(1).expect_text("do not pass on the new code: b;");
    project.run(&["goal", "amend"]).expect_code(0);
    project.run(&["goal", "check"]).expect_code(1);
    project.run(&["goal", "amend", "--baseline"]).expect_code(0).expect_text("4 passed");
    project.run(&["goal", "complete"]).expect_code(0);
}
