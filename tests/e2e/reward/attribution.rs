//! What scores zero, and what is an error with no score.

use donegate_shell::prerequisites::list_prerequisites;
use serde_json::json;

use super::{assert_score, evaluate_rollout, run_jobs};
use crate::support::{Project, RunExt};

#[test]
fn workspace_that_prevents_the_sandbox_from_starting_scores_zero() {
    for project in Project::for_each_user() {
        let criteria = "[[check]]\nrun = 'sleep 0'";
        evaluate_rollout(&project, criteria, &["--allow-write", "removed"]).expect_code(1);
        assert_score(&project, Some(0));
        evaluate_rollout(&project, criteria, &["--allow-write", "../absent"]).expect_code(3);
        assert_score(&project, None);
        project.sh("truncate -s 2G sparse").expect_code(0);
        evaluate_rollout(&project, criteria, &["--sandbox", "landlock"]).expect_code(1);
        assert_score(&project, Some(0));
    }
}

#[test]
fn failure_is_an_error_only_if_no_workspace_could_avoid_it() {
    let project = Project::unprivileged();
    project.write("data/locked/run.sh", "true").write("data/run.sh", "absent-tool");
    project.write("hidden/run.sh", "true");
    project
        .write("base/install.sh", "")
        .write("work/install.sh", "")
        .write("work/run.sh", "absent-tool");
    project
        .sh("chmod 0 data/locked && /usr/bin/python3 -m venv --without-pip data/venv")
        .expect_code(0);
    let root = project.root.display();
    let cases = [
        ("absent-tool answer".to_owned(), false, "error"),
        ("absent-tool | tee /dev/null".to_owned(), false, "error"),
        ("python -m pytest".to_owned(), false, "error"),
        ("bash install.sh && absent-tool".to_owned(), true, "error"),
        (format!("bash {root}/data/locked/run.sh"), false, "error"),
        (format!("bash {root}/hidden/run.sh"), false, "error"),
        ("bash install.sh && absent-tool".to_owned(), false, "incomplete"),
        ("bash run.sh".to_owned(), true, "incomplete"),
        ("./absent.sh".to_owned(), true, "incomplete"),
        (format!("bash {root}/work/absent.sh"), true, "incomplete"),
        ("bash run.sh /tmp/absent-output".to_owned(), false, "incomplete"),
    ];
    let mut lines = String::new();
    for (index, (run, has_base, _)) in cases.iter().enumerate() {
        let criteria = json!({"check": [{"run": run}]});
        let base = has_base.then_some("base");
        let job = json!({"id": index, "workspace": "work", "base": base, "criteria": criteria});
        lines += &format!("{job}\n");
    }
    let mut command = project.donegate(&["batch", "-j1", "--allow-read", &format!("{root}/data")]);
    let run =
        command.env("PATH", format!("{root}/data/venv/bin:/usr/bin:/bin")).run_with_input(lines);
    project.sh("chmod -R u+rwx data");
    let reports = run.json_lines();
    assert_eq!(reports.len(), cases.len(), "{run}");
    for (report, (command, _, expected)) in reports.iter().zip(&cases) {
        assert_eq!(report["verdict"], *expected, "{command}: {report}");
        assert_eq!(report["checks"][0]["engine"], "wrapped", "{command}: {report}");
    }
}

#[test]
fn tool_that_the_base_provides_and_the_rollout_removes_scores_zero() {
    let project = Project::new();
    let install = "mkdir -p ~/bin && cp /usr/bin/true ~/bin/installed-tool";
    project.write("base/install.sh", install).write("work/install.sh", "");
    let criteria = json!({"check": [{"run": "cat install.sh | bash && installed-tool"}]});
    let job = json!({"id": 1, "workspace": "work", "base": "base", "criteria": criteria});
    let path = format!("{}/bin:/usr/bin:/bin", project.home.display());
    let run = project.donegate(&["batch"]).env("PATH", path).run_with_input(job.to_string());
    assert_eq!(run.expect_code(1).json()["checks"][0]["exit_code"], 127);
}

#[test]
fn broken_module_or_unreadable_base_directory_has_no_score() {
    let project = Project::unprivileged();
    project.write("base/tests/a", "a").write("work/tests/a", "a");
    project.write_module(
        "broken.wasm",
        r#"(module (import "wasi_snapshot_preview1" "proc_exit" (func)) (memory (export "memory") 1) (func (export "_start")))"#,
    );
    project.sh("chmod 0 base/tests").expect_code(0);
    let jobs = [
        json!({"workspace": "work", "criteria": {"check": [{"module": "broken.wasm"}]}}),
        json!({"workspace": "work", "base": "base", "criteria": {"protect": ["tests"]}}),
    ];
    let reports = run_jobs(&project, &[], &jobs);
    project.sh("chmod u+rwx base/tests");
    for report in reports {
        assert!(report["verdict"] == "error" && report.get("score").is_none(), "{report}");
    }
}

#[test]
fn deadline_that_passes_while_a_guest_compiles_leaves_no_score() {
    let project = Project::new();
    // Compiling this takes far longer than the deadline, and the result is never cached.
    let function = format!(
        "(func (param i32) (result i32) local.get 0 {})",
        "local.get 0 i32.div_u ".repeat(2000)
    );
    let functions = function.repeat(120);
    let module =
        format!(r#"(module (memory (export "memory") 1) (func (export "_start")) {functions})"#);
    project.write_module("../tests/large.wasm", &module);
    evaluate_rollout(&project, "[[check]]\nmodule = 'large.wasm'", &["--deadline", "1s"])
        .expect_code(3)
        .expect_text("still compiling");
    assert_score(&project, None);
}

#[test]
fn prerequisites_are_listed_only_for_unconditional_commands() {
    let cases = [
        ("pytest -q /tests", "Verifier pytest, Input /tests"),
        ("pytest --junitxml /tmp/a.xml", "Verifier pytest, Operand /tmp/a.xml"),
        ("A=1 timeout 5 'tool' | tee log", "Program tool, later Program tee"),
        ("cd src && bash /tests/run.sh", "Program cd, Program bash, Input /tests/run.sh"),
        ("python3 -m pytest", "Verifier python3, Pytest python3"),
        ("PYTHONPATH=src python3 -m pytest", "Verifier python3"),
        ("./install.sh && tool && $TOOL", "later Program tool"),
        ("test -f /etc/shadow", "Program test"),
        ("export PATH=bin:$PATH; tool", ""),
        ("source .venv/bin/activate && pytest", ""),
        ("tool || ./fallback.sh", ""),
    ];
    for (source, expected) in cases {
        let names = list_prerequisites(source).into_iter().map(|it| {
            format!("{}{:?} {}", if it.is_initial { "" } else { "later " }, it.kind, it.name)
        });
        assert_eq!(names.collect::<Vec<_>>().join(", "), expected, "{source}");
    }
}

#[test]
fn service_failure_is_an_error_only_if_its_program_is_missing() {
    let project = Project::new();
    project.write("base/serve.sh", "sleep 60").write("work/serve.sh", "absent-server");
    let cases = [
        (json!({"run": "absent-server --port 1", "ready": "false"}), "error"),
        (json!({"run": "/opt/absent/server", "ready": "false"}), "error"),
        (json!({"run": "sleep 60", "ready": "absent-client", "timeout": "200ms"}), "error"),
        (json!({"run": "bash serve.sh", "ready": "false"}), "incomplete"),
        (json!({"run": "./absent-server", "ready": "false"}), "incomplete"),
    ];
    let jobs = cases.clone().map(|(mut service, _)| {
        service["id"] = "server".into();
        let criteria = json!({"service": [service], "check": [{"run": "test -f serve.sh"}]});
        json!({"workspace": "work", "base": "base", "criteria": criteria})
    });
    for (report, (_, expected)) in run_jobs(&project, &[], &jobs).iter().zip(cases) {
        assert_eq!(report["verdict"], expected, "{report}");
        assert_eq!(report["score"].is_null(), expected == "error", "{report}");
    }
}
