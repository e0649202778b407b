//! `score`, each check's resource usage, and each test in the reports for CI.

use serde_json::{Value, json};

use super::run_jobs;
use crate::support::Project;

#[test]
fn score_is_the_weighted_share_of_passes_and_zero_with_another_violation() {
    let project = Project::new();
    project.write("base/kept", "1").write("work/kept", "2");
    let create_check =
        |path: &str, weight: f64| json!({"run": format!("test -e {path}"), "weight": weight});
    let optional = json!({"run": "test -e absent", "required": false});
    let cases = [
        (json!({"check": [create_check("kept", 1.5), create_check("absent", 0.5)]}), json!(0.75)),
        (json!({"check": [create_check("kept", 0.0), create_check("absent", 1.0)]}), json!(0.0)),
        (json!({"check": [create_check("kept", 0.0)]}), json!(1.0)),
        (json!({"check": [create_check("kept", 1.0), optional]}), json!(0.5)),
        (json!({"check": [create_check("kept", 1.0)], "protect": ["kept"]}), json!(0.0)),
        (json!({"outputs": ["kept"]}), json!(1.0)),
        (json!({"check": [create_check("kept", -1.0)]}), json!(null)),
    ];
    let jobs = cases
        .each_ref()
        .map(|case| json!({"workspace": "work", "base": "base", "criteria": case.0}));
    for (report, (criteria, expected)) in run_jobs(&project, &[], &jobs).iter().zip(cases) {
        assert_eq!(report["score"], expected, "{criteria}: {report}");
    }
}

#[test]
fn resource_usage_covers_only_the_processes_of_each_check() {
    const ALLOCATED_BYTES: u64 = 200 << 20;
    let work = format!(
        "/usr/bin/python3 -c 'import time\ndata = b\"x\" * {ALLOCATED_BYTES}\nwhile time.process_time() < 0.3: pass' && true"
    );
    for project in Project::for_each_user() {
        for tier in ["namespaces", "landlock"] {
            let args = ["--fresh", "--sandbox", tier, "--run", &work, "--run", "sleep 0"];
            let report = project.check(&args).expect_code(0).json();
            let [busy, idle] = [0, 1].map(|index| {
                let check = &report["checks"][index];
                (check["cpu_ms"].as_f64().unwrap(), check["peak_memory_bytes"].as_u64().unwrap())
            });
            assert!(busy.0 >= 300.0 && idle.0 < busy.0, "{report}");
            assert!(busy.1 >= ALLOCATED_BYTES && idle.1 < ALLOCATED_BYTES, "{report}");
        }
    }
}

#[test]
fn resource_usage_of_a_module_has_the_size_of_its_memory() {
    let project = Project::new();
    project.write_module(
        "grow.wasm",
        r#"(module (memory (export "memory") 1) (func (export "_start") (drop (memory.grow (i32.const 15)))))"#,
    );
    let run = project.write_criteria("[[check]]\nmodule = 'grow.wasm'").check(&[]).expect_code(0);
    let check = &run.json()["checks"][0];
    assert_eq!(check["peak_memory_bytes"], 1 << 20, "{run}");
    assert!(check["cpu_ms"].is_number(), "{run}");
}

#[test]
fn ctrf_and_junit_reports_list_each_test_of_a_check() {
    let project = Project::new();
    project.write(
        "test_calc.py",
        "import unittest\nclass Calc(unittest.TestCase):\n    def test_pass(self): pass\n    \
         def test_fail(self): self.fail()\n    def test_skip(self): self.skipTest('')\n",
    );
    project.write_criteria("[[check]]\nid = 'unit'\nrun = '/usr/bin/python3 -m unittest -v'");
    project.check(&["--ctrf", "../ctrf", "--junit", "../junit"]).expect_code(1);
    let ctrf: Value = serde_json::from_str(&project.read("../ctrf")).unwrap();
    let tests = ctrf["results"]["tests"].as_array().unwrap();
    assert_eq!(ctrf["results"]["summary"]["tests"], 4, "{ctrf}");
    let expected = [("test_fail", "failed"), ("test_pass", "passed"), ("test_skip", "skipped")];
    for (test, (name, status)) in tests[1..].iter().zip(expected) {
        assert!(test["name"].as_str().unwrap().ends_with(name), "{test}");
        assert_eq!((&test["status"], &test["suite"]), (&json!(status), &json!(["unit"])));
    }
    let junit = project.read("../junit");
    assert!(junit.contains(r#"tests="4" failures="2" errors="0""#), "{junit}");
    assert!(junit.contains(r#"test_pass" classname="donegate.unit""#), "{junit}");
}
