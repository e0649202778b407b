//! `donegate check`: the statuses, the verdict and the report.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::{Project, RunExt};

/// A command prefix that forces the wrapped route.
const WRAPPED: &str = "sleep 0; ";

/// Writes `checks` as criteria, and runs them.
fn run_checks(
    project: &Project,
    checks: serde_json::Value,
    code: i32,
    statuses: &[&str],
) -> serde_json::Value {
    project.write("c.json", json!({"check": checks}).to_string());
    project.check(&["c.json"]).expect_code(code).expect_statuses(statuses).json()
}

/// A module that exits with `code`.
fn create_exit_module(code: u8) -> String {
    format!(
        r#"(module (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
             (memory (export "memory") 1) (func (export "_start") (call $exit (i32.const {code}))))"#
    )
}

#[test]
fn report_of_incomplete_work_contains_output_and_violations() {
    for project in Project::for_each_user() {
        project.write("a.txt", "hello\n").write_criteria(
            r#"outputs = ["a.txt", "docs/lexer.md"]
            [[check]]
            run = "grep hello a.txt"
            [[check]]
            id = "tests"
            run = "sh -c 'echo out; echo err >&2; exit 3'""#,
        );
        let report = project.check(&[]).expect_code(1).expect_statuses(&["pass", "fail"]).json();
        let [first, second] = [0, 1].map(|index| &report["checks"][index]);
        for (actual, expected) in [
            (&report, json!({"version": 1, "verdict": "incomplete", "verified": true})),
            (
                &report,
                json!({"owed": ["check tests: exit status 3, expected 0", "output docs/lexer.md: missing"]}),
            ),
            (
                first,
                json!({"id": "check-1", "engine": "compiled", "exit_code": 0, "stdout": "hello\n", "reason": null}),
            ),
            (
                second,
                json!({"engine": "wrapped", "exit_code": 3, "signal": null, "stdout": "out\n", "stderr": "err\n"}),
            ),
            (second, json!({"stdout_bytes": 4, "stderr_bytes": 4, "truncated": false})),
        ] {
            for (field, value) in expected.as_object().unwrap() {
                assert_eq!(actual.get(field), Some(value), "{field} in {actual}");
            }
        }
    }
}

#[test]
fn check_gives_same_verdict_for_every_criteria_format() {
    let project = Project::new();
    let sources = [
        ("c.toml", "[[check]]\nrun = '''\ntest -e flag\n'''\nexpect_exit = 1\n"),
        ("c.JSON", "{\"check\": [\n{\"run\": \"test -e flag\", \"expect_exit\": 1}]}"),
        ("c.yml", "check:\n  - run: |\n      test -e flag\n    expect_exit: 1\n"),
        ("one.json", r#"{"completionCriterion": {"run": "test -e flag", "expect_exit": 1}}"#),
        ("list.json", r#"{"completionCriterion": [{"run": "test -e flag", "expect_exit": 1}]}"#),
    ];
    for code in [0, 1] {
        for (name, text) in sources {
            project.write(name, text).check(&[name]).expect_code(code);
            let from_windows = format!("\u{feff}\r\n{}", text.replace('\n', "\r\n"));
            project.write(name, from_windows).check(&[name]).expect_code(code);
        }
        project.write("flag", "");
    }
}

#[test]
fn stdout_expectations_give_same_statuses_on_both_routes() {
    let project = Project::new();
    project.write("out", b"\n 3 passed\r\nbad \xff byte\n\n");
    for prefix in ["", WRAPPED] {
        let run = format!("{prefix}cat out");
        let checks = json!([
            {"run": run, "expect_stdout": "3 passed\r\nbad \u{fffd} byte"},
            {"run": run, "expect_stdout": "3 passed"},
            {"run": run, "expect_line": r"^ \d+ passed$"},
            {"run": run, "expect_line": r"passed\s+bad"},
            {"run": run, "reject_line": "failed"},
            {"run": run, "reject_line": "^bad . byte$"},
            {"run": format!("{run} >&2"), "expect_line": "passed"},
            {"run": format!("{run} && false"), "expect_line": "passed"},
        ]);
        run_checks(
            &project,
            checks,
            1,
            &["pass", "fail", "pass", "fail", "pass", "fail", "fail", "fail"],
        );
    }
}

#[test]
fn stdout_expectations_match_truncated_output() {
    let filler = "yes filler | head -c 3000000";
    let lines = format!("echo first; {filler}; echo; echo needle; {filler}; echo last");
    let one_line = format!("({lines}) | tr -d '\\n'");
    let checks = json!([
        {"run": lines, "expect_line": "^needle$"},
        {"run": lines, "reject_line": "^needle$"},
        {"run": one_line, "expect_line": "^first.*needle.*last$"},
        {"run": one_line, "expect_line": "^needle"},
        {"run": "printf ok; yes '' | head -c 2000000; echo more; yes '' | head -c 2000000", "expect_stdout": "ok"},
    ]);
    let report = run_checks(&Project::new(), checks, 1, &["pass", "fail", "pass", "fail", "fail"]);
    let retained = report["checks"][0]["stdout"].as_str().unwrap();
    assert!(
        retained.starts_with("first\n")
            && retained.ends_with("last\n")
            && !retained.contains("needle")
    );
    assert_eq!(report["checks"][0]["truncated"], true);
}

#[test]
fn report_limits_total_output_to_32_mib() {
    let check =
        json!({"run": "yes | head -c 1200000 && yes | head -c 1200000 >&2", "expect_line": "y"});
    let report = run_checks(&Project::new(), json!(vec![check; 20]), 0, &["pass"; 20]);
    let checks = report["checks"].as_array().unwrap();
    let retained: Vec<_> = checks
        .iter()
        .flat_map(|check| ["stdout", "stderr"].map(|stream| check[stream].as_str().unwrap().len()))
        .collect();
    assert!(
        retained.iter().sum::<usize>() <= 32 << 20
            && retained.iter().all(|&length| length > 60_000),
        "{retained:?}"
    );
}

#[test]
fn exit_code_above_128_is_a_signal_only_for_shell_checks() {
    let project = Project::new();
    project.write_module("m.wasm", &create_exit_module(139));
    let checks = json!([
        {"module": "m.wasm", "expect_exit": 139},
        {"run": "sh -c 'kill -SEGV $$' && true", "expect_exit": 139},
        {"run": "sh -c 'exit 128'", "expect_exit": 128},
        {"run": "sh -c 'exit 160'", "expect_exit": 160},
    ]);
    let report = run_checks(&project, checks, 1, &["pass", "crash", "pass", "pass"]);
    assert_eq!(
        (&report["checks"][0]["engine"], &report["checks"][1]["exit_code"]),
        (&json!("module"), &json!(139))
    );
}

#[test]
fn verdict_ranks_failure_above_error_and_ignores_optional_checks() {
    let project = Project::new();
    let ungranted = json!({"run": "true", "needs": ["net"]});
    run_checks(&project, json!([ungranted, {"run": "true"}]), 3, &["error", "pass"]);
    run_checks(&project, json!([ungranted, {"run": "false"}]), 1, &["error", "fail"]);
    let optional = json!([{"run": "false", "required": false}, {"run": "true", "needs": ["net"], "required": false}, {"run": "true"}]);
    assert_eq!(run_checks(&project, optional, 0, &["fail", "error", "pass"])["owed"], json!([]));
}

#[test]
fn check_with_needs_runs_only_with_matching_grant() {
    let project = Project::new();
    project.write("../data/file", "");
    for (need, flag) in [
        ("net", "--allow-net"),
        ("port:5432", "--allow-port 5432"),
        ("env:TOKEN", "--allow-env TOKEN"),
        ("read:../data", "--allow-read ../data"),
        ("write:../data", "--allow-write ../data"),
    ] {
        project.write_criteria(&format!("[[check]]\nrun = 'true'\nneeds = ['{need}']"));
        project.check(&[]).expect_code(3).expect_text(flag);
        project.check(&flag.split(' ').collect::<Vec<_>>()).expect_code(0);
    }
    project
        .write("../policy.toml", "allow_write = ['../data']")
        .check(&["--policy", "../policy.toml"])
        .expect_code(0);
    project.check(&["--policy", "../policy.toml", "--deny-read", "../data"]).expect_code(3);
    project.write_criteria("allow_net = true\n[[check]]\nrun = 'true'").check(&[]).expect_code(2);
}

#[test]
fn fail_fast_skips_checks_after_required_failure() {
    let project = Project::new();
    project.write_criteria(
        "check = [{run = 'false', required = false}, {run = 'false'}, {run = 'true'}]",
    );
    project.check(&[]).expect_code(1).expect_statuses(&["fail", "fail", "pass"]);
    project.check(&["--fail-fast"]).expect_code(1).expect_statuses(&["fail", "fail", "skipped"]);
}

#[test]
fn check_skipped_by_deadline_makes_verdict_incomplete() {
    let project = Project::new();
    project.write_criteria("check = [{run = 'sleep 60', required = false}, {run = 'true'}]");
    project
        .check(&["--deadline", "500ms"])
        .expect_code(1)
        .expect_statuses(&["timeout", "skipped"])
        .expect_text("deadline of 500ms");
}

#[test]
fn check_with_two_timeouts_uses_the_shorter() {
    let project = Project::new();
    project.write_criteria("check = [{run = 'sleep 60', timeout = '100ms'}, {run = 'sleep 60', timeout = '1h'}, {run = 'sleep 60'}]");
    let report = project.check(&["--timeout", "0.2"]).expect_code(1).json();
    let expected = [(1, 100), (2, 200), (3, 200)]
        .map(|(check, limit)| format!("check check-{check}: no result after {limit}ms"));
    assert_eq!(report["owed"], json!(expected));
}

#[test]
fn check_receives_cwd_env_and_stdin_on_both_routes() {
    let project = Project::new();
    project.write("app/here", "");
    for prefix in ["", WRAPPED] {
        let checks = json!([
            {"run": format!("{prefix}test -e here"), "cwd": "app"},
            {"run": format!("{prefix}test \"$MODE\" = 'a b'"), "env": {"MODE": "a b"}},
            {"run": format!("{prefix}grep -q fed"), "stdin": "fed\n"},
            {"run": format!("{prefix}test -e here"), "cwd": "absent", "expect_exit": 1},
        ]);
        run_checks(&project, checks, 1, &["pass", "pass", "pass", "fail"]);
    }
}

#[test]
fn unsupported_compiled_check_falls_back_to_bash_with_same_stdin() {
    let project = Project::new();
    project.write("real", "text\n");
    project.sh("mkfifo fifo").expect_code(0);
    let check = json!({"run": "echo once && grep -c fed && grep text fifo", "stdin": "fed\n", "timeout": "2s"});
    let report = run_checks(&project, json!([check]), 1, &["timeout"]);
    let check = &report["checks"][0];
    assert_eq!((&check["engine"], &check["stdout"]), (&json!("wrapped"), &json!("once\n1\n")));
    assert!(check["why"].as_str().unwrap().contains("gave up"), "{check}");
}

#[test]
fn output_in_scratch_layer_or_outside_workspace_is_missing() {
    let project = Project::new();
    project
        .write("../outside", "")
        .write_criteria("outputs = ['made', 'link']\n[[check]]\nrun = 'touch made'");
    symlink("../outside", project.path("link")).unwrap();
    let expected =
        json!(["output made: missing", "output link: a link to nothing in the workspace"]);
    assert_eq!(
        project.check(&[]).expect_code(1).expect_statuses(&["pass"]).json()["owed"],
        expected
    );
}

#[test]
fn criteria_search_stops_at_git_root_and_sets_working_directory() {
    let project = Project::new();
    project
        .write("../donegate.toml", "[[check]]\nrun = 'true'")
        .write("top", "")
        .write("app/src/here", "")
        .commit();
    project.check(&["-C", "app/src"]).expect_code(2).expect_text("donegate init");

    project.write(
        "app/donegate.toml",
        "outputs = ['src']\n[[check]]\nrun = 'test -e src/here && test -e ../top'",
    );
    project.donegate(&["check"]).current_dir(project.path("app/src")).run().expect_code(0);
    project
        .check(&["-C", "app/src", "--run", "test -e here"])
        .expect_code(0)
        .expect_statuses(&["pass"]);
    project.check(&["app/donegate.toml"]).expect_code(1);
}

#[test]
fn home_directory_is_a_workspace_only_if_explicit() {
    let project = Project::new();
    project.write(project.home.join("canary"), "").write(project.home.join("notes/file"), "");
    project.command("git").args(["init", "-q"]).arg(&project.home).run().expect_code(0);
    let check = |directory: &str, args: &[&str]| {
        project.donegate(&["check"]).args(args).current_dir(project.home.join(directory)).run()
    };
    check(".", &["--run", "test -e canary"]).expect_code(2).expect_text("-C");
    check(".", &["-C", ".", "--run", "test -e canary"]).expect_code(0);
    check("notes", &["--run", "test -e ../canary"]).expect_code(1);
}

#[test]
fn cache_directory_persists_unless_fresh_or_tracked() {
    let project = Project::new();
    project
        .write(".gitignore", "build\n")
        .write_criteria(
            "cache = ['./build/']\n[[check]]\nrun = 'mkdir -p build && mkdir build/once'\nreuse = false",
        )
        .commit();
    project.check(&[]).expect_code(0);
    project.check(&[]).expect_code(1);
    project.check(&["--fresh"]).expect_code(0);
    assert!(!project.path("build/once").exists());

    project.write("build/source", "").sh("git add -f build/source").expect_code(0);
    project.check(&[]).expect_code(0);
}
