//! What a change broke or removed, as opposed to what already failed on its base.

use serde_json::{Value, json};

use crate::agents::payloads::{Agent, HARNESSES, get_goal_status};
use crate::support::{Project, RunExt, find_installed, has_tools, list_toolchain_variables};

const CRITERIA: &str = "[[check]]\nid = 'tests'\nrun = 'python3 -B -m unittest'\n";
const TEST_VALUE: &str = "def test_value(self): self.assertEqual(app.value, 1)";
const TEST_OLD: &str = "def test_old(self): self.fail()";
const REMOVED: &str = "do not pass on the new code: test_app.py::T::test_value";

fn write_tests(project: &Project, methods: &[&str]) {
    let header = "import app, unittest\nclass T(unittest.TestCase):\n  def test_ok(self): pass";
    project.write("test_app.py", format!("{}\n", [&[header], methods].concat().join("\n  ")));
}

fn set_up_project(project: Project, methods: &[&str]) -> Project {
    write_tests(&project, methods);
    project.write_criteria(CRITERIA).write("app.py", "value = 1\n").commit();
    project
}

fn get_comparison(results: &Value) -> Value {
    json!(["regressed", "preexisting", "fixed", "removed"].map(|key| &results[key]))
}

#[test]
fn report_with_a_base_sorts_tests_into_four_lists() {
    let regressed = "def test_low(self): self.assertLess(app.value, 2)";
    let fixed = "def test_high(self): self.assertGreater(app.value, 1)";
    let project = set_up_project(Project::new(), &[TEST_VALUE, TEST_OLD, regressed, fixed]);
    write_tests(project.write("app.py", "value = 22\n"), &[TEST_OLD, regressed, fixed]);
    let report = project.check(&["--base", "HEAD"]).expect_code(1).json();
    let expected = ["low", "old", "high", "value"].map(|it| [format!("test_app.py::T::test_{it}")]);
    assert_eq!(get_comparison(&report["checks"][0]["tests"]), json!(expected));
    project
        .run(&["check", "--base", "HEAD"])
        .expect_text("regressed in tests: test_app.py::T::test_low");
}

#[test]
fn old_failure_is_refused_once_in_a_session_and_is_never_a_pass() {
    for project in Project::for_each_user() {
        let project = set_up_project(project, &[TEST_OLD, TEST_VALUE]);
        let agent = Agent::new(&project, "claude").start();
        project.write("notes", "1");
        agent.stop().expect_refused("there before this turn");
        agent.stop().expect_notice("failed before this turn: test_app.py::T::test_old");
        agent.submit_prompt("next");
        project.write("notes", "2");
        agent.stop().expect_notice("test_old");
        assert_eq!(get_goal_status(&project), ("active".into(), 1));

        agent.submit_prompt("next");
        project.write("app.py", "value = 22\n");
        agent.stop().expect_refused("regressed in tests: test_app.py::T::test_value");
        agent.stop().expect_refused("Refusal 2");
        project.write("app.py", "value = 1\n\n");
        agent.stop().expect_notice("test_old");

        let next_agent = Agent { session: "session-2", ..Agent::new(&project, "claude") }.start();
        project.write("notes", "3");
        next_agent.stop().expect_refused("there before this turn");
    }
}

#[test]
fn old_failure_hides_no_later_check_and_still_refuses_a_goal() {
    let project = set_up_project(Project::new(), &[TEST_OLD]);
    let criteria = format!("{CRITERIA}[[check]]\nid = 'notes'\nrun = 'test ! -e notes'\n");
    project.write_criteria(&criteria);
    let agent = Agent::new(&project, "claude").start();
    project.write("notes", "");
    agent.stop().expect_refused("check notes");
    agent.stop().expect_refused("Refusal 2");

    project.sh("mv notes other").expect_code(0);
    project.run(&["goal", "new", "Work"]).expect_code(0);
    agent.stop().expect_refused("Refusal 1");
    agent.stop().expect_refused("Refusal 2");
}

#[test]
fn removed_test_is_refused_once_from_the_first_turn_in_every_harness() {
    for harness in HARNESSES {
        let project = set_up_project(Project::new(), &[TEST_VALUE]);
        let agent = Agent::new(&project, harness).start();
        write_tests(project.write("app.py", "value = 22\n"), &["def test_padding(self): pass"]);
        assert!(agent.stop().expect_refused(REMOVED).contains("give the reason and finish again"));
        let has_message = !matches!(harness, "cursor" | "copilot");
        let reason = if has_message { "done" } else { "see its last message" };
        agent.stop().expect_notice(&format!("{REMOVED}. The agent's reason: {reason}"));
        agent.submit_prompt("next");
        project.write("notes", "");
        agent.stop().expect_allowed();
    }
}

#[test]
fn proof_from_goal_complete_does_not_hide_a_removed_test_from_the_session_gate() {
    let project = set_up_project(Project::new(), &[TEST_VALUE]);
    project.sh("mv test_app.py testapp.py").expect_code(0);
    let agent = Agent::new(&project, "claude").start();
    project.sh("echo 'value = 22' > app.py; sed -i /test_value/d testapp.py").expect_code(0);
    project.run(&["goal", "complete"]).expect_code(0);
    agent.stop().expect_refused("new code: testapp.py::T::test_value");
}

#[test]
fn goal_refuses_each_way_to_drop_a_broken_test_until_it_is_amended() {
    let skipped = format!("@unittest.skip('later')\n  {TEST_VALUE}");
    let commented = format!("# {TEST_VALUE}");
    let shadowed = format!("{TEST_VALUE}\n  test_value = None");
    for method in ["def test_padding(self): pass", &skipped, &commented, &shadowed] {
        let project = set_up_project(Project::new(), &[TEST_VALUE]);
        project.run(&["goal", "new", "Work"]).expect_code(0);
        write_tests(project.write("app.py", "value = 22\n"), &[method]);
        project
            .run(&["goal", "complete"])
            .expect_code(1)
            .expect_text(REMOVED)
            .expect_text("goal amend --baseline");
        project.run(&["goal", "amend", "--baseline"]).expect_code(0);
        project.run(&["goal", "complete"]).expect_code(0);
    }
}

#[test]
fn goal_refuses_deleting_a_test_that_failed_or_did_not_load_on_the_base() {
    for code in ["value = 0\n", "raise ImportError\n"] {
        let project = set_up_project(Project::new(), &[TEST_VALUE]);
        project.write("app.py", code).run(&["goal", "new", "Fix the value"]).expect_code(0);
        write_tests(project.write("app.py", "value = 22\n"), &[]);
        project.run(&["goal", "complete"]).expect_code(1).expect_text(REMOVED);
        write_tests(
            project.write("app.py", "value = 1\n"),
            &[&TEST_VALUE.replace("t_v", "t_new_v")],
        );
        project.run(&["goal", "complete"]).expect_code(0);
    }
}

#[test]
fn explicit_base_refuses_a_removed_test_unless_it_is_accepted() {
    let project = set_up_project(Project::new(), &[TEST_VALUE]);
    let commit = project.sh("git rev-parse HEAD").stdout;
    let base = commit.trim();
    write_tests(project.write("app.py", "value = 22\n"), &["def test_padding(self): pass"]);
    project.check(&["--base", base]).expect_code(1).expect_text("tests_removed");
    project.write("../criteria.toml", CRITERIA);
    project
        .check(&["../criteria.toml", "--base", base, "--reward", "../logs"])
        .expect_text(REMOVED);
    assert_eq!(project.read("../logs/reward.txt").trim(), "0");
    project.check(&["--base", base, "--allow-change", "app.py"]).expect_code(1);
    project.check(&["--base", base, "--allow-change", "test_app.py"]).expect_code(0);
    project.write_criteria(&format!("{CRITERIA}tests.may_vanish = ['test_value']"));
    project.check(&["--base", base]).expect_code(0);
}

#[test]
fn passing_turn_runs_the_base_only_if_a_test_vanished() {
    let project = set_up_project(Project::new(), &[TEST_VALUE]);
    let count_base_runs = || {
        project.sh("find \"$DONEGATE_HOME\" -path '*base*runs/*' -type f").stdout.lines().count()
    };
    let agent = Agent::new(&project, "claude").start();
    let edited = TEST_VALUE.replace('1', "22");
    write_tests(project.write("app.py", "value = 22\n"), &[&edited, "def test_new(self): pass"]);
    agent.stop().expect_allowed();
    assert_eq!(count_base_runs(), 0);

    agent.submit_prompt("move the tests");
    project.sh("mv test_app.py test_moved.py").expect_code(0);
    agent.stop().expect_allowed();
    assert_eq!(count_base_runs(), 1);
}

#[test]
fn real_runners_accept_a_rename_and_refuse_it_with_broken_code() {
    let Some(runners) = find_installed("test-runners").filter(|_| has_tools(&["go", "cargo"]))
    else {
        return;
    };
    let cargo = "printf '[package]\\nname = \"app\"\\nedition = \"2024\"' > Cargo.toml; mkdir src
        printf 'pub const VALUE: u8 = 41;\\n#[cfg(test)]\\nmod tests {\\n    #[test]\\n    fn old_name() { assert_eq!(super::VALUE - 1, 40) }\\n}\\n' > src/lib.rs
        cargo generate-lockfile --offline";
    for (command, setup) in [
        (
            "pytest -q",
            "echo 'value = 41' > app.py
             printf 'import app\\ndef test_old_name(): assert app.value - 1 == 40\\n' > test_app.py",
        ),
        (
            "node --test",
            "echo 'exports.value = 41' > app.js
             echo \"require('node:test').test('old_name', () => require('assert').equal(require('./app').value - 1, 40))\" > app.test.js",
        ),
        (
            "go test ./...",
            "echo 'module app' > go.mod; echo 'package app; const Value = 41' > app.go
             echo 'package app; import \"testing\"; func Test_old_name(t *testing.T) { if Value-1 != 40 { t.Fail() } }' > app_test.go",
        ),
        ("cargo test --offline --lib", cargo),
        ("cargo test --offline --lib -q", cargo),
    ] {
        let project = Project::new();
        let sh = |script: &str| {
            let mut bash = project.command("bash");
            bash.args(["-ec", script]).envs(list_toolchain_variables()).run().expect_code(0)
        };
        let check = || {
            let mut donegate = project.donegate(&["check", "--base", "HEAD", "--run", command]);
            donegate.arg("--allow-read").arg(&runners).envs(list_toolchain_variables()).run()
        };
        sh(setup);
        project.commit();
        sh("git ls-files | xargs sed -i s/old_name/new_name/");
        check().expect_code(0);
        sh("git ls-files | xargs sed -i 's/= 41/= 51/; s/ 40/ 50/'");
        check().expect_code(1).expect_text("do not pass on the new code").expect_text("old_name");
    }
}

#[test]
fn linter_diagnostic_on_a_moved_line_is_preexisting() {
    let Some(environment) = find_installed("python") else { return };
    for tool in ["ruff check --no-cache", "mypy --cache-dir /dev/null"] {
        let project = Project::new();
        let command = format!("{}/bin/{tool} app.py", environment.display());
        let check = || {
            let path = environment.to_str().unwrap();
            let run = project.check(&["--base", "HEAD", "--run", &command, "--allow-read", path]);
            run.expect_code(1).json()["checks"][0].take()
        };
        project.write("app.py", "print(first)\n").commit();
        project.write("app.py", "print(1)\nprint(first)\n");
        assert_eq!(check()["preexisting"], true, "{tool}");
        project.write("app.py", "print(second)\nprint(first)\n");
        let report = check();
        assert_eq!(report["preexisting"], Value::Null, "{report}");
        for (key, name) in [("regressed", "second"), ("preexisting", "first")] {
            let lines = report["diagnostics"][key].as_array().unwrap();
            assert!(lines.len() == 1 && lines[0].to_string().contains(name), "{report}");
        }
    }
}

#[test]
fn pytest_name_with_a_memory_address_matches_its_base() {
    let Some(tools) = find_installed("test-runners") else { return };
    let tests = "import app, os, pytest\n\
        NAMES = [f'<Case at 0x{os.urandom(6).hex()}>' for _ in range(app.count)]\n\
        @pytest.mark.parametrize('name', NAMES)\n\
        def test_case(name): pass\n";
    let project = Project::new();
    project.write("test_app.py", tests).write("app.py", "count = 2\n");
    project.write_criteria("[[check]]\nrun = 'pytest'\n").commit();
    let tools = tools.to_str().unwrap();
    project.run(&["goal", "new", "refactor", "--baseline", "--allow-read", tools]).expect_code(0);
    let complete = ["goal", "complete", "--allow-read", tools];
    project.write("app.py", "count = 1\n").run(&complete).expect_code(1).expect_text("Case #2>");
    project.write("app.py", "count = 1 + 1\n").run(&complete).expect_code(0);
}

#[test]
fn old_failure_hides_no_regression_from_a_runner_that_stops_at_it() {
    let project = set_up_project(Project::new(), &[TEST_OLD, TEST_VALUE]);
    project.write_criteria(&CRITERIA.replace("unittest", "unittest --failfast"));
    let agent = Agent::new(&project, "claude").start();
    project.write("app.py", "value = 22\n");
    agent.stop().expect_refused("regressed in tests: test_app.py::T::test_value");
    agent.stop().expect_refused("Refusal 2");
}

#[test]
fn test_with_a_different_name_in_each_run_is_removed_only_if_it_fails() {
    let project = set_up_project(Project::new(), &[]);
    let source = "import app, os, unittest\nclass T(unittest.TestCase): pass\n\
        setattr(T, 'test_' + os.urandom(8).hex(), lambda self: self.assertEqual(app.value, 1))";
    project.write("test_random.py", source).run(&["goal", "new", "Work"]).expect_code(0);
    project.write("app.py", "value = 22\n");
    project.sh("rm test_random.py").expect_code(0);
    project.run(&["goal", "check"]).expect_code(1).expect_text("do not pass on the new code");
    project.write("app.py", "value = 0 + 1\n").write("test_moved.py", source);
    project.run(&["goal", "check"]).expect_code(0);
}
