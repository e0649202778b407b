//! Checks that cannot fail, negations, and goals that are complete from the start.

use donegate::Gate;
use serde_json::json;

use crate::support::Project;

#[test]
fn masked_check_is_refused_with_working_rewrite() {
    let project = Project::new();
    project.write("f", "other\n");
    for (run, code) in [
        ("cd . && grep -q x f && echo ok || echo missing", "cannot_fail"),
        ("grep -q x f || true", "cannot_fail"),
    ] {
        project.run(&["goal", "new", "Work", "--run", run]).expect_code(2).expect_text(code);
        let explained = project.run(&["explain", "--json", "--run", run]).expect_code(2).json();
        let problem = &explained["checks"][0]["problems"][0];
        assert_eq!(problem["code"], code);
        let rewrite = problem["message"].as_str().unwrap().split('`').nth(3).unwrap();
        project.run(&["check", "--run", run]).expect_code(2).expect_text(rewrite);
        project.check(&["--run", rewrite]).expect_code(1);
        project.run(&["exec", run]).expect_code(0);
    }
    project.run(&["goal", "list"]).expect_no_text("Work");
}

#[test]
fn masked_check_is_accepted_if_optional_or_output_is_checked() {
    let project = Project::new();
    project.write("f", "x\n").write_criteria(
        "[[check]]\nrun = 'grep x f | wc -l'\nexpect_stdout = '1'\n\
         [[check]]\nrun = 'grep y f || true'\nrequired = false\n\
         [[check]]\nrun = 'set -o pipefail; grep x f | tail -1'\n\
         [[check]]\nrun = 'echo hi'",
    );
    project.check(&[]).expect_code(0).expect_statuses(&["pass"; 4]);
}

#[test]
fn negated_error_does_not_pass() {
    for project in Project::for_each_user() {
        project.write("src/a", "fine\n").write("secret/b", "TODO\n");
        // `env` takes a command off the compiled route.
        for route in ["", "env true && "] {
            let check = |run: &str| {
                project.check(&["--run", &format!("{route}{run}"), "--deny-read", "secret"])
            };
            for (run, cause) in [
                ("! grep -r TODO scr/", "` failed (status 2)"),
                ("! grep '[' src/a", "` failed (status 2)"),
                ("! grep TODO secret/b", "` failed (status 2)"),
                ("! grep x < missing", "cannot open missing"),
                ("! grep TODO missing | grep -v ok", "` failed (status 2)"),
                ("! diff src/a missing", "`diff src/a missing` failed (status 2)"),
                ("! no-such-program", "`no-such-program` was not found"),
                ("! sh -c 'kill -9 $$'", "was ended by a signal"),
            ] {
                let reason = check(run).expect_code(1).expect_statuses(&["fail"]).json()["checks"]
                    [0]["reason"]
                    .to_string();
                assert!(reason.contains(cause), "{run}: {reason}");
            }
            for run in
                ["! grep -r TODO src", "! test -e x", "! ls x", "! yes | grep -qm1 y | grep n"]
            {
                check(run).expect_code(0);
            }
        }
        project.run(&["exec", "! grep -r TODO scr/"]).expect_code(0);
    }
}

#[test]
fn must_fail_refuses_goal_whose_baseline_passes() {
    let project = Project::new();
    let new = |flag, run| project.run(&["goal", "new", "Work", flag, "--run", run]);
    new("--must-fail", "true").expect_code(2).expect_text("already complete");
    project.run(&["goal", "list"]).expect_no_text("Work");

    new("--baseline", "true").expect_code(0);
    assert_eq!(project.run(&["goal", "show", "--json"]).json()["goal"]["status"], "active");
    project.run(&["goal", "cancel"]).expect_code(0);

    new("--must-fail", "test -f done").expect_code(0);
    project.run(&["goal", "show"]).expect_text("last evaluation").expect_text("exit status 1");
    project.write("done", "").run(&["goal", "complete"]).expect_code(0);
}

#[test]
fn printed_result_is_refused_and_each_suggested_form_is_decisive() {
    for project in Project::for_each_user() {
        project.write("notes.txt", "TODO\n");
        for run in ["find . -name notes.txt", "grep TODO notes.txt | wc -l"] {
            let explained = project.run(&["explain", "--json", "--run", run]).expect_code(2).json();
            let problem = &explained["checks"][0]["problems"][0];
            assert_eq!(problem["code"], "cannot_fail");
            let quoted: Vec<_> = problem["message"].as_str().unwrap().split('`').collect();
            project.check(&["--run", quoted[3]]).expect_code(1);
            project.check(&["--run", quoted[5]]).expect_code(0);
        }
        project.write_criteria("[[check]]\nrun = 'find . -name notes.txt'\nexpect_stdout = ''");
        project.check(&[]).expect_code(1);
    }
}

#[test]
fn mistaken_criteria_are_refused_with_location_and_cause() {
    let project = Project::new();
    for (name, text, location, cause) in [
        ("a.toml", "[[check]]\nrun = \"! grep -E '\\bx' f\"", ":2:", "backspace"),
        ("a.toml", "[[check]]\nrun = 'ls'\nreject_line = \"\\bx\"", ":3:", "backspace"),
        ("a.json", r#"{"check": [{"run": "! grep x f\r\n"}]}"#, ":1:", "carriage return"),
        ("a.toml", "[[check]]\nrun = '! grep “x” f'", ":2:", "typographic quote"),
        ("a.toml", "[[check]]\nrun = '! ls f'\nexpect_exit = 2", ":2:", "cannot_pass"),
        ("a.yaml", "check:\n- run: >\n    echo é\n    test -f f\n", ":4:5:", "run: |"),
        ("a.yaml", "check:\n- run: >-\n    ls\n\n    echo\n    a\n    false\n", ":7:5:", "run: |"),
        ("a.yaml", "check:\n- run: echo a\n    test -f f\n", ":3:5:", "run: |"),
        ("a.yaml", "check:\n- run: \"echo a\n    test -f f\"\n", ":3:5:", "run: |"),
    ] {
        project.write(name, text);
        let run = project.run(&["check", name]).expect_code(2);
        run.expect_text(&format!("{name}{location}")).expect_text(cause);
    }
}

#[test]
fn multi_line_yaml_is_accepted_if_no_commands_are_joined() {
    let project = Project::new();
    project.write("f", "x\n").write(
        "a.yaml",
        "goal: >\n  echo a\n  test b\ncheck:\n- run: >\n    grep -q\n    x f &&\n    test -f f\n\
         - run: |\n    echo a\n    test -f f\n- run: >\n    echo a\n\n    test -f f\n",
    );
    project.check(&["a.yaml"]).expect_code(0);
}

#[test]
fn stored_gate_opens_although_its_check_is_refused() {
    let criteria = json!({"check": [{"id": "a", "run": "git status"}]});
    let stored = json!({"version": 1, "criteria": criteria, "start": "", "files": {}});
    let gate: Gate = serde_json::from_value(stored).unwrap();
    assert!(Gate::new(gate.criteria().clone(), gate.start().into(), gate.files().clone()).is_err());
}

#[test]
fn discarded_condition_is_refused_although_another_status_is_watched() {
    let project = Project::new();
    for run in [
        "make; pytest || true",
        "make; grep -c error log || echo none",
        "make\ngrep x f && echo PASS || echo FAIL\necho done",
        "test -f a && echo ok || echo missing; make; ls",
        "[ -n \"$(git status --porcelain)\" ] && echo dirty || echo clean",
        "make; if grep -q x f; then echo yes; else echo no; fi",
        "make; for f in a b; do test -f $f || echo missing; done",
    ] {
        project.run(&["explain", "--run", run]).expect_code(2).expect_text("masked_failure");
    }
    for run in [
        "pytest; docker stop database || true",
        "make; flake8 || true; pytest",
        "[ -n \"$CI\" ] && echo remote || echo local; make; pytest",
        "make; test -f a && echo ok || exit 1",
    ] {
        project.run(&["explain", "--run", run]).expect_code(0);
    }
}
