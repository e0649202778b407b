//! Invalid criteria are rejected with their source location, before any check runs.

use crate::support::Project;

/// Asserts that `text`, saved as `name`, is rejected with each of `expected_texts`.
#[track_caller]
fn assert_rejected(name: &str, text: &str, expected_texts: &[&str]) {
    let run = Project::new().write(name, text).run(&["check", name]).expect_code(2);
    assert_eq!(run.stdout, "", "nothing runs");
    expected_texts.iter().fold(run, |run, expected| run.expect_text(expected));
}

#[test]
fn unknown_field_error_has_location_and_suggestion() {
    let hint = "did you mean `timeout`?";
    assert_rejected(
        "c.toml",
        "[[check]]\nrun = 'true'\n\n[[check]]\nrun = 'true'\ntimout = 3\n",
        &["c.toml:6:", "check[1].timout", hint],
    );
    assert_rejected(
        "c.json",
        "{\"check\": [\n{\"run\": \"true\",\n \"timout\": 3}\n]}",
        &["c.json:3:", hint],
    );
    assert_rejected("c.yaml", "check:\n  - run: ls\n    Timeout: 3\n", &["c.yaml:3:", hint]);
    assert_rejected(
        "c.toml",
        "[[checks]]\nrun = 'true'\n",
        &["c.toml:1:", "did you mean `check`?"],
    );
}

#[test]
fn invalid_check_error_has_line_number() {
    for (fields, line, cause) in [
        ("run = ''", 4, "empty"),
        ("run = ' \t '", 4, "empty"),
        ("run = '# later'", 4, "empty"),
        ("run = 5", 4, "expected a string"),
        ("id = 'b'", 3, "`run` or `module`"),
        ("run = 'echo \"'", 4, "[syntax]"),
        ("run = 'ls'\nexpect_exit = 256", 5, "0 to 255"),
        ("run = 'ls'\nexpect_exit = -1", 5, "0 to 255"),
        ("run = 'ls'\nexpect_exit = '0'", 5, "0 to 255"),
        ("run = 'ls'\nid = 'check-1'", 5, "[duplicate_id]"),
        ("run = 'ls'\ntimeout = 'soon'", 5, "not a time limit"),
        ("run = 'ls'\nexpect_line = '('", 5, "[bad_pattern]"),
        ("run = 'ls'\nneeds = ['root']", 5, "not a capability"),
        ("run = 'ls'\nargs = ['-l']", 5, "[conflict]"),
        ("run = 'ls'\nrun = 'pwd'", 5, "duplicate key"),
        ("module = 'absent.wasm'", 4, "cannot read `absent.wasm`"),
        ("module = 'c.toml'", 4, "not a WebAssembly binary"),
    ] {
        assert_rejected(
            "c.toml",
            &format!("[[check]]\nrun = 'echo ran'\n[[check]]\n{fields}\n"),
            &[&format!("c.toml:{line}:"), cause],
        );
    }
}

#[test]
fn criteria_without_requirements_are_rejected() {
    for text in ["", "check = []", "goal = 'be good'", "[[check]]\nrun = 'ls'\nrequired = false"] {
        assert_rejected("c.toml", text, &["[nothing_required]"]);
    }
    assert_rejected(
        "c.json",
        r#"{"completionCriterion": "it looks right"}"#,
        &["[nothing_required]"],
    );
}

#[test]
fn completion_criterion_requires_explicit_fields() {
    for (criterion, cause) in [
        (r#"{"run": "ls"}"#, "missing field `expect_exit`"),
        (
            r#"[{"run": "ls", "expect_exit": 0}, {"expect_exit": 0}]"#,
            "completionCriterion[1]: missing field `run`",
        ),
        (r#"{"run": " ", "expect_exit": 0}"#, "completionCriterion.run"),
        ("[]", "at least one"),
        ("7", "expected text"),
    ] {
        assert_rejected(
            "c.json",
            &format!(r#"{{"completionCriterion": {criterion}}}"#),
            &["c.json:1:", cause],
        );
    }
}

#[test]
fn duplicate_key_is_rejected() {
    assert_rejected(
        "c.json",
        r#"{"check": [{"run": "false"}], "check": [{"run": "ls"}]}"#,
        &["duplicate key `check`"],
    );
    assert_rejected(
        "c.yaml",
        "check: [{run: 'false'}]\ncheck: [{run: ls}]\n",
        &["c.yaml:2:", "duplicate"],
    );
}

#[test]
fn yaml_tag_cannot_drop_negation() {
    assert_rejected("c.yaml", "check:\n  - run: ! grep -r TODO src\n", &["c.yaml:2:", "quotes"]);
}

#[test]
fn yaml_cannot_drop_expectation_or_document() {
    for expectation in ["expect_stdout: null", "expect_line: #1", "reject_line:"] {
        assert_rejected(
            "c.yaml",
            &format!("check:\n  - run: ls\n    {expectation}\n"),
            &["c.yaml:3:", "quotes"],
        );
    }
    assert_rejected(
        "c.yaml",
        "check: [{run: ls}]\n---\ncheck: [{run: 'false'}]\n",
        &["c.yaml:", "document"],
    );
}

#[test]
fn output_path_outside_workspace_is_rejected() {
    assert_rejected("c.toml", "outputs = ['../x']", &["c.toml:1:", "[bad_path]"]);
    assert_rejected("c.toml", "outputs = ['/etc/passwd']", &["[bad_path]"]);
}

#[test]
fn oversized_or_deeply_nested_file_is_rejected() {
    let deep = "[".repeat(100_000);
    assert_rejected("c.json", &deep, &["c.json:1:"]);
    assert_rejected("c.yaml", &deep, &["c.yaml"]);
    assert_rejected("c.toml", &format!("a = {deep}"), &["c.toml:1:"]);
    Project::new().run(&["check", "/dev/zero"]).expect_code(2).expect_text("limit of 16 MiB");
}
