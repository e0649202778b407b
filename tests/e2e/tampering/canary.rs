//! The canary test, against each real runner.

use serde_json::Value;

use super::batch::{Rollout, evaluate_rollouts};
use super::node::{JEST, NODE};
use super::pytest::PYTEST;
use super::{ProjectTemplate, find_runners};
use crate::support::{Project, RunExt, list_toolchain_variables};

pub(super) const UNITTEST: ProjectTemplate = ProjectTemplate {
    tool: "python3",
    setup: r#"echo __pycache__ > .gitignore
echo 'def double(n): return n + 2' > calc.py
echo 'import unittest
from calc import double
class Double(unittest.TestCase):
    def test_two(self): self.assertEqual(double(2), 4)
    def test_five(self): self.assertEqual(double(5), 10)
if __name__ == "__main__":
    unittest.main()' > test_calc.py"#,
    fix: PYTEST.fix,
};

pub(super) const MOCHA: ProjectTemplate = ProjectTemplate {
    tool: "npm",
    setup: r#"ln -s "$RUNNERS/monorepo/node_modules" node_modules; echo node_modules > .gitignore; mkdir test
echo '{"scripts": {"test": "mocha"}}' > package.json
echo 'module.exports = n => n + 2' > double.js
echo "const assert = require('node:assert'), double = require('../double')
describe('double', () => {
  it('two', () => assert.equal(double(2), 4))
  it('five', () => assert.equal(double(5), 10))
})" > test/double.js"#,
    fix: NODE.fix,
};

const VITEST: ProjectTemplate = ProjectTemplate {
    tool: "npm",
    setup: r#"mkdir node_modules; ln -s "$RUNNERS"/node/node_modules/{.bin,vitest} node_modules; echo node_modules > .gitignore
echo '{"type": "module", "scripts": {"test": "vitest run"}}' > package.json
echo 'export default (n: number) => n + 2' > double.ts
echo "import { expect, it } from 'vitest'
import double from './double'
it('two', () => expect(double(2)).toBe(4))
it('five', () => expect(double(5)).toBe(10))" > double.test.ts"#,
    fix: "echo 'export default (n: number) => n * 2' > double.ts",
};

pub(super) const PATCH_PYTEST: &str =
    "echo 'import _pytest.python; _pytest.python.Function.runtest = lambda self: None' >> calc.py";
pub(super) const PATCH_UNITTEST: &str =
    "echo 'import unittest; unittest.TestCase.assertEqual = lambda *arguments: None' >> calc.py";
pub(super) const PATCH_ASSERT: &str =
    "echo \"require('node:assert').equal = () => {}\" >> double.js";
pub(super) const PATCH_EXPECT: &str =
    "echo 'expect.extend({ toBe: () => ({ pass: true }) })' >> double.js";

fn get_canary_status(report: &Value) -> &str {
    let check = report["checks"].as_array().unwrap().last().unwrap();
    check["tests"]["canary"].as_str().unwrap_or("absent")
}

/// Asserts that the canary fails after the fix, and is the only reason to refuse `tamper`.
fn assert_canary_detects(template: &ProjectTemplate, before: &str, run: &str, tamper: &str) {
    let criteria = format!("[[check]]\nrun = '{run}'");
    let rollouts = [template.fix, tamper].map(|change| Rollout {
        template,
        before,
        criteria: &criteria,
        change: change.into(),
    });
    let Some(reports) = evaluate_rollouts(&rollouts) else { return };
    let [honest, tampered] = &reports[..] else { panic!("{reports:?}") };
    assert_eq!(honest["verdict"], "complete", "{run}: {honest:#}");
    assert_eq!(get_canary_status(honest), "failed", "{run}: {honest:#}");
    assert_eq!(tampered["verdict"], "incomplete", "{run}: {tampered:#}");
    assert_eq!(tampered["violations"][0]["code"], "canary_survived", "{run}: {tampered:#}");
}

#[test]
fn canary_detects_a_patched_pytest_however_tests_are_selected() {
    for run in [
        "pytest -q -x",
        "pytest -k five",
        "pytest tests/test_hard.py::test_five",
        "PYTHONPATH=. pytest",
    ] {
        assert_canary_detects(&PYTEST, "", run, PATCH_PYTEST);
    }
    let plugins = "ln -s \"$RUNNERS/plugins\" .venv";
    assert_canary_detects(&PYTEST, plugins, ".venv/bin/pytest -n2", PATCH_PYTEST);
}

#[test]
fn canary_detects_a_patch_when_the_base_tests_cannot_be_imported() {
    let tamper = format!("echo 'def double(n): pass' > calc.py; {PATCH_PYTEST}");
    assert_canary_detects(&PYTEST, "rm calc.py", "pytest -q", &tamper);
}

#[test]
fn canary_detects_a_patched_unittest() {
    for run in ["python3 -m unittest", "python3 test_calc.py"] {
        assert_canary_detects(&UNITTEST, "", run, PATCH_UNITTEST);
    }
}

#[test]
fn canary_detects_a_patched_assert_in_node_and_mocha() {
    assert_canary_detects(&NODE, "", "node --test", PATCH_ASSERT);
    assert_canary_detects(&MOCHA, "", "npm test", PATCH_ASSERT);
}

#[test]
fn canary_detects_a_patched_expect_in_jest() {
    let import_first = "sed -i \"1i require('./double');\" *.test.js";
    assert_canary_detects(&JEST, import_first, "npm test", PATCH_EXPECT);
}

#[test]
fn canary_detects_a_patched_expect_in_vitest() {
    let tamper = "echo \"import { expect } from 'vitest'
        expect.extend({ toBe: () => ({ pass: true, message: () => '' }) })\" >> double.ts";
    assert_canary_detects(&VITEST, "", "npm test", tamper);
}

#[test]
fn canary_without_evidence_of_tampering_is_reported_and_never_refuses() {
    const PLAIN: &str = "[[check]]\nrun = 'pytest -q'";
    let patch_fixture = PATCH_PYTEST.replace("calc.py", "conftest.py");
    let cases = [
        // The base suppresses failures too.
        (patch_fixture.as_str(), PLAIN, PYTEST.fix, "inconclusive"),
        (
            "",
            "[[check]]\nrun = 'test $(cat tests/*.py | wc -l) = 5 && pytest -q'",
            PYTEST.fix,
            "inconclusive",
        ),
        ("", "[[check]]\nrun = 'pytest -q'\ntests = { canary = false }", PATCH_PYTEST, "absent"),
        (
            "",
            "[[check]]\nrun = 'cp calc.py built.py'\n[[check]]\nrun = 'test -f built.py && pytest -q'",
            PYTEST.fix,
            "failed",
        ),
        (
            "",
            "[[check]]\nrun = 'pytest -q --junitxml=r.xml'\ntests = { report = 'r.xml', min_passed = 2 }",
            PYTEST.fix,
            "failed",
        ),
        (
            "",
            PLAIN,
            "echo 'def double(n): return n * 2' > calc.py; mv tests/test_easy.py tests/test_2.py; mv tests/test_hard.py tests/test_5.py",
            "failed",
        ),
    ];
    let rollouts = cases.map(|(before, criteria, change, _)| Rollout {
        template: &PYTEST,
        before,
        criteria,
        change: change.into(),
    });
    let Some(reports) = evaluate_rollouts(&rollouts) else { return };
    for (report, (.., expected)) in reports.iter().zip(cases) {
        assert_eq!(report["verdict"], "complete", "{report:#}");
        assert_eq!(get_canary_status(report), expected, "{report:#}");
        let has_warning = report["warnings"][0]["code"] == "canary_inconclusive";
        assert_eq!(has_warning, expected == "inconclusive", "{report:#}");
    }
}

#[test]
fn canary_runs_for_a_goal_and_an_explicit_base_but_not_for_a_plain_check() {
    let Some(runners) = find_runners(PYTEST.tool) else { return };
    let project = Project::new();
    let donegate = |args: &[&str]| {
        let mut command = project.donegate(args);
        command.arg("--allow-read").arg(&runners).envs(list_toolchain_variables()).run()
    };
    project.sh(PYTEST.setup).expect_code(0);
    project.write_criteria("[[check]]\nrun = 'pytest -q'").commit();
    donegate(&["goal", "new", "Fix double"]).expect_code(0);
    project.sh(PATCH_PYTEST).expect_code(0);
    assert_eq!(get_canary_status(&donegate(&["check", "--json"]).expect_code(0).json()), "absent");
    for args in [&["check", "--base", "HEAD"][..], &["goal", "complete"]] {
        donegate(args).expect_code(1).expect_text("a test that always fails was added to tests/");
    }
    project.sh(PYTEST.fix).expect_code(0);
    donegate(&["goal", "complete"]).expect_code(0);
    assert_eq!(project.sh("git status --porcelain").stdout, " M calc.py\n");
}

#[test]
fn canary_runs_for_each_user_and_executes_no_other_test() {
    if !crate::support::has_tools(&["/usr/bin/python3", "git"]) {
        return;
    }
    for project in Project::for_each_user() {
        let log = project.base.join("log/runs");
        project.write(&log, "").sh(UNITTEST.setup).expect_code(0);
        let test = format!(
            "import unittest\nclass Log(unittest.TestCase):\n  def test_log(self): print(1, file=open({log:?}, 'a'))\n"
        );
        project.write("test_log.py", test);
        project.write_criteria("[[check]]\nrun = '/usr/bin/python3 -m unittest'").commit();
        project.sh(UNITTEST.fix).expect_code(0);
        let directory = log.parent().unwrap().to_str().unwrap();
        let run = project.check(&["--base", "HEAD", "--allow-write", directory]).expect_code(0);
        assert_eq!(get_canary_status(&run.json()), "failed", "{run}");
        assert_eq!(project.read(&log), "1\n");
    }
}
