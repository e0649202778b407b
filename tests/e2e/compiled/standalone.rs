//! `donegate compile`: one module, with the same verdicts under Node and under donegate.

use serde_json::json;

use super::generate::Generator;
use super::write_criteria;
use crate::support::{Project, Run, RunExt, has_tools};

/// The program that the manual shows.
const NODE_RUNNER: &str = include_str!("../../../examples/run-module.mjs");

fn compile(project: &Project, criteria: &str) -> String {
    let module = project.base.join("gate.wasm").to_string_lossy().into_owned();
    project.run(&["compile", criteria, "-o", &module]).expect_code(0);
    module
}

fn under_node(project: &Project, module: &str) -> Run {
    let runner = project.base.join("run-module.mjs");
    project.write(&runner, NODE_RUNNER);
    project.command("node").arg("--no-warnings").arg(runner).arg(module).run()
}

/// The exit status and the output of the module as a check.
fn under_donegate(project: &Project, module: &str) -> (i64, String) {
    let report =
        project.check(&[&write_criteria(project, vec![json!({ "module": module })])]).json();
    let check = &report["checks"][0];
    (
        check["exit_code"].as_i64().unwrap_or_else(|| panic!("{check}")),
        check["stdout"].as_str().unwrap().to_owned(),
    )
}

#[test]
fn standalone_module_reports_pass_failure_and_error_on_both_runtimes() {
    if !has_tools(&["node"]) {
        return;
    }
    let project = Project::new();
    project.write("lib/a.txt", "one\ntwo\n").write("NOTES", "").write_criteria(
        r#"
        outputs = ["NOTES"]
        check = [
          { id = "clean", run = "! grep -rn TODO lib" },
          { id = "exact", run = "grep -q one a.txt && wc -l < a.txt", cwd = "lib", expect_stdout = "2" },
          { id = "lines", run = "cat - lib/$F", stdin = "é\n", env = { F = "a.txt" }, expect_line = '^\w$', reject_line = "^three" },
          { id = "absent", run = "test -d bin", expect_exit = 1 },
          { id = "advice", run = "false", required = false },
          { id = "mode", run = "! test -x run.sh" },
        ]"#,
    );
    let module = compile(&project, "donegate.toml");
    let first_bytes = std::fs::read(&module).unwrap();
    assert!(first_bytes == std::fs::read(compile(&project, "donegate.toml")).unwrap());
    assert!(!first_bytes.windows(14).any(|name| name == b"donegate_files"));
    let expect = |code: i32, line: &str| {
        let node = under_node(&project, &module).expect_code(code).expect_text(line);
        assert_eq!(node.stdout.lines().count(), 7);
        assert_eq!(under_donegate(&project, &module), (code.into(), node.stdout));
    };
    expect(0, "pass output NOTES");
    project.write("run.sh", "");
    expect(3, "error mode: cannot answer exactly");
    project.write("lib/a.txt", "one\nthree\n");
    expect(1, "fail lines: a line of standard output matches");
    project.sh("rm -r lib").expect_code(0);
    expect(1, "fail clean: `grep");
}

#[test]
fn standalone_module_agrees_with_donegate_on_generated_checks() {
    if !has_tools(&["node"]) {
        return;
    }
    let project = Project::new();
    let mut generator = Generator::new(7, &project.root);
    for index in 0..900 {
        project.write(format!("many/a long name for file number {index}"), "");
    }
    let runs: Vec<_> =
        (0..500).map(|_| generator.case().run).chain(["ls many".to_owned()]).collect();
    let criteria = super::write_optional_checks(
        &project,
        runs.iter().map(String::as_str).filter(|run| donegate_shell::compile::parse(run).is_ok()),
    );
    let commands: serde_json::Value = serde_json::from_str(&project.read(&criteria)).unwrap();
    let report = project.check(&["--no-native", &criteria]).json();
    let pairs =
        commands["check"].as_array().unwrap().iter().zip(report["checks"].as_array().unwrap());
    let (mut checks, mut verdicts) = (Vec::new(), Vec::new());
    for (command, actual) in
        pairs.filter(|(_, actual)| actual["engine"] == "compiled" && actual["truncated"] == false)
    {
        checks.push(json!({ "run": command["run"], "expect_exit": actual["exit_code"], "expect_stdout": actual["stdout"], "required": command["run"] == "true" }));
    }
    let criteria = write_criteria(&project, checks.clone());
    let report = project.check(&[&criteria]).json();
    verdicts.extend(
        report["checks"].as_array().unwrap().iter().map(|check| check["status"].as_str().unwrap()),
    );
    let module = compile(&project, &criteria);
    for lines in [under_node(&project, &module).stdout, under_donegate(&project, &module).1] {
        assert_eq!(lines.lines().count(), checks.len());
        let compiled_checks = lines
            .lines()
            .zip(&verdicts)
            .zip(&checks)
            .filter(|((line, _), _)| !line.starts_with("error"));
        let count = compiled_checks
            .inspect(|((line, verdict), check)| {
                assert!(line.starts_with(**verdict), "{line}: {check}")
            })
            .count();
        assert!(count * 4 > checks.len() * 3, "{count} of {}", checks.len());
    }
}

#[test]
fn compile_rejects_unsupported_check_by_name() {
    let project = Project::new();
    project.write_criteria("protect = ['tests/**']\ncheck = [{ id = 'fine', run = 'true' }, { id = 'tests', run = 'cargo test' }]");
    let run = project.run(&["compile", "-o", "gate.wasm"]).expect_code(2);
    run.expect_text("check tests: `cargo` is not a compiled tool")
        .expect_text("`protect`")
        .expect_no_text("fine");
    assert!(!project.path("gate.wasm").exists());
}
