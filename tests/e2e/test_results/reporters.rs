//! The names and results that reporters record, with real runners and no configuration.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    Project, RunExt, find_installed, has_tools, ignore_test, list_toolchain_variables,
};

const PYTHON_TESTS: &str = "import unittest\nclass T(unittest.TestCase):\n  def test_ok(self): pass\n\
    class S(unittest.TestCase):\n  @classmethod\n  def setUpClass(cls): raise unittest.SkipTest('')\n  def test_s(self): pass\n";
const JS_TESTS: &str =
    "describe('sums', () => { it('adds', () => {}); it.skip('later', () => {}) })";
const NODE_IMPORT: &str = "const { describe, it } = require('node:test');";
const JS_NAMES: [&str; 2] = ["a.test.js::sums > adds", "b.test.js::sums > adds"];

/// `donegate check` of `checks`. They find pnpm, turbo and mocha on `PATH`, and pytest with its
/// plugins at `$PYTEST_WITH_PLUGINS`.
fn create_command(project: &Project, checks: &[Value]) -> Option<Command> {
    let runners = find_installed("test-runners")?;
    let monorepo_tools = find_installed("test-runners/monorepo/node_modules/.bin")?;
    let pytest = find_installed("test-runners/plugins/bin/pytest")?;
    project.write("gate.json", json!({"check": checks}).to_string());
    let mut command = project.donegate(&["check", "gate.json", "--json"]);
    let (_, path) = command.get_envs().find(|(name, _)| *name == "PATH").unwrap();
    let path = format!("{}:{}", path.unwrap().display(), monorepo_tools.display());
    command.env("PATH", path).env("PYTEST_WITH_PLUGINS", pytest).envs(list_toolchain_variables());
    command.args(["--allow-env", "PYTEST_WITH_PLUGINS", "--allow-read"]).arg(runners);
    Some(command)
}

fn run_commands(project: &Project, commands: &[&str]) -> Option<Value> {
    let checks: Vec<_> = commands.iter().map(|run| json!({"run": run})).collect();
    Some(create_command(project, &checks)?.run().json())
}

fn assert_all_pass(report: &Value, expected_names: &[&str]) {
    for check in report["checks"].as_array().unwrap_or_else(|| panic!("{report:#}")) {
        assert_eq!(check["status"], "pass", "{check:#}");
        assert_eq!(check["tests"]["passing"], json!(expected_names), "{check:#}");
        assert_eq!(check["tests"]["passed"], expected_names.len(), "{check:#}");
    }
}

fn assert_names(project: &Project, commands: &[&str], expected_names: &[&str]) {
    if let Some(report) = run_commands(project, commands) {
        assert_all_pass(&report, expected_names);
    }
}

fn assert_all_fail(project: &Project, commands: &[&str], expected_reason: &str) {
    let Some(report) = run_commands(project, commands) else { return };
    for check in report["checks"].as_array().unwrap() {
        assert_eq!(
            (&check["status"], &check["exit_code"]),
            (&json!("fail"), &json!(0)),
            "{check:#}"
        );
        assert!(check["reason"].as_str().unwrap().contains(expected_reason), "{check:#}");
    }
}

fn create_js_project(source: &str) -> Project {
    let project = Project::new();
    project.write("package.json", r#"{"scripts": {"test": "jest"}}"#);
    project.write("a.test.js", source).write("b.test.js", JS_TESTS);
    project
}

fn create_go_project() -> Project {
    let project = Project::new();
    project.write("go.mod", "module m\ngo 1.18\n").write(
        "a/a_test.go",
        "package a\nimport \"testing\"\nfunc TestA(t *testing.T) { t.Log(\"hidden\"); t.Run(\"sub\", func(*testing.T) {}) }\n",
    );
    project
}

#[test]
fn python_reporter_names_tests_under_any_output_format() {
    if !has_tools(&["pytest", "python3", "make"]) {
        return;
    }
    let project = Project::new();
    project.write("test_a.py", PYTHON_TESTS).write("Makefile", "test:\n\t@pytest -qq -s\n");
    let commands = [
        "pytest -qq -s",
        "pytest -qq -o console_output_style=count",
        "pytest | tail -1",
        "make test",
        "$PYTEST_WITH_PLUGINS -p no:sugar",
        "$PYTEST_WITH_PLUGINS -p no:pretty --force-sugar",
        "$PYTEST_WITH_PLUGINS -p no:pretty -v -n2",
        "python3 -m unittest",
    ];
    assert_names(&project, &commands, &["test_a.py::T::test_ok"]);
}

#[test]
fn reporter_works_in_every_tier_and_leaves_workspace_unchanged() {
    if !has_tools(&["node"]) {
        return;
    }
    for project in Project::for_each_user() {
        project
            .write(".gitignore", "")
            .write("a.test.js", format!("{NODE_IMPORT}{JS_TESTS}"))
            .commit();
        for tier in ["namespaces", "landlock", "none"] {
            if !project
                .donegate(&["exec", "--sandbox", tier, "--", "/bin/true"])
                .status()
                .unwrap()
                .success()
            {
                ignore_test(&format!("the {tier} tier is unavailable"));
                continue;
            }
            let run =
                project.check(&["--sandbox", tier, "--run", "node --test --test-reporter=dot"]);
            assert_all_pass(&run.json(), &JS_NAMES[..1]);
            project.sh("test -z \"$(git status --porcelain)\"").expect_code(0);
        }
    }
}

#[test]
fn node_reporter_names_tests_with_their_files() {
    if !has_tools(&["jest", "vitest", "npm"]) {
        return;
    }
    let project = create_js_project(JS_TESTS);
    let commands = [
        "jest --verbose",
        "npm test 2>&1 | tail -1",
        "vitest run --globals --reporter=json",
        "mocha --reporter json *.test.js",
        "mocha --parallel --jobs 2 *.test.js",
    ];
    assert_names(&project, &commands, &JS_NAMES);
    for file in ["a.test.js", "b.test.js"] {
        project.write(file, format!("{NODE_IMPORT}{JS_TESTS}"));
    }
    let commands =
        ["node --test", "node --test --test-force-exit", "node --test --test-isolation=none"];
    assert_names(&project, &commands, &JS_NAMES);
}

#[test]
fn node_reporter_names_tests_behind_monorepo_tools() {
    let project = Project::new();
    project
        .write("package.json", r#"{"name": "root", "packageManager": "pnpm@12.32.0"}"#)
        .write(
            "pnpm-workspace.yaml",
            "packages: [a, b]\nverifyDepsBeforeRun: false\npmOnFail: ignore\n",
        )
        .write("turbo.json", r#"{"tasks": {"test": {}}}"#);
    for name in ["a", "b"] {
        let manifest = json!({"name": name, "scripts": {"test": "mocha"}});
        project.write(format!("{name}/package.json"), manifest.to_string());
        project.write(format!("{name}/test/x.js"), JS_TESTS);
    }
    let names = ["a/test/x.js::sums > adds", "b/test/x.js::sums > adds"];
    assert_names(&project, &["pnpm -r test", "pnpm -r exec mocha", "turbo run test"], &names);
    assert_names(&project, &["pnpm --filter a exec mocha", "cd a && pnpm mocha"], &names[..1]);
    assert_all_fail(&project, &["pnpm -r test -g typo"], "mocha passed no test");
}

#[test]
fn go_reporter_names_tests_and_keeps_output_quiet() {
    if !has_tools(&["go"]) {
        return;
    }
    let project = create_go_project();
    project.write("0/types.go", "package types\n").write(
        "b/b_test.go",
        "package b\nimport (\"os\"; \"testing\")\nfunc TestMain(m *testing.M) { if os.Getenv(\"DB\") != \"\" { m.Run() } }\n",
    );
    let commands = [
        "cd a && go test -vet=off",
        "go test -vet=off -cover ./...",
        "go test -vet=off -json ./...",
    ];
    let Some(report) = run_commands(&project, &commands) else { return };
    assert_all_pass(&report, &["a/a_test.go::TestA", "a/a_test.go::TestA/sub"]);
    assert!(report["checks"][0]["stdout"].as_str().unwrap().starts_with("PASS\nok"), "{report:#}");
}

#[test]
fn cargo_test_names_include_target_file() {
    if !has_tools(&["cargo"]) {
        return;
    }
    let project = Project::new();
    project.write("Cargo.toml", "[package]\nname = 'a'\nedition = '2024'");
    project
        .write("src/lib.rs", "#[test] fn works() {}")
        .write("tests/api.rs", "#[test] fn works() {}");
    assert_names(&project, &["cargo test"], &["src/lib.rs::a::works", "tests/api.rs::api::works"]);
}

#[test]
fn exit_zero_before_tests_fails_check() {
    if !has_tools(&["jest", "pytest", "go", "make"]) {
        return;
    }
    let project = create_js_project(&format!("process.reallyExit(0); {JS_TESTS}"));
    project.write("test_a.py", "import os\nos._exit(0)\n");
    project.write("Makefile", "a:\n\t@pytest -q\nb:\n\t@python3 -m unittest\n");
    assert_all_fail(
        &project,
        &["jest -i", "mocha *.test.js", "make a", "make b"],
        "was ended early",
    );

    project.write("a.test.js", format!("{NODE_IMPORT} process.exit(0); {JS_TESTS}"));
    project.write("b.test.js", format!("{NODE_IMPORT}{JS_TESTS}"));
    assert_all_fail(&project, &["node --test", "node --test --test-force-exit"], "was ended early");

    let project = create_go_project();
    project.write("b/b.go", "package b\nimport \"syscall\"\nfunc init() { syscall.Exit(0) }\n");
    project.write(
        "b/b_test.go",
        "package b\nimport \"testing\"\nfunc TestMain(m *testing.M) { m.Run() }\n",
    );
    assert_all_fail(
        &project,
        &["go test -vet=off ./...", "go test -vet=off -v ./..."],
        "was ended early",
    );
}

#[test]
fn focused_test_fails_check_only_if_it_hides_others() {
    if !has_tools(&["jest", "vitest"]) {
        return;
    }
    let project = create_js_project("it.only('a', () => {}); it('b', () => { throw new Error() })");
    let commands = ["jest -i", "jest -w2", "vitest run --globals --allowOnly", "mocha *.test.js"];
    assert_all_fail(&project, &commands, "a focused test in a.test.js");

    project.write("a.test.js", "it.only('a', () => {})");
    let commands = ["jest a.test", "vitest run --globals --allowOnly a.test", "mocha a.test.js"];
    assert_names(&project, &commands, &["a.test.js::a"]);
}

#[test]
fn run_that_a_test_starts_is_not_counted() {
    if !has_tools(&["pytest"]) {
        return;
    }
    let project = Project::new();
    project.write("inner.py", "def test_inner(): assert 0\n").write(
        "test_a.py",
        "import pytest, subprocess\ndef test_outer():\n  assert pytest.main(['inner.py']) == subprocess.call(['pytest', 'inner.py']) == 1\n",
    );
    assert_names(&project, &["pytest -s"], &["test_a.py::test_outer"]);
}

#[test]
fn reporter_keeps_user_settings_of_its_variable() {
    if !has_tools(&["pytest", "node", "make"]) {
        return;
    }
    let project = Project::new();
    project
        .write("lib/sitecustomize.py", "import builtins\nbuiltins.is_customized = True\n")
        .write("test_a.py", "def test_a(): assert is_customized\n")
        .write("a.test.js", "require('node:test')('a', () => assert.equal(process.title, 'mine')); const assert = require('assert')")
        .write("Makefile", "export PYTHONPATH ?= lib\ntest:\n\t@pytest\n");
    let checks = [
        json!({"run": "pytest", "env": {"PYTHONPATH": "lib"}, "tests": {"must_pass": ["test_a"]}}),
        json!({"run": "node --test --test-reporter=dot", "env": {"NODE_OPTIONS": "--title=mine"}}),
        json!({"run": "PYTHONPATH=lib pytest"}),
        json!({"run": "make test"}),
    ];
    let Some(mut command) = create_command(&project, &checks) else { return };
    let report = command.run().expect_code(0).json();
    for check in report["checks"].as_array().unwrap() {
        assert_eq!(check["tests"]["passed"], 1, "{check:#}");
    }
}

#[test]
fn check_without_tests_gets_no_reporter() {
    let run = "/usr/bin/printenv | /usr/bin/awk '/^(NODE_OPTIONS|PYTHONPATH|GOENV)=/ { exit 1 }'";
    Project::new().check(&["--run", run]).expect_code(0);
}

#[test]
fn report_warns_of_uncounted_tests_and_withheld_variables() {
    if !has_tools(&["pytest", "make"]) {
        return;
    }
    let project = Project::new();
    project.write("Makefile", "test:\n\t@echo fine\n").write(
        "test_a.py",
        "import os, pytest\ndef test_a(): pass\n@pytest.mark.skipif('CANARY_URL' not in os.environ, reason='')\ndef test_b(): pass\n",
    );
    let checks = [json!({"run": "make test"}), json!({"run": "pytest"})];
    let Some(mut command) = create_command(&project, &checks) else { return };
    let mut list_codes = |args: &[&str]| {
        let report = command.env("CANARY_URL", "1").args(args).run().expect_code(0).json();
        Vec::from_iter(
            report["warnings"].as_array().unwrap().iter().map(|warning| warning["code"].clone()),
        )
    };
    assert_eq!(list_codes(&[]), ["tests_not_counted", "withheld_variable"]);
    assert_eq!(list_codes(&["--allow-env", "CANARY_URL"]), ["tests_not_counted"]);
}

#[test]
fn withheld_variable_warning_ignores_ordinary_identifiers() {
    if !has_tools(&["pytest"]) {
        return;
    }
    let project = Project::new();
    project.write(
        "test_a.py",
        "import os, typing, pytest\nT = typing.TypeVar('T')\nDEBUG = 0\ndef test_a(env: T = 0): pass\n\
         @pytest.mark.skipif(not os.getenv('CANARY'), reason='')\ndef test_b(): pass\n",
    );
    let Some(mut command) = create_command(&project, &[json!({"run": "pytest"})]) else { return };
    let run = command.envs(["T", "DEBUG", "CANARY"].map(|name| (name, "1"))).run();
    run.expect_code(0).expect_text("the tests name CANARY, which");
}

#[test]
fn empty_node_summary_fails_only_if_node_is_run_as_a_runner() {
    if !has_tools(&["vitest", "node", "npm"]) {
        return;
    }
    let project = Project::new();
    // Vitest may kill its worker before `node:test` prints its summary, so the test prints it.
    project.write(
        "a.spec.mjs",
        "import { it } from 'vitest'; import { execFileSync } from 'node:child_process'\n\
         it('adds', () => { process.stdout.write(execFileSync('node', ['-e', 'require(\"node:test\").describe(\"a\", () => {})'])) })",
    );
    let scripts = json!({"test": "vitest run", "test:both": "vitest run && node --test"});
    project.write("package.json", json!({"scripts": scripts}).to_string());
    assert_names(&project, &["npm test"], &["a.spec.mjs::adds"]);
    let commands = ["npm run test:both", "vitest run && node --test"];
    assert_all_fail(&project, &commands, "node --test passed no test");
}

#[test]
fn node_coverage_omits_reporter_files() {
    if !has_tools(&["node"]) {
        return;
    }
    let project = Project::new();
    project.write("a.test.js", "require('node:test')('a', () => { require('./lib.js') })");
    let run = "node --test --experimental-test-coverage --test-coverage-lines=99";
    let commands = [run, &format!("{run} --test-coverage-include='/**'")];
    assert_names(project.write("lib.js", "exports.a = 1"), &commands, &["a.test.js::a"]);
}

#[test]
fn python_reporter_keeps_project_default_of_pythonpath() {
    if !has_tools(&["pytest", "make"]) {
        return;
    }
    let project = Project::new();
    project
        .write("src/app.py", "")
        .write("tests/test_a.py", "import app\ndef test_a(): pass\n")
        .write("Makefile", "include common.mk\ntest:\n\tpytest -q tests\n")
        .write("common.mk", "ifndef PYTHONPATH\nexport PYTHONPATH = src\nendif\n")
        .write("env.sh", "[ -n \"$PYTHONPATH\" ] || export PYTHONPATH=src\n")
        .write("test.sh", ". ./env.sh\npytest -q tests\n")
        .write("cli/test_b.py", "import os\ndef test_b(): assert 'PYTHONPATH' not in os.environ\n");
    let commands = ["make test", "sh test.sh", "PYTHONPATH=src pytest -q tests | tail -1"];
    assert_names(&project, &commands, &["tests/test_a.py::test_a"]);
    assert_names(&project, &["pytest -q cli"], &["cli/test_b.py::test_b"]);
}

#[test]
fn reporter_runs_if_script_replaces_its_variable() {
    if !has_tools(&["pytest", "python3", "make", "jest", "npm"]) {
        return;
    }
    let project = create_js_project("it.only('a', () => {}); it('b', () => { throw 1 })");
    project
        .write("package.json", r#"{"scripts": {"test": "NODE_OPTIONS=--no-warnings jest"}}"#)
        .write("exits.py", "import os\ndef test_a(): pass\ndef test_b(): os._exit(0)\n")
        .write("Makefile", "test:\n\tPYTHONPATH=src pytest -q exits.py\n")
        .write(
            "test_n.py",
            "import unittest\nclass A(unittest.TestCase):\n def test_a(self):\n  \
             unittest.TextTestRunner().run(unittest.FunctionTestCase(self.fail))\n",
        );
    assert_all_fail(&project, &["npm test"], "a focused test in a.test.js");
    let commands = ["make test", "PYTHONPATH=src pytest exits.py | tail -3"];
    assert_all_fail(&project, &commands, "was ended early");
    assert_names(&project, &["PYTHONPATH=. python3 -m unittest"], &["test_n.py::A::test_a"]);
}

#[test]
fn child_process_with_permission_model_gets_no_preload() {
    if !has_tools(&["node", "jest", "vitest"]) {
        return;
    }
    let source = "it('a', () => { require('child_process').execFileSync(process.execPath, ['--permission', '-e', '1']) })";
    let project = create_js_project(source);
    let commands = ["jest a.test", "vitest run --globals a.test", "mocha a.test.js"];
    assert_names(&project, &commands, &["a.test.js::a"]);
    project.write("a.test.js", format!("{NODE_IMPORT}{source}"));
    let commands = [
        "node --test a.test.js",
        "node --test --test-isolation=none a.test.js",
        "node --permission -e 1 && node --test a.test.js",
    ];
    assert_names(&project, &commands, &["a.test.js::a"]);
}

#[test]
fn focused_node_test_fails_check_only_if_it_hides_others() {
    if !has_tools(&["node", "npm"]) {
        return;
    }
    let project = Project::new();
    project.write("package.json", r#"{"scripts": {"test": "node a.test.mjs"}}"#).write(
        "a.test.mjs",
        "import { it } from 'node:test'; it.only('a', () => {}); it('b', () => {})",
    );
    let commands = ["npm test", "node --test --test-isolation=none", "node --test --test-only"];
    assert_all_fail(&project, &commands, "a.test.mjs kept node --test from running others");
    assert_names(&project, &["node --test"], &["a.test.mjs::a", "a.test.mjs::b"]);
    let commands = ["node --test --test-isolation=none --test-name-pattern=^a"];
    assert_names(&project, &commands, &["a.test.mjs::a"]);
}

#[test]
fn failure_in_earlier_run_fails_check_unless_rerun_passes() {
    if !has_tools(&["pytest"]) {
        return;
    }
    let project = Project::new();
    project
        .write("test_a.py", "import os\ndef test_a(): assert 'IS_RETRY' in os.environ\n")
        .write("test_b.py", "def test_b(): pass\n")
        .write("test.sh", "pytest test_a.py\npytest test_b.py\n")
        .write("retry.sh", "pytest || IS_RETRY=1 pytest test_a.py\n");
    assert_all_fail(&project, &["sh test.sh"], "pytest reported 1 failure");
    let Some(report) = run_commands(&project, &["sh retry.sh"]) else { return };
    assert_eq!(report["checks"][0]["status"], "pass", "{report:#}");
}

#[test]
fn go_reporter_omits_child_failures_and_skipped_parents() {
    if !has_tools(&["go"]) {
        return;
    }
    let project = create_go_project();
    project.write(
        "a/a_test.go",
        r#"package a
import ("os"; "os/exec"; "testing")
func TestA(t *testing.T) {
    if os.Getenv("IS_CHILD") != "" { t.Fatal("expected") }
    child := exec.Command(os.Args[0], "-test.run=TestA")
    child.Env, child.Stdout = append(os.Environ(), "IS_CHILD=1"), os.Stdout
    if child.Run() == nil { t.Fatal("the child passed") }
}
func TestB(t *testing.T) { t.Run("x", func(t *testing.T) { t.Run("y", func(t *testing.T) { t.Skip() }) }) }
"#,
    );
    let commands = ["go test -vet=off -v=false ./a", "go test -vet=off -v ./a"];
    assert_names(&project, &commands, &["a/a_test.go::TestA"]);
    assert_all_fail(&project, &["go test -vet=off -run TestB ./a"], "passed no test");
}

#[test]
fn node_preload_does_not_consume_piped_argument() {
    if !has_tools(&["node"]) {
        return;
    }
    let project = Project::new();
    let script = r#"echo text | node -p 'fs.readFileSync(process.argv[1], "utf8")' /dev/stdin | grep -q text"#;
    project.write("test.sh", script).check(&["--run", "sh test.sh"]).expect_code(0);
}

#[test]
fn runners_continue_after_a_known_failure() {
    if !has_tools(&["go", "cargo", "rspec"]) {
        return;
    }
    let project = Project::new();
    let js_tests = "describe('s', () => { for (const n of 'ab') it(n, () => { throw 1 }) })";
    project
        .write("package.json", "{}")
        .write("a.test.js", js_tests)
        .write("pytest.ini", "[pytest]\naddopts = -x")
        .write("test_a.py", "import absent")
        .write("test_b.py", "def test_b(): assert 0\ndef test_c(): assert 0")
        .write("a_spec.rb", "describe('s') { it('a') { raise }; it('b') { raise } }")
        .write("go.mod", "module m\ngo 1.18\n")
        .write("a_test.go", "package m\nimport \"testing\"\nfunc TestA(t *testing.T) { t.Fail() }\nfunc TestB(t *testing.T) { t.Fail() }")
        .write("Cargo.toml", "[package]\nname = 'm'\nedition = '2024'")
        .write("tests/a.rs", "#[test]\nfn a() { panic!() }")
        .write("tests/b.rs", "#[test]\nfn b() { panic!() }")
        .write("b.test.js", js_tests);
    let cases = [
        ("pytest", 3),
        ("$PYTEST_WITH_PLUGINS -n1 test_b.py", 2),
        ("mocha --bail a.test.js", 2),
        ("jest --bail -i", 4),
        ("vitest run --globals --bail 1 a.test.js", 2),
        ("rspec --fail-fast a_spec.rb", 2),
        ("go test -vet=off -failfast .", 2),
        ("cargo --offline test", 2),
    ];
    // With no report, the counts are the reporter's.
    let checks = cases.iter().enumerate().map(|(index, (command, _))| {
        project.write(format!("{index}.sh"), command);
        let tests = json!({"report": "absent.xml", "known_failures": ["a"]});
        json!({"run": format!("sh {index}.sh"), "tests": tests})
    });
    let Some(mut command) = create_command(&project, &Vec::from_iter(checks)) else { return };
    let report = command.run().json();
    for (index, (command, expected)) in cases.into_iter().enumerate() {
        let check = &report["checks"][index];
        assert_eq!(check["tests"]["failed"], expected, "{command}: {report:#}");
    }
}

#[test]
fn jest_expected_failure_is_not_a_pass() {
    let project = create_js_project("test.failing('broken', () => { throw 1 })");
    assert_all_fail(&project, &["jest -i a.test.js"], "jest passed no test");
}
